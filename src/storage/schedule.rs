//! Prunes about once a day, on a thread beside a command.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::SigSet;

use super::{Inventory, Selection, discard, remove};
use crate::profile::{Time, Workspace};

/// An empty file in the state directory. Its modification time is that of the last pruning.
const STAMP: &str = "pruned";
const INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// How soon a pruning that was cut short goes on.
const RETRY_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_PRUNING: Duration = Duration::from_secs(30);
/// How long after its start a pruning may keep wardsh from exiting. A longer command never waits for it.
const MAX_WAIT: Duration = Duration::from_millis(250);

/// A pruning in progress. It is safe for the process to exit at any point of it.
pub(crate) struct Pruning {
    start: Instant,
    /// Disconnects when the thread ends.
    ended: Receiver<()>,
}

impl Pruning {
    /// Starts a pruning if one is due. Otherwise this costs one `stat`. `records` is the workspace's own.
    pub(crate) fn start_if_due(records: &Path, workspace: &Workspace, max_age: Time) -> Option<Self> {
        let state = records.parent()?.parent()?;
        let last = state.join(STAMP).symlink_metadata().and_then(|status| status.modified()).ok();
        if last.is_some_and(|last| last.elapsed().is_ok_and(|age| age < INTERVAL)) {
            return None;
        }
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let stamp = options.open(state.join(STAMP)).ok()?;
        // The first run only starts the clock.
        last?;
        stamp.set_modified(SystemTime::now() - (INTERVAL - RETRY_INTERVAL)).ok()?;
        let (state, workspace, start) = (state.to_owned(), workspace.clone(), Instant::now());
        let (running, ended) = channel();
        let work = move || {
            let _running = running;
            // Signals are for the thread that supervises the command.
            let _ = SigSet::all().thread_block();
            if prune(&state, &workspace, max_age, start + MAX_PRUNING).is_ok() {
                let _ = stamp.set_modified(SystemTime::now());
            }
        };
        std::thread::Builder::new().spawn(work).ok().map(|_| Self { start, ended })
    }
}

impl Drop for Pruning {
    fn drop(&mut self) {
        let _ = self.ended.recv_timeout(MAX_WAIT.saturating_sub(self.start.elapsed()));
    }
}

/// Skips whatever cannot be removed, which `wardsh clean` reports.
fn prune(state: &Path, workspace: &Workspace, max_age: Time, deadline: Instant) -> io::Result<()> {
    let Inventory { workspaces, discarded } = Inventory::take(state, workspace)?;
    let in_time = workspaces.iter().take_while(|_| Instant::now() < deadline);
    let stale =
        in_time.flat_map(|stored| discard(stored, Selection::only_stale(max_age)).unwrap_or_default());
    for path in discarded.into_iter().chain(stale) {
        let _ = remove(&path, Some(deadline));
    }
    if Instant::now() < deadline { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
}
