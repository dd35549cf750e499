//! Keeps a umask such as 277 from making wardsh's own files unusable, and still gives it to the command.

use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::stat::{Mode, umask};

/// The umask that wardsh was started with. `UNKNOWN` in a program that embeds wardsh.
static ORIGINAL: AtomicU32 = AtomicU32::new(UNKNOWN);
const UNKNOWN: u32 = u32::MAX;

/// Takes the owner's bits out of this process's umask. Call it before any thread starts.
pub(crate) fn spare_own_files() {
    let original = umask(Mode::S_IRWXG | Mode::S_IRWXO);
    umask(original - Mode::S_IRWXU);
    ORIGINAL.store(original.bits(), Ordering::Relaxed);
}

/// The umask for commands, unless they just inherit ours.
pub(super) fn for_commands() -> Option<u32> {
    Some(ORIGINAL.load(Ordering::Relaxed)).filter(|bits| *bits != UNKNOWN)
}
