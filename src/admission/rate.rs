//! Rate limits that hold across processes.
//!
//! Each limit has one file: a header, the number of calls so far, and a ring of the latest calls'
//! times in milliseconds since 1970. Numbers are 8 bytes, little-endian. The slot that the next call
//! would take holds the oldest time, so one read decides, and the window slides exactly.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::call::Call;
use crate::policy::{Decision, Finding};
use crate::profile::calls::Rate;
use crate::state;

const HEADER: &[u8; 16] = b"wardsh rate v1\n\0";
const TOTAL_AT: u64 = 16;
const RING_AT: u64 = 24;

/// Whether a call that is within its limit is counted (`Take`), or only tested (`Peek`).
#[derive(Clone, Copy, PartialEq)]
enum Counting {
    Peek,
    Take,
}

/// Returns a finding if the call is over its rate limit. Does not count the call.
pub(super) fn peek(call: &Call) -> Option<Finding> {
    finding(call, Counting::Peek)
}

/// Counts the call, or returns a finding if it is over its rate limit.
pub(super) fn take(call: &Call) -> Option<Finding> {
    finding(call, Counting::Take)
}

fn finding(call: &Call, counting: Counting) -> Option<Finding> {
    let (glob, rate) = call.profile.settings.calls.rate_limits.most_specific(call.request.tool_name())?;
    let profile = call.profile.sources.first().map_or(Path::new(&call.profile.name), |path| path);
    let key =
        Sha256::digest([profile.as_os_str().as_bytes(), glob.0.as_bytes(), rate.text.as_bytes()].join(&0));
    let wait = state::directory(call.workspace).and_then(|directory| {
        let path = directory.join(format!("rates/{key:x}"));
        wait_for_turn(&path, rate, counting, now)
            .map_err(|error| io::Error::other(format!("{path:?}: {error}")))
    });
    let (message, hint) = match wait {
        Ok(None) => return None,
        Ok(Some(wait)) => (
            format!("the limit of {} for `{}` is used up", rate.text, glob.0),
            format!("Try again in {}.", humantime::format_duration(Duration::from_secs(wait.div_ceil(1000)))),
        ),
        Err(error) => (
            format!("cannot count this call: {error}"),
            "Ask the operator to repair or delete that file.".into(),
        ),
    };
    Some(Finding::on_call("rate-limit", Decision::Block, message, hint))
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Returns how many milliseconds the call would have to wait, or `None` if it may go now. The clock is read
/// under the lock, which keeps the ring in order.
fn wait_for_turn(
    path: &Path,
    rate: &Rate,
    counting: Counting,
    clock: impl Fn() -> u64,
) -> io::Result<Option<u64>> {
    let locked = state::open_locked(path, state::Writing::Anywhere)?;
    let file = &locked.file;
    if locked.status.len() == 0 {
        file.write_all_at(&[&HEADER[..], &[0; 8]].concat(), 0)?;
    }
    let mut header = [0; HEADER.len()];
    file.read_exact_at(&mut header, 0)?;
    if header != *HEADER {
        return Err(io::Error::other("it is damaged, or from a newer wardsh"));
    }
    let number_at = |offset| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, offset).map(|()| u64::from_le_bytes(bytes))
    };
    let (total, now, period) = (number_at(TOTAL_AT)?, clock(), rate.period.as_millis() as u64);
    let slot = RING_AT + 8 * (total % u64::from(rate.count));
    if total >= rate.count.into() {
        let oldest = number_at(slot)?;
        // A time far ahead was written under a wrong clock, and must not lock the tool for years.
        if oldest.abs_diff(now) < period {
            return Ok(Some(oldest + period - now));
        }
    }
    if counting == Counting::Take {
        file.write_all_at(&now.to_le_bytes(), slot)?;
        file.write_all_at(&total.wrapping_add(1).to_le_bytes(), TOTAL_AT)?;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_slides_and_the_file_keeps_its_format() {
        let directory = tempfile::tempdir().unwrap();
        let (path, rate) = (directory.path().join("rate"), Rate::try_from("2/second".to_owned()).unwrap());
        let at = |now: u64| wait_for_turn(&path, &rate, Counting::Take, || now).unwrap();
        let waits = [5000, 5600, 5999, 6000, 6001].map(at);
        assert_eq!(waits, [None, None, Some(1), None, Some(599)]);
        let numbers = [3u64, 6000, 5600].map(u64::to_le_bytes).concat();
        assert_eq!(std::fs::read(&path).unwrap(), [b"wardsh rate v1\n\0".as_slice(), &numbers].concat());

        assert_eq!([5500, 10].map(at), [Some(1100), None], "the clock was set back");
        std::fs::write(&path, "wardsh rate v2\n\0........").unwrap();
        assert!(wait_for_turn(&path, &rate, Counting::Take, now).is_err());
    }
}
