//! Tells the observer which path a call is about to change. The kernel still decides the call.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use libc::*;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, ResolveFlag, readlinkat};
use nix::sys::stat::fstatat;

use super::caller::{Call, Reply};
use super::devices;
use crate::paths::{MAX_LINKS, through};
use crate::sandbox::calls::{FCHMODAT2, RENAMEAT, SETXATTRAT};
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
    Mode,
    /// Replaced by what is now at `from`. If that is a directory, `seen` has its parent
    /// and its name, through which we can look into it.
    Move {
        from: PathBuf,
        seen: Option<(OwnedFd, PathBuf)>,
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
    /// With no operand, of the descriptor in the first position.
    Mode(Option<Operand>),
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
            SYS_fchmodat | FCHMODAT2 | SETXATTRAT => Self::Mode(Some(at)),
            SYS_setxattr | SYS_lsetxattr => Self::Mode(Some(plain)),
            SYS_fchmod | SYS_fsetxattr => Self::Mode(None),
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
            #[cfg(target_arch = "x86_64")]
            SYS_chmod => Self::Mode(Some(plain)),
            _ => return None,
        })
    }

    pub(super) fn observe(self, call: &Call, observer: &mut dyn Observer) -> nix::Result<Reply> {
        let changes = match self {
            Self::Open(operand, flags) => {
                let path = named(call, operand);
                if let Some(reply) = path.as_deref().and_then(|path| devices::open(call, path, flags)) {
                    return reply;
                }
                let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
                let can_succeed = |place: &Place| match place.kind {
                    None => flags & O_CREAT != 0,
                    Some(kind) => kind == S_IFREG && !is_exclusive,
                };
                let place =
                    path.and_then(|path| Place::find(call, path, flags & O_NOFOLLOW == 0 && !is_exclusive));
                [place.filter(can_succeed).map(|place| place.change(ChangeKind::Write)), None]
            }
            Self::Create(operand) => {
                [missing(call, operand).map(|place| place.change(ChangeKind::Create)), None]
            }
            Self::Remove(operand) => {
                [existing(call, operand).map(|place| place.change(ChangeKind::Remove)), None]
            }
            Self::Link(old, new) => [
                existing(call, old).map(|place| place.change(ChangeKind::Link)),
                missing(call, new).map(|place| place.change(ChangeKind::Create)),
            ],
            Self::Move(from, to) => {
                let target = named(call, to).and_then(|path| Place::find(call, path, false));
                let change = existing(call, from).zip(target).map(|(source, target)| {
                    let name = source.path.file_name().filter(|_| source.kind == Some(S_IFDIR));
                    let seen = name.and_then(|name| Some((source.directory.try_clone().ok()?, name.into())));
                    target.change(ChangeKind::Move { from: source.path.clone(), seen })
                });
                [change, None]
            }
            Self::Mode(operand) => {
                let path = operand.map_or_else(
                    || call.absolute(call.int(0), Path::new("")).ok(),
                    |operand| named(call, operand),
                );
                let place =
                    path.and_then(|path| Place::find(call, path, true)).filter(|place| place.kind.is_some());
                [place.map(|place| place.change(ChangeKind::Mode)), None]
            }
        };
        // A path that cannot be resolved is left to the kernel, which will fail the call itself.
        observer.before_changes(&changes.into_iter().flatten().collect::<Vec<_>>()).map(|()| Reply::Continue)
    }
}

fn named(call: &Call, (directory, path): Operand) -> Option<PathBuf> {
    call.absolute(directory.map_or(AT_FDCWD, |at| call.int(at)), &call.path(path).ok()?).ok()
}

fn existing(call: &Call, operand: Operand) -> Option<Place> {
    Place::find(call, named(call, operand)?, false).filter(|place| place.kind.is_some())
}

fn missing(call: &Call, operand: Operand) -> Option<Place> {
    Place::find(call, named(call, operand)?, false).filter(|place| place.kind.is_none())
}

impl Place {
    fn change(self, kind: ChangeKind) -> Change {
        Change { path: self.path, kind }
    }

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
