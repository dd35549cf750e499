//! Finds the place that a path in a held call leads to, as the kernel will.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, ResolveFlag, readlink, readlinkat};

use super::caller::SystemCall;
use crate::change::Place;
use crate::paths::{MAX_LINKS, descriptor_path, is_at_or_below};

/// Names that mean another directory to each process that uses them.
const OWN_PROCESS: [&str; 2] = ["/proc/self", "/proc/thread-self"];

/// What to do with a link at the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    Stop,
}

/// `None` if the directory does not exist, or if the path leads to a device or a pipe.
pub(super) fn find(call: &SystemCall, mut path: PathBuf, last_link: LastLink) -> Option<Place> {
    for _ in 0..MAX_LINKS {
        let opened = if is_special(&path) { Err(Errno::EXDEV) } else { real_directory(call, path.parent()?) };
        let (directory, real) = match opened {
            Err(Errno::EXDEV) => {
                path = resolve_step_by_step(call, &path, last_link).filter(|real| !is_special(real))?;
                continue;
            }
            opened => opened.ok()?,
        };
        let place = Place::new(joined(real, path.file_name()?.as_ref()), directory);
        if !place.is_link() || last_link == LastLink::Stop {
            return Some(place);
        }
        call.took_link.set(true);
        path = place.path.with_file_name(readlinkat(&place.directory, place.name()).ok()?);
    }
    None
}

fn joined(mut directory: PathBuf, name: &Path) -> PathBuf {
    directory.push(name);
    directory
}

fn is_special(path: &Path) -> bool {
    let is_in = |tree: &str| is_at_or_below(path, Path::new(tree));
    is_in("/proc") || is_in("/dev") && !is_in("/dev/shm")
}

/// Fails with `EXDEV` if the way may lead through `/proc`, where the kernel would answer for wardsh and not the caller.
fn real_directory(call: &SystemCall, path: &Path) -> nix::Result<(OwnedFd, PathBuf)> {
    // With no link and no `..`, the path is its own real path, which saves asking.
    if !path.components().any(|part| part == Component::ParentDir) {
        match call.open_with(path, OFlag::O_DIRECTORY, ResolveFlag::RESOLVE_NO_SYMLINKS) {
            Err(Errno::ELOOP) => call.took_link.set(true),
            opened => return Ok((opened?, path.components().collect())),
        }
    }
    let directory = call.open_with(path, OFlag::O_DIRECTORY, ResolveFlag::empty()).or(Err(Errno::EXDEV))?;
    let real = PathBuf::from(readlink(&descriptor_path(&directory))?);
    if is_special(&real) { Err(Errno::EXDEV) } else { Ok((directory, real)) }
}

/// The real path, found by reading each link on the way. This also follows the caller's descriptors, as in `/dev/fd/3`.
fn resolve_step_by_step(call: &SystemCall, path: &Path, last_link: LastLink) -> Option<PathBuf> {
    let reversed = |path: &Path| path.iter().rev().map(ToOwned::to_owned).collect::<Vec<OsString>>();
    let (mut real, mut parts, mut links) = (PathBuf::new(), reversed(path), 0);
    while let Some(part) = parts.pop() {
        match part.as_encoded_bytes() {
            b".." => drop(real.pop()),
            b"." => {}
            _ => real.push(part),
        }
        if parts.is_empty() && last_link == LastLink::Stop {
            break;
        }
        let target = match OWN_PROCESS.iter().find_map(|own| real.strip_prefix(own).ok()) {
            Some(entry) if entry.as_os_str().is_empty() => continue,
            Some(entry) => call.as_caller(|| readlink(&call.proc("").join(entry))),
            None => {
                let link = call.open_with(&real, OFlag::O_NOFOLLOW, ResolveFlag::RESOLVE_NO_SYMLINKS);
                link.and_then(|link| call.as_caller(|| readlinkat(&link, "")))
            }
        };
        if let Ok(target) = target {
            links = Some(links + 1).filter(|links| *links <= MAX_LINKS)?;
            call.took_link.set(true);
            real.pop();
            parts.extend(reversed(Path::new(&target)));
        }
    }
    Some(real)
}
