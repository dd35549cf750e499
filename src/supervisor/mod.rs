//! Starts a confined command, and stays with it until its last process is gone.
//!
//! There are three processes. wardsh passes output on and answers the broker's calls. Its child,
//! the guardian, keeps the time and ends the tree, also when wardsh is blocked or dead. The
//! guardian's child confines itself and becomes bash.
#![allow(unsafe_code)]

mod broker;
mod channel;
mod guardian;
pub(crate) mod interrupt;
mod launch;
mod program;
mod pump;
mod stand_in;
mod tree;

use std::fs::File;
use std::os::fd::{FromRawFd, RawFd};

use nix::errno::Errno;

pub(crate) use broker::{Change, ChangeKind};
pub(crate) use channel::Ending;
pub(crate) use launch::{Probe, Wiring, probe, start};
pub(crate) use pump::{Flow, Observer};

/// A copy of a descriptor that wardsh inherited.
pub(crate) fn inherited(descriptor: RawFd) -> std::io::Result<File> {
    // SAFETY: the kernel rejects a number that is not open, and the copy is ours alone.
    unsafe { Ok(File::from_raw_fd(Errno::result(libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0))?)) }
}
