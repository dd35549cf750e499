//! The messages between wardsh and the guardian. Sending does not allocate.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, Shutdown, recvmsg, shutdown};

use crate::sandbox::{Fault, Step};

/// The order from wardsh to go on. Any byte but these three is a signal to end the process tree with.
pub(super) const PROCEED: u8 = 0;
/// The orders to stop counting the command's time, and to go on counting it.
pub(super) const PAUSE_CLOCK: u8 = 254;
pub(super) const RESUME_CLOCK: u8 = 255;

/// The most descriptors in one message.
const MAX_DESCRIPTORS: usize = 16;

/// How a command ended.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ending {
    /// Bash's status, as `waitpid` gives it.
    pub(crate) wait_status: i32,
    pub(crate) timed_out: bool,
    pub(crate) ended_background_jobs: bool,
    pub(crate) had_too_many_processes: bool,
    /// In a named session: bash has exited, and other processes go on. A second report comes at their end.
    pub(crate) left_jobs: bool,
}

/// A message from the guardian to wardsh.
#[derive(Clone, Copy, Debug)]
pub(super) enum Report {
    Failed(Fault),
    /// Carries a descriptor of the sandbox's root directory.
    Root,
    /// Carries a socket that listens in the sandbox's network.
    Listening,
    /// Confined and waiting to run. Comes with the broker's listener, if there is one.
    Ready,
    /// The command has ended.
    Ended(Ending),
    /// Carries a descriptor that a guardian in a session lends, or the socket on which to ask for one.
    Lent,
}

impl Report {
    fn encode(self) -> [i32; 3] {
        match self {
            Self::Failed(fault) => [0, fault.step as i32, fault.errno as i32],
            Self::Root => [1, 0, 0],
            Self::Listening => [2, 0, 0],
            Self::Ready => [3, 0, 0],
            Self::Lent => [5, 0, 0],
            Self::Ended(end) => {
                let flags =
                    [end.timed_out, end.ended_background_jobs, end.had_too_many_processes, end.left_jobs]
                        .map(i32::from);
                [4, end.wait_status, flags[0] | flags[1] << 1 | flags[2] << 2 | flags[3] << 3]
            }
        }
    }

    fn decode([tag, first, second]: [i32; 3]) -> Option<Self> {
        Some(match tag {
            0 => {
                Self::Failed(Fault { step: *Step::ALL.get(first as usize)?, errno: Errno::from_raw(second) })
            }
            1 => Self::Root,
            2 => Self::Listening,
            3 => Self::Ready,
            4 => Self::Ended(Ending {
                wait_status: first,
                timed_out: second & 1 != 0,
                ended_background_jobs: second & 2 != 0,
                had_too_many_processes: second & 4 != 0,
                left_jobs: second & 8 != 0,
            }),
            5 => Self::Lent,
            _ => return None,
        })
    }

    pub(super) fn send(self, socket: BorrowedFd, descriptor: Option<BorrowedFd>) -> nix::Result<()> {
        #[repr(C)]
        struct Rights(libc::cmsghdr, RawFd);
        let mut words = self.encode();
        let mut data = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
        // SAFETY: zeroes are valid for both structs; `Rights` has the layout of a control message
        // with one descriptor; and everything that `message` points to outlives the call.
        Errno::result(unsafe {
            let (mut message, mut rights): (libc::msghdr, Rights) = std::mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
            if let Some(descriptor) = descriptor {
                rights.0.cmsg_len = libc::CMSG_LEN(size_of::<RawFd>() as u32) as _;
                (rights.0.cmsg_level, rights.0.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
                rights.1 = descriptor.as_raw_fd();
                (message.msg_control, message.msg_controllen) =
                    ((&raw mut rights).cast(), size_of::<Rights>() as _);
            }
            libc::sendmsg(socket.as_raw_fd(), &raw const message, libc::MSG_NOSIGNAL)
        })
        .map(drop)
    }

    pub(super) fn receive(socket: &OwnedFd) -> io::Result<(Self, Option<OwnedFd>)> {
        let mut bytes = [0; 12];
        let (length, mut descriptors) = receive_with_descriptors(socket.as_fd(), &mut bytes)?;
        let words = std::array::from_fn(|index| i32::from_ne_bytes(bytes.as_chunks().0[index]));
        let report = Self::decode(words).filter(|_| length == bytes.len());
        Ok((report.ok_or_else(|| io::Error::other("the guardian process was killed"))?, descriptors.pop()))
    }
}

/// Receives one message, and returns its length and the descriptors that came with it.
pub(super) fn receive_with_descriptors(
    socket: BorrowedFd,
    bytes: &mut [u8],
) -> io::Result<(usize, Vec<OwnedFd>)> {
    let (mut parts, mut space) = ([IoSliceMut::new(bytes)], nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]));
    loop {
        match recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC) {
            // The reset says that an order went unread; the reports before it are still there.
            Err(Errno::EINTR | Errno::ECONNRESET) => {}
            received => {
                let message = received?;
                let rights = message.cmsgs()?.flat_map(|control| match control {
                    ControlMessageOwned::ScmRights(descriptors) => descriptors,
                    _ => Vec::new(),
                });
                // SAFETY: the kernel has just made these descriptors for us.
                return Ok((message.bytes, rights.map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }).collect()));
            }
        }
    }
}

/// Sends the guardian one byte. Safe in a signal handler. Errors are ignored, since the guardian may have
/// ended.
pub(super) fn order(socket: RawFd, byte: u8) {
    let _ = try_order(socket, &[byte]);
}

/// Fails if an outer sandbox refuses `send` or `shutdown`. The guardian would then wait for ever.
pub(super) fn check_orders_can_be_given() -> io::Result<()> {
    let is_refused = |result: nix::Result<()>| result != Err(Errno::EBADF);
    match is_refused(try_order(-1, &[])) || is_refused(shutdown(-1, Shutdown::Both)) {
        true => Err(io::Error::other(
            "an outer sandbox refuses calls on sockets; let it allow the network, or run outside it",
        )),
        false => Ok(()),
    }
}

fn try_order(socket: RawFd, bytes: &[u8]) -> nix::Result<()> {
    nix::sys::socket::send(socket, bytes, MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT).map(drop)
}

/// Waits for wardsh's next order. `None` when wardsh is gone.
pub(super) fn await_order(socket: BorrowedFd) -> Option<u8> {
    let mut byte = [0];
    (nix::unistd::read(socket, &mut byte) == Ok(1)).then_some(byte[0])
}
