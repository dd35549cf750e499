//! Tells the observer which path a call is about to change.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use libc::*;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, ResolveFlag, readlinkat};
use nix::sys::stat::fstatat;

use super::caller::{Call, Reply};
use super::{devices, home_writer, set_id};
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
pub(super) type Operand = (Option<usize>, usize);

pub(super) enum Attempt {
    Open {
        operand: Operand,
        flags: c_int,
        mode: c_int,
    },
    Truncate(Operand),
    MakeDirectory(Operand),
    MakeLink(Operand),
    MakeNode(Operand),
    Remove {
        operand: Operand,
        is_directory: bool,
    },
    /// The old name, the new one and the call's flags, as in `Move`.
    Link(Operand, Operand, c_int),
    Move(Operand, Operand, c_int),
    /// With no operand, of the descriptor in the first position.
    Mode(Option<Operand>),
}

/// A path whose directory exists.
pub(super) struct Place {
    pub(super) path: PathBuf,
    pub(super) directory: OwnedFd,
    /// The file type bits, if something is there.
    pub(super) kind: Option<mode_t>,
}

impl Attempt {
    #[allow(non_upper_case_globals, reason = "libc's names")]
    pub(super) fn of(call: &Call) -> Option<Self> {
        let (plain, at) = ((None, 0), (Some(0), 1));
        Some(match call.number {
            SYS_openat => Self::Open { operand: at, flags: call.int(2), mode: call.int(3) },
            SYS_truncate => Self::Truncate(plain),
            SYS_mkdirat => Self::MakeDirectory(at),
            SYS_mknodat => Self::MakeNode(at),
            SYS_symlinkat => Self::MakeLink((Some(1), 2)),
            SYS_unlinkat => Self::Remove { operand: at, is_directory: call.int(2) & AT_REMOVEDIR != 0 },
            SYS_linkat => Self::Link(at, (Some(2), 3), call.int(4)),
            SYS_fchmodat | FCHMODAT2 | SETXATTRAT => Self::Mode(Some(at)),
            SYS_setxattr | SYS_lsetxattr => Self::Mode(Some(plain)),
            SYS_fchmod | SYS_fsetxattr => Self::Mode(None),
            RENAMEAT => Self::Move(at, (Some(2), 3), 0),
            SYS_renameat2 => Self::Move(at, (Some(2), 3), call.int(4)),
            #[cfg(target_arch = "x86_64")]
            SYS_open => Self::Open { operand: plain, flags: call.int(1), mode: call.int(2) },
            #[cfg(target_arch = "x86_64")]
            SYS_creat => {
                Self::Open { operand: plain, flags: O_WRONLY | O_CREAT | O_TRUNC, mode: call.int(1) }
            }
            #[cfg(target_arch = "x86_64")]
            SYS_mkdir => Self::MakeDirectory(plain),
            #[cfg(target_arch = "x86_64")]
            SYS_mknod => Self::MakeNode(plain),
            #[cfg(target_arch = "x86_64")]
            SYS_symlink => Self::MakeLink((None, 1)),
            #[cfg(target_arch = "x86_64")]
            SYS_unlink | SYS_rmdir => Self::Remove { operand: plain, is_directory: call.number == SYS_rmdir },
            #[cfg(target_arch = "x86_64")]
            SYS_link => Self::Link(plain, (None, 1), 0),
            #[cfg(target_arch = "x86_64")]
            SYS_rename => Self::Move(plain, (None, 1), 0),
            #[cfg(target_arch = "x86_64")]
            SYS_chmod => Self::Mode(Some(plain)),
            _ => return None,
        })
    }

    /// Whether an open with these flags goes through a link at the end of its path.
    pub(super) fn follows_link(flags: c_int) -> bool {
        flags & O_NOFOLLOW == 0 && !is_exclusive(flags)
    }

    pub(super) fn observe(self, call: &Call, observer: &mut dyn Observer) -> nix::Result<Reply> {
        let changes = match self {
            Self::Open { operand, flags, .. } => {
                let path = named(call, operand);
                if let Some(reply) = path.as_deref().and_then(|path| devices::open(call, path, flags)) {
                    return reply;
                }
                [written(call, path, flags), None]
            }
            Self::Truncate(operand) => [written(call, named(call, operand), O_WRONLY), None],
            Self::MakeDirectory(operand) | Self::MakeLink(operand) | Self::MakeNode(operand) => {
                [missing(call, operand).map(|place| place.change(ChangeKind::Create)), None]
            }
            Self::Remove { operand, .. } => {
                [existing(call, operand).map(|place| place.change(ChangeKind::Remove)), None]
            }
            Self::Link(old, new, _) => [
                existing(call, old).map(|place| place.change(ChangeKind::Link)),
                missing(call, new).map(|place| place.change(ChangeKind::Create)),
            ],
            Self::Move(from, to, _) => {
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
        observer.before_changes(&changes.into_iter().flatten().collect::<Vec<_>>())?;
        if let Some(mode) = set_id::requested_mode(call) {
            return set_id::change_mode(call, mode, observer);
        }
        call.scene
            .home_guard
            .as_ref()
            .map_or(Ok(Reply::Continue), |home_guard| home_writer::make(&self, call, home_guard))
    }
}

fn is_exclusive(flags: c_int) -> bool {
    flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL
}

fn written(call: &Call, path: Option<PathBuf>, flags: c_int) -> Option<Change> {
    let place = Place::find(call, path?, Attempt::follows_link(flags))?;
    let can_succeed = match place.kind {
        None => flags & O_CREAT != 0,
        Some(kind) => kind == S_IFREG && !is_exclusive(flags),
    };
    can_succeed.then(|| place.change(ChangeKind::Write))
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

    pub(super) fn find(call: &Call, mut path: PathBuf, follows_last_link: bool) -> Option<Self> {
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
