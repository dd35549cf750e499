//! The `full` tier's view: a read-only root with the writable trees on top, and a private network.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::stat::{FchmodatFlags, Mode, SFlag, fchmodat, mknod};

use super::fault::{AtStep, Fault, Step};
use super::grants::{HOST_SHARED_MEMORY, HOST_TMP};
use super::landlock::{self, LandlockRuleset};
use crate::paths::{c_path, descriptor_path, is_within_any, open_exact, reclaim_directory};

/// The network comes later, so that a machine that refuses mounts does not pay for it.
pub(crate) const CLONE_FLAGS: libc::c_int =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;

#[derive(Default)]
pub(super) struct Mounts {
    carried: Vec<Carried>,
    /// What to make in the private `/dev/shm` for the trees that are granted there. Parents come first.
    mount_points: Vec<(CString, SFlag)>,
    /// Parents come before their children.
    overlays: Vec<(CString, Overlay)>,
    is_noexec: bool,
}

/// A tree that is copied before the root turns read-only, and attached afterwards.
struct Carried {
    source: CString,
    target: CString,
    is_writable: bool,
    copy: Cell<Option<OwnedFd>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Overlay {
    /// A mount point cannot be renamed, and so cannot carry a protected path away.
    Pin,
    ReadOnly,
    HideFile,
    HideDirectory,
}

impl Mounts {
    /// `trees` are the granted ones, each with whether it is writable. Those `without_code`, and the
    /// temporary ones if there are any such, are mounted `noexec`.
    pub(super) fn plan(
        trees: &[(&Path, bool)],
        private_tmp: Option<&Path>,
        protected: &[PathBuf],
        hidden: &[PathBuf],
        without_code: &[PathBuf],
    ) -> io::Result<Self> {
        let mut mounts = Self { is_noexec: !without_code.is_empty(), ..Self::default() };
        if let Some(tmp) = private_tmp {
            mounts.carry(tmp, Path::new(HOST_TMP), true)?;
        }
        let mut trees = trees.to_vec();
        trees.sort();
        trees.dedup();
        for (path, is_writable) in &trees {
            let covered = private_tmp.and_then(|tmp| Some(tmp.join(path.strip_prefix(HOST_TMP).ok()?)));
            if let Some(place) = &covered {
                make_mount_point(place, path.is_dir())?;
            }
            let in_shared_memory: Vec<&Path> =
                path.ancestors().take_while(|step| is_in_shared_memory(step)).collect();
            for step in in_shared_memory.iter().rev() {
                let kind = if step.is_dir() { SFlag::S_IFDIR } else { SFlag::S_IFREG };
                mounts.mount_points.push((c_path(step)?, kind));
            }
            if *is_writable
                || covered.is_some()
                || is_in_shared_memory(path)
                || is_within_any(path, without_code)
            {
                mounts.carry(path, path, *is_writable)?;
            }
        }

        let hiding = |path: &PathBuf| if path.is_dir() { Overlay::HideDirectory } else { Overlay::HideFile };
        let mut overlays: Vec<(&Path, Overlay)> =
            (protected.iter().map(|path| (path.as_path(), Overlay::ReadOnly)))
                .chain(hidden.iter().map(|path| (path.as_path(), hiding(path))))
                .collect();
        let can_be_renamed = |path: &&Path| {
            trees.iter().any(|(tree, is_writable)| *is_writable && path.starts_with(tree) && path != tree)
        };
        let parents: Vec<&Path> =
            overlays.iter().flat_map(|(path, _)| path.ancestors().skip(1)).filter(can_be_renamed).collect();
        overlays.extend(parents.into_iter().map(|parent| (parent, Overlay::Pin)));
        overlays.retain(|(path, _)| !hidden.iter().any(|above| path.starts_with(above) && path != above));
        // The private `/dev/shm` already hides what no tree brings into it.
        overlays.retain(|(path, _)| {
            !is_in_shared_memory(path)
                || trees.iter().any(|(tree, is_writable)| {
                    path.starts_with(tree)
                        && (*is_writable || is_in_shared_memory(tree) || is_within_any(tree, without_code))
                })
        });
        overlays.sort();
        overlays.dedup();
        for (path, overlay) in overlays {
            mounts.overlays.push((c_path(path)?, overlay));
        }
        Ok(mounts)
    }

    /// Mounts `source` at `target`, which must exist in the sandbox.
    pub(super) fn carry(&mut self, source: &Path, target: &Path, is_writable: bool) -> io::Result<()> {
        self.carried.push(Carried {
            source: c_path(source)?,
            target: c_path(target)?,
            is_writable,
            copy: Cell::new(None),
        });
        Ok(())
    }

