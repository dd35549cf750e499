//! Keeps a umask such as 277 from making wardsh's own files unusable, and still gives it to the command.

use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::stat::{Mode, umask};

/// The umask that wardsh was started with, if it has been changed. Otherwise 0.
static ORIGINAL: AtomicU32 = AtomicU32::new(0);

/// Takes the owner's bits out of this process's umask. Call it before any thread starts.
pub(crate) fn spare_own_files() {
    let original = umask(Mode::S_IRWXG | Mode::S_IRWXO);
    umask(original - Mode::S_IRWXU);
    if original.intersects(Mode::S_IRWXU) {
        ORIGINAL.store(original.bits(), Ordering::Relaxed);
    }
}

/// Puts the original back. Safe after a fork.
pub(super) fn restore() {
    if let original @ 1.. = ORIGINAL.load(Ordering::Relaxed) {
        umask(Mode::from_bits_truncate(original));
    }
}
