//! In `basic`, `/dev/pts` also holds the user's terminals, so the broker opens the command's own.

use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::caller::{Call, Reply};
use crate::supervisor::tree;

pub(super) fn number(path: &Path) -> Option<u32> {
    path.strip_prefix("/dev/pts").ok()?.to_str()?.parse().ok()
}

pub(super) fn open(call: &Call, number: u32, flags: i32) -> nix::Result<Reply> {
    let check = || is_own(call, number).then_some(()).ok_or(Errno::EACCES);
    check()?;
    let kept = OFlag::from_bits_truncate(flags) & (OFlag::O_ACCMODE | OFlag::O_NONBLOCK);
    let path = format!("/dev/pts/{number}");
    let file = call.as_caller(|| {
        nix::fcntl::open(path.as_str(), kept | OFlag::O_NOCTTY | OFlag::O_CLOEXEC, Mode::empty())
    })?;
    // Again, now that our descriptor keeps the number from going to someone else's terminal.
    check()?;
    Ok(Reply::Descriptor { file, closes_on_exec: flags & libc::O_CLOEXEC != 0 })
}

/// Whether a process of the command holds the terminal's master side.
fn is_own(call: &Call, number: u32) -> bool {
    let (line, mut is_held) = (format!("\ntty-index:\t{number}\n"), false);
    tree::for_each_descendant(call.scene.guardian, |process| {
        is_held = is_held
            || call.as_caller(|| {
                let mut descriptors =
                    std::fs::read_dir(format!("/proc/{}/fdinfo", process.id)).into_iter().flatten().flatten();
                descriptors
                    .any(|entry| std::fs::read_to_string(entry.path()).is_ok_and(|text| text.contains(&line)))
            });
    });
    is_held
}
