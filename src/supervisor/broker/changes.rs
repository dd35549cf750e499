//! Tells the observer which path a call is about to change. The kernel still decides the call.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use libc::*;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, ResolveFlag, readlinkat};
use nix::sys::stat::fstatat;

use super::caller::{Call, Reply, errno_of};
use super::terminals;
use crate::sandbox::calls::RENAMEAT;
use crate::sandbox::paths::{MAX_LINKS, through};
use crate::supervisor::Observer;

pub(crate) struct Change {
    /// With every link resolved, as the command would name it.
    pub(crate) path: PathBuf,
    pub(crate) kind: ChangeKind,
}

pub(crate) enum ChangeKind {
    /// Opened for writing or truncated, and made if it is missing.
    Write,
    Create,
    Remove,
    /// Given a second name, through which it can be written.
    Link,
    /// Replaced by what is now at `from`. If that is a directory, we can look into it at `seen`.
    Move {
        from: PathBuf,
        seen: Option<PathBuf>,
    },
}

/// The positions of a directory descriptor, if there is one, and of a path.
type Operand = (Option<usize>, usize);

pub(super) enum Attempt {
    Open(Operand, c_int),
    Create(Operand),
    Remove(Operand),
    Link(Operand, Operand),
    Move(Operand, Operand),
}

/// A path whose directory exists.
struct Place {
    path: PathBuf,
    directory: OwnedFd,
    /// The file type bits, if something is there.
    kind: Option<mode_t>,
}

impl Attempt {
    #[allow(non_upper_case_globals, reason = "libc's names")]
    pub(super) fn of(call: &Call) -> Option<Self> {
        let (plain, at) = ((None, 0), (Some(0), 1));
        Some(match call.number {
            SYS_openat => Self::Open(at, call.int(2)),
            SYS_truncate => Self::Open(plain, O_WRONLY),
            SYS_mkdirat | SYS_mknodat => Self::Create(at),
            SYS_symlinkat => Self::Create((Some(1), 2)),
            SYS_unlinkat => Self::Remove(at),
            SYS_linkat => Self::Link(at, (Some(2), 3)),
            RENAMEAT | SYS_renameat2 => Self::Move(at, (Some(2), 3)),
            #[cfg(target_arch = "x86_64")]
            SYS_open => Self::Open(plain, call.int(1)),
            #[cfg(target_arch = "x86_64")]
            SYS_creat => Self::Open(plain, O_WRONLY | O_CREAT),
            #[cfg(target_arch = "x86_64")]
            SYS_mkdir | SYS_mknod => Self::Create(plain),
            #[cfg(target_arch = "x86_64")]
            SYS_symlink => Self::Create((None, 1)),
            #[cfg(target_arch = "x86_64")]
            SYS_unlink | SYS_rmdir => Self::Remove(plain),
            #[cfg(target_arch = "x86_64")]
            SYS_link => Self::Link(plain, (None, 1)),
            #[cfg(target_arch = "x86_64")]
            SYS_rename => Self::Move(plain, (None, 1)),
            _ => return None,
        })
    }

    /// A path that cannot be resolved is left to the kernel, which will fail the call itself.
    pub(super) fn observe(self, call: &Call, observer: &mut dyn Observer) -> nix::Result<Reply> {
        let named = |(directory, path): Operand| {
            call.absolute(directory.map_or(AT_FDCWD, |at| call.int(at)), &call.path(path).ok()?).ok()
        };
        let place = |operand| Place::find(call, named(operand)?, false);
        let mut tell = |place: Option<Place>, kind| match place {
            Some(Place { path, .. }) => observer.before_change(&Change { path, kind }).map_err(errno_of),
            None => Ok(()),
        };
        let (exists, is_missing) =
            (|place: &Place| place.kind.is_some(), |place: &Place| place.kind.is_none());
        match self {
            Self::Open(operand, flags) => {
                let Some(path) = named(operand) else { return Ok(Reply::Continue) };
                if let Some(number) = terminals::number(&path).filter(|_| !call.scene.mode.is_full()) {
                    return terminals::open(call, number, flags);
                }
                let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
                let can_succeed = |place: &Place| match place.kind {
                    None => flags & O_CREAT != 0,
                    Some(kind) => kind == S_IFREG && !is_exclusive,
                };
                let follows = flags & O_NOFOLLOW == 0 && !is_exclusive;
                tell(Place::find(call, path, follows).filter(can_succeed), ChangeKind::Write)?;
            }
            Self::Create(operand) => tell(place(operand).filter(is_missing), ChangeKind::Create)?,
            Self::Remove(operand) => tell(place(operand).filter(exists), ChangeKind::Remove)?,
            Self::Link(existing, new) => {
                tell(place(existing).filter(exists), ChangeKind::Link)?;
                tell(place(new).filter(is_missing), ChangeKind::Create)?;
            }
            Self::Move(from, to) => {
                if let Some(source) = place(from).filter(exists) {
                    let name = source.path.file_name().filter(|_| source.kind == Some(S_IFDIR));
                    let seen = name.map(|name| through(&source.directory).join(name));
                    tell(place(to), ChangeKind::Move { from: source.path.clone(), seen })?;
                }
            }
        }
        Ok(Reply::Continue)
    }
}

impl Place {
    fn find(call: &Call, mut path: PathBuf, follows_last_link: bool) -> Option<Self> {
        for _ in 0..MAX_LINKS {
            if path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm") {
                return None;
            }
            let (parent, name) = (path.parent()?, path.file_name()?);
            let (directory, real) = real_directory(call, parent)?;
            let kind = fstatat(&directory, name, AtFlags::AT_SYMLINK_NOFOLLOW)
                .ok()
                .map(|status| status.st_mode & S_IFMT);
            if kind != Some(S_IFLNK) || !follows_last_link {
                return Some(Self { path: real.join(name), directory, kind });
            }
            path = real.join(readlinkat(&directory, name).ok()?);
        }
        None
    }
}

fn real_directory(call: &Call, path: &Path) -> Option<(OwnedFd, PathBuf)> {
    // With no link and no `..`, the path is its own real path, which saves asking.
    if !path.components().any(|part| part == Component::ParentDir) {
        match call.open(path, ResolveFlag::RESOLVE_NO_SYMLINKS) {
            Err(Errno::ELOOP) => {}
            opened => return Some((opened.ok()?, path.components().collect())),
        }
    }
    let directory = call.open(path, ResolveFlag::empty()).ok()?;
    let real = through(&directory).read_link().ok()?;
    Some((directory, real))
}
