//! Makes changes on the command's behalf, in the tree that Landlock keeps read-only for a seal.
//!
//! Each works on a directory that we hold and a name that we copied, so nothing that the command
//! does meanwhile can redirect it. Whatever is not made here goes on to the kernel, which denies it.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, FcntlArg, OFlag, RenameFlags, fcntl, openat, renameat2};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::unistd::{UnlinkatFlags, ftruncate, linkat, symlinkat, unlinkat};

use super::caller::{Call, Reply, errno_of};
use super::changes::{Attempt, Operand, Place};
use crate::paths::{c_path, through};
use crate::sandbox::HomeGuard;

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Directory,
    File { follows_link: bool },
}

const ENTRY: Expected = Expected::File { follows_link: false };

pub(super) fn make(attempt: &Attempt, call: &Call, home_guard: &HomeGuard) -> nix::Result<Reply> {
    let find = |operand: &Operand, expected: Expected| find(call, *operand, expected);
    let open = |operand: &Operand, expected: Expected| {
        find(operand, expected).filter(|place| home_guard.is_open(&place.path))
    };
    let done = |change: &dyn Fn() -> nix::Result<()>| call.as_owner(change).map(|()| Reply::Success);
    let made = match attempt {
        Attempt::Open { operand, flags, mode } => {
            open(operand, Expected::File { follows_link: Attempt::follows_link(*flags) })
                .filter(|place| place.kind.is_none_or(|kind| kind == libc::S_IFREG))
                .map(|place| {
                    let mode =
                        if flags & libc::O_CREAT == 0 { Mode::empty() } else { masked(call, &place, *mode)? };
                    let file = open_file(call, &place, OFlag::from_bits_truncate(*flags), mode)?;
                    Ok(Reply::Descriptor { file, closes_on_exec: flags & libc::O_CLOEXEC != 0 })
                })
        }
        Attempt::Truncate(operand) => open(operand, Expected::File { follows_link: true }).map(|place| {
            let file = open_file(call, &place, OFlag::O_WRONLY, Mode::empty())?;
            done(&|| ftruncate(&file, call.address(1) as libc::off_t))
        }),
        Attempt::MakeDirectory(operand) => open(operand, Expected::Directory).map(|place| {
            let mode = masked(call, &place, call.int(operand.1 + 1))?;
            done(&|| mkdirat(&place.directory, name(&place), mode))
        }),
        Attempt::MakeLink(operand) => open(operand, ENTRY).map(|place| {
            let target = call.path(0)?;
            done(&|| symlinkat(&target, &place.directory, name(&place)))
        }),
        Attempt::Remove { operand, is_directory } => {
            let (expected, flags) = match is_directory {
                true => (Expected::Directory, UnlinkatFlags::RemoveDir),
                false => (ENTRY, UnlinkatFlags::NoRemoveDir),
            };
            open(operand, expected).map(|place| done(&|| unlinkat(&place.directory, name(&place), flags)))
        }
        Attempt::Link(from, to, flags) => {
            let source = find(from, Expected::File { follows_link: flags & libc::AT_SYMLINK_FOLLOW != 0 });
            between(home_guard, source.zip(find(to, ENTRY)), |from, to| {
                done(&|| linkat(&from.directory, name(from), &to.directory, name(to), AtFlags::empty()))
            })
        }
        Attempt::Move(from, to, flags) => {
            let is_directory =
                find(from, Expected::Directory).is_some_and(|source| source.kind == Some(libc::S_IFDIR));
            let expected = if is_directory { Expected::Directory } else { ENTRY };
            between(home_guard, find(from, expected).zip(find(to, expected)), |from, to| {
                let known = RenameFlags::RENAME_NOREPLACE | RenameFlags::RENAME_EXCHANGE;
                let flags = RenameFlags::from_bits(*flags as u32).filter(|flags| known.contains(*flags));
                let flags = flags.ok_or(Errno::EINVAL)?;
                done(&|| renameat2(&from.directory, name(from), &to.directory, name(to), flags))
            })
        }
        Attempt::MakeNode(_) | Attempt::Mode(_) => None,
    };
    made.unwrap_or(Ok(Reply::Continue))
}

/// Leaves to the kernel what `Path` would read differently: `x/.`, and `x/` for what is no directory.
fn find(call: &Call, (directory, path): Operand, expected: Expected) -> Option<Place> {
    let path = call.path(path).ok()?;
    let text = path.as_os_str().as_bytes();
    let last = text.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty())?;
    if last == b"." || text.ends_with(b"/") && expected != Expected::Directory {
        return None;
    }
    let path = call.absolute(directory.map_or(libc::AT_FDCWD, |at| call.int(at)), &path).ok()?;
    Place::find(call, path, expected == Expected::File { follows_link: true })
}

fn between(
    home_guard: &HomeGuard,
    places: Option<(Place, Place)>,
    change: impl FnOnce(&Place, &Place) -> nix::Result<Reply>,
) -> Option<nix::Result<Reply>> {
    let (from, to) =
        places.filter(|(from, to)| !home_guard.covers(&from.path) && !home_guard.covers(&to.path))?;
    match (home_guard.is_open(&from.path), home_guard.is_open(&to.path)) {
        (true, true) => Some(change(&from, &to)),
        (false, false) => None,
        // Programs then copy, and each half is judged by itself.
        _ => Some(Err(Errno::EXDEV)),
    }
}

fn open_file(call: &Call, place: &Place, flags: OFlag, mode: Mode) -> nix::Result<OwnedFd> {
    // A FIFO that took the file's place must not make us wait.
    let careful = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let file = call.as_owner(|| openat(&place.directory, name(place), flags | careful, mode))?;
    if fstat(&file)?.st_mode & libc::S_IFMT != libc::S_IFREG {
        return Err(Errno::EACCES);
    }
    fcntl(&file, FcntlArg::F_SETFL(flags)).map(|_| file)
}

/// The permissions that the caller's umask leaves. Ours then applies as well.
fn masked(call: &Call, place: &Place, mode: i32) -> nix::Result<Mode> {
    let (folder, mode) = (c_path(&through(&place.directory)).map_err(errno_of)?, mode as u32 & 0o777);
    // SAFETY: both strings are valid, and with a length of zero the kernel writes nothing.
    let acl_length = unsafe {
        libc::getxattr(folder.as_ptr(), c"system.posix_acl_default".as_ptr(), std::ptr::null_mut(), 0)
    };
    // A folder's default ACL takes the place of the umask.
    if acl_length > 0 {
        return Ok(Mode::from_bits_truncate(mode));
    }
    let status = std::fs::read(call.proc("status")).map_err(errno_of)?;
    let status = String::from_utf8_lossy(&status);
    let mask =
        status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    Ok(Mode::from_bits_truncate(mode & !mask.ok_or(Errno::EIO)?))
}

fn name(place: &Place) -> &OsStr {
    place.path.file_name().unwrap_or_default()
}
