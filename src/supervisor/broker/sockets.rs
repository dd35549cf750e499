//! Gets hold of the socket that a call names.
//!
//! Where `pidfd_getfd` is refused, as in default Docker, the broker makes each socket itself and
//! keeps a copy until it is connected or listening.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use nix::errno::Errno;
use nix::sys::socket::{SockaddrStorage, getsockname};

use super::caller::{Reply, SystemCall};
use crate::sandbox::{Mode, Owner};
use crate::supervisor::session::lender::Loan;
use crate::supervisor::tree;

/// Each time that the copies grow by this many, those that the command has closed are dropped.
const COPIES_BEFORE_SWEEP: usize = 128;

pub(super) struct Sockets {
    /// Our copies of the command's sockets, by inode. `None` where `pidfd_getfd` works.
    copies: Option<BTreeMap<u64, OwnedFd>>,
}

/// Whether the broker has to make the command's sockets, since it needs them and cannot use `pidfd_getfd`.
pub(in crate::supervisor) fn makes_sockets(mode: Mode, owner: Option<Owner>) -> bool {
    let borrow_own = || borrow(&process_handle(std::process::id() as i32)?, libc::STDERR_FILENO);
    // Borrowing from another user takes a capability that root in a container lacks.
    mode.handles_sockets() && !((mode.is_full() || owner.is_none()) && borrow_own().is_ok())
}

impl Sockets {
    pub(super) fn new(makes_sockets: bool) -> Self {
        Self { copies: makes_sockets.then(BTreeMap::new) }
    }

    /// Answers `socket`: makes one and keeps a copy. The filter has already checked the family, type and
    /// protocol.
    pub(super) fn make(&mut self, call: &SystemCall) -> nix::Result<Reply> {
        if self
            .copies
            .as_ref()
            .is_some_and(|copies| copies.len() % COPIES_BEFORE_SWEEP == COPIES_BEFORE_SWEEP - 1)
        {
            self.sweep(call);
        }
        // SAFETY: the call takes integers, and returns a new descriptor.
        let socket = call.as_caller(|| unsafe {
            owned(libc::socket(call.int(0), call.int(1) | libc::SOCK_CLOEXEC, call.int(2)).into())
        })?;
        let copy = socket.try_clone().map_err(|_| Errno::EMFILE)?;
        self.copies.as_mut().ok_or(Errno::ENOSYS)?.insert(nix::sys::stat::fstat(&socket)?.st_ino, copy);
        Ok(Reply::Descriptor { file: socket, closes_on_exec: call.int(1) & libc::SOCK_CLOEXEC != 0 })
    }

    /// Lets a `bind` through, after dropping our copies of closed sockets, which would still hold their
    /// ports.
    pub(super) fn before_bind(&mut self, call: &SystemCall) -> Reply {
        let is_bound = |socket: &OwnedFd| {
            getsockname::<SockaddrStorage>(socket.as_raw_fd()).is_ok_and(|name| match name.as_unix_addr() {
                Some(unix) => !unix.is_unnamed(),
                None => super::connections::internet(&name).is_some_and(|address| address.port() != 0),
            })
        };
        if self.copies.iter().flat_map(BTreeMap::values).any(is_bound) {
            self.sweep(call);
        }
        Reply::Continue
    }

    /// The socket in the call's first argument. `EISCONN` for one whose copy we have dropped, or never had.
    pub(super) fn named_by(&self, call: &SystemCall) -> nix::Result<OwnedFd> {
        let socket = match &self.copies {
            None => {
                let take = |id| {
                    call.directly_or_lent(|| borrow_from(id, call.int(0)), Loan::Descriptor(id, call.int(0)))
                };
                take(call.thread).or_else(|_| take(process_of(call)?))?
            }
            Some(copies) => {
                let status = call
                    .as_caller(|| call.proc(&format!("fd/{}", call.int(0))).metadata())
                    .map_err(|_| Errno::EBADF)?;
                let inode = status.file_type().is_socket().then(|| status.ino()).ok_or(Errno::ENOTSOCK)?;
                copies.get(&inode).ok_or(Errno::EISCONN)?.try_clone().map_err(|_| Errno::EMFILE)?
            }
        };
        call.confirm().map(|()| socket)
    }

    /// Drops our copy, so that the socket closes when the command closes it.
    pub(super) fn drop_copy(&mut self, socket: &OwnedFd) {
        if let (Some(copies), Ok(status)) = (&mut self.copies, nix::sys::stat::fstat(socket)) {
            copies.remove(&status.st_ino);
        }
    }

    /// Drops the copies of sockets that no process of the command holds any more.
    fn sweep(&mut self, call: &SystemCall) {
        let mut held = BTreeSet::new();
        tree::for_each_descendant(call.context.guardian, |process| {
            call.as_caller(|| {
                let descriptors =
                    std::fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten();
                let inode =
                    |link: &str| link.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok();
                held.extend(descriptors.filter_map(|entry| inode(entry.path().read_link().ok()?.to_str()?)));
            });
        });
        if let Some(copies) = &mut self.copies {
            copies.retain(|inode, _| held.contains(inode));
        }
    }
}

fn process_of(call: &SystemCall) -> nix::Result<i32> {
    let status = std::fs::read(call.proc("status")).map_err(|_| Errno::ESRCH)?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
        .ok_or(Errno::ESRCH)
}

/// A copy of another process's descriptor.
pub(in crate::supervisor) fn borrow_from(process: i32, descriptor: RawFd) -> nix::Result<OwnedFd> {
    borrow(&process_handle(process)?, descriptor)
}

/// A pidfd, which becomes readable when the process ends.
pub(in crate::supervisor) fn process_handle(id: i32) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes integers, and returns a new descriptor.
    unsafe { owned(libc::syscall(libc::SYS_pidfd_open, id, 0)) }
}

fn borrow(process: &OwnedFd, descriptor: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes integers, and returns a new descriptor.
    unsafe { owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0)) }
}

/// # Safety
/// `result` must come straight from a call that returns a new descriptor.
unsafe fn owned(result: libc::c_long) -> nix::Result<OwnedFd> {
    // SAFETY: the caller vouches that nothing else owns it.
    Errno::result(result).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) })
}
