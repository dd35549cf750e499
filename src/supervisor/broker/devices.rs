//! Opens of devices, which change no file and which the broker answers by itself.

use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, ResolveFlag};
use nix::sys::stat::Mode;

use super::caller::{Reply, SystemCall};
use crate::paths::descriptor_path;
use crate::supervisor::tree::{self, Process};

/// Answers an open of `/dev/null`, `/dev/tty` or a pty. `None` if the open needs no special answer.
pub(super) fn open(call: &SystemCall, path: &Path, flags: i32) -> Option<nix::Result<Reply>> {
    let device =
        path.to_str()?.strip_prefix("/dev/").filter(|_| flags & (libc::O_EXCL | libc::O_DIRECTORY) == 0)?;
    match device {
        "null" => Some(open_for(call, path, flags)),
        // Bash tries this each time that it starts.
        "tty" => (!Process::find(call.thread)?.has_terminal).then_some(Err(Errno::ENXIO)),
        _ if call.context.mode.is_full() => None,
        _ => Some(open_terminal(call, device.strip_prefix("pts/")?.parse().ok()?, flags)),
    }
}

/// Opens a pty if it is the command's own. In `basic`, `/dev/pts` also holds the user's terminals, so it is
/// not granted.
fn open_terminal(call: &SystemCall, number: u32, flags: i32) -> nix::Result<Reply> {
    let check = || is_own(call, number).then_some(()).ok_or(Errno::EACCES);
    check()?;
    let reply = open_for(call, Path::new(&format!("/dev/pts/{number}")), flags)?;
    // Again, now that our descriptor keeps the number from going to someone else's terminal.
    check().map(|()| reply)
}

fn open_for(call: &SystemCall, path: &Path, flags: i32) -> nix::Result<Reply> {
    let kept = OFlag::from_bits_truncate(flags) & (OFlag::O_ACCMODE | OFlag::O_NONBLOCK | OFlag::O_APPEND);
    // Through the caller's own view, where in `full` the device's mode cannot be changed.
    let device = call.open(path, ResolveFlag::empty())?;
    let file = call.as_caller(|| {
        nix::fcntl::open(&descriptor_path(&device), kept | OFlag::O_NOCTTY | OFlag::O_CLOEXEC, Mode::empty())
    })?;
    Ok(Reply::Descriptor { file, closes_on_exec: flags & libc::O_CLOEXEC != 0 })
}

/// Whether a process of the command holds the terminal's master side.
fn is_own(call: &SystemCall, number: u32) -> bool {
    let (line, mut is_held) = (format!("\ntty-index:\t{number}\n"), false);
    tree::for_each_descendant(call.context.outermost(), |process| {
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
