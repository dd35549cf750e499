//! Limits how many connections are open at once, so that wardsh never runs out of descriptors.
//!
//! The counts are for the whole process, as the descriptor limit is.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::denial::{Denial, DenialKind};

pub(super) const DENIAL_TARGET: &str = "connections";
/// Bounds the memory that a command can make wardsh use.
const MAX_CONNECTIONS: u64 = 4096;
/// How many clients over the limit may be waiting for their refusal.
const MAX_REFUSALS: u64 = 64;
/// One socket to the command, and one to the server.
const DESCRIPTORS_PER_CONNECTION: u64 = 2;
/// Descriptors left for refusals, name lookups and the rest of wardsh.
const SPARE_DESCRIPTORS: u64 = 256;

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
static REFUSALS: AtomicU64 = AtomicU64::new(0);

/// Counts one open connection until it is dropped.
pub(super) struct Slot(&'static AtomicU64);

impl Slot {
    fn take(count: &'static AtomicU64, limit: u64) -> Option<Self> {
        let slot = Self(count);
        (count.fetch_add(1, Ordering::Relaxed) < limit).then_some(slot)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The error when no more connections fit.
pub(super) struct Full {
    limit: u64,
}

impl Full {
    pub(super) fn denial(&self) -> Denial {
        Denial::new(DenialKind::Limit, DENIAL_TARGET, self.to_string())
    }
}

impl fmt::Display for Full {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "At most {} connections can be open at once. Open fewer at a time", self.limit)?;
        if self.limit < MAX_CONNECTIONS {
            f.write_str(", or start wardsh with a higher limit on open files (`ulimit -Hn`)")?;
        }
        f.write_str(".")
    }
}

/// Reserves room for one connection.
///
/// The soft limit on open files is raised only once it is in the way, since commands that this
/// process starts later inherit it.
pub(super) fn reserve() -> Result<Slot, Full> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
    if let Some(slot) = Slot::take(&CONNECTIONS, connections_within(soft)) {
        return Ok(slot);
    }
    let wanted = hard.min(MAX_CONNECTIONS * DESCRIPTORS_PER_CONNECTION + SPARE_DESCRIPTORS);
    let is_raised = wanted > soft && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok();
    let limit = connections_within(if is_raised { wanted } else { soft });
    Slot::take(&CONNECTIONS, limit).ok_or(Full { limit })
}

/// Reserves room to keep a client connected while it is told that there is no room.
pub(super) fn reserve_for_refusal() -> Option<Slot> {
    Slot::take(&REFUSALS, MAX_REFUSALS)
}

fn connections_within(descriptors: u64) -> u64 {
    let usable = descriptors - SPARE_DESCRIPTORS.min(descriptors / 2);
    (usable / DESCRIPTORS_PER_CONNECTION).min(MAX_CONNECTIONS)
}