    /// Only makes system calls.
    pub(super) fn apply(
        &self,
        domain: &LandlockRuleset,
        while_read_only: impl FnOnce() -> nix::Result<()>,
    ) -> Result<(), Fault> {
        let root = open_exact(c"/").at(Step::Namespaces)?;
        for tree in &self.carried {
            let attributes = if tree.is_writable { 0 } else { libc::MOUNT_ATTR_RDONLY }
                | if self.is_noexec { libc::MOUNT_ATTR_NOEXEC } else { 0 };
            tree.copy.set(Some(copy_tree(&tree.source, attributes).at(Step::Mounts)?));
        }
        set_attributes(&root, libc::MOUNT_ATTR_RDONLY).at(Step::Namespaces)?;
        while_read_only().at(Step::Mounts)?;

        let mut plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        plain.set(MsFlags::MS_NOEXEC, self.is_noexec);
        for (kind, target, flags, options, access) in [
            (c"proc", c"/proc", plain | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY, c"", landlock::READ),
            (c"tmpfs", c"/dev/shm", plain, c"mode=1777", landlock::WRITE),
            (c"devpts", c"/dev/pts", MsFlags::MS_NOSUID, c"newinstance,ptmxmode=0666", landlock::DEVICE),
        ] {
            mount(Some(kind), target, Some(kind), flags, Some(options)).at(Step::Namespaces)?;
            domain
                .allow_directory(open_exact(target).at(Step::Namespaces)?.as_fd(), access)
                .at(Step::Landlock)?;
        }

        self.mount_points.iter().try_for_each(|(path, kind)| make_empty(path, *kind)).at(Step::Mounts)?;
        for tree in &self.carried {
            tree.copy
                .take()
                .ok_or(Errno::EBADF)
                .and_then(|copy| attach(&copy, &tree.target))
                .at(Step::Mounts)?;
        }
        self.overlays.iter().try_for_each(|(path, overlay)| overlay.apply(path)).at(Step::Mounts)
    }
}

impl Overlay {
    fn apply(self, path: &CStr) -> nix::Result<()> {
        match self {
            Self::Pin => attach(&copy_tree(path, 0)?, path),
            Self::ReadOnly => attach(&copy_tree(path, libc::MOUNT_ATTR_RDONLY)?, path),
            // A device on a mount without devices cannot be opened at all.
            Self::HideFile => attach(&copy_tree(c"/dev/null", libc::MOUNT_ATTR_NODEV)?, path),
            Self::HideDirectory => {
                mount(Some(c"tmpfs"), path, Some(c"tmpfs"), MsFlags::MS_RDONLY, Some(c"mode=000"))
            }
        }
    }
}

/// The part of the set-up that needs no user mapping. Only makes system calls.
pub(super) fn detach() -> nix::Result<()> {
    const NONE: Option<&CStr> = None;
    mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    unshare(CloneFlags::CLONE_NEWNET)?;
    let any = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeroes are a valid `ifreq`, and the kernel only reads it during the call.
    Errno::result(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(any.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })
    .map(drop)
}

fn is_in_shared_memory(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.starts_with(HOST_SHARED_MEMORY))
}

/// Makes a directory or file that the command's user can reach, whatever the umask. Only makes system calls.
fn make_empty(path: &CStr, kind: SFlag) -> nix::Result<()> {
    let mode = Mode::from_bits_truncate(0o755);
    match if kind == SFlag::S_IFDIR { nix::unistd::mkdir(path, mode) } else { mknod(path, kind, mode, 0) } {
        Err(Errno::EEXIST) => Ok(()),
        made => made.and_then(|()| fchmodat(AT_FDCWD, path, mode, FchmodatFlags::FollowSymlink)),
    }
}

/// In the private `/tmp`, where an earlier command may have left anything in the way.
fn make_mount_point(place: &Path, is_directory: bool) -> io::Result<()> {
    let (Some(parent), Some(name)) = (place.parent(), place.file_name()) else { return Ok(()) };
    let parent = match reclaim_directory(parent) {
        Ok(parent) => parent,
        Err(_) => make_mount_point(parent, true).and_then(|()| reclaim_directory(parent))?,
    };
    let entry = descriptor_path(&parent).join(name);
    match entry.symlink_metadata() {
        Ok(status) if !status.is_symlink() && status.is_dir() == is_directory => return Ok(()),
        Ok(status) if status.is_dir() => std::fs::remove_dir_all(&entry)?,
        Ok(_) => std::fs::remove_file(&entry)?,
        Err(_) => {}
    }
    match is_directory {
        true => reclaim_directory(place).map(drop),
        false => match std::fs::File::create_new(entry) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        },
    }
}

fn copy_tree(path: &CStr, attributes: u64) -> nix::Result<OwnedFd> {
    let source = open_exact(path)?;
    let flags = libc::OPEN_TREE_CLONE | (libc::O_CLOEXEC | libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as u32;
    // SAFETY: the path is a valid empty string, and the result is a new descriptor of ours.
    let copy = unsafe {
        OwnedFd::from_raw_fd(Errno::result(libc::syscall(
            libc::SYS_open_tree,
            source.as_raw_fd(),
            c"".as_ptr(),
            flags,
        ))? as _)
    };
    if attributes != 0 {
        set_attributes(&copy, attributes)?;
    }
    Ok(copy)
}

fn set_attributes(tree: &OwnedFd, attributes: u64) -> nix::Result<()> {
    let change: [u64; 4] = [attributes, 0, 0, 0];
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: `change` has the layout of `mount_attr`, and its size is passed along.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            change.as_ptr(),
            size_of_val(&change),
        )
    })
    .map(drop)
}

fn attach(tree: &OwnedFd, path: &CStr) -> nix::Result<()> {
    let (target, empty) = (open_exact(path)?, c"".as_ptr());
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    // SAFETY: both paths are valid empty strings.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_move_mount, tree.as_raw_fd(), empty, target.as_raw_fd(), empty, flags)
    })
    .map(drop)
}
