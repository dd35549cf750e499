//! Gets descriptors from a command's guardian that only a process inside the session can make.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::socket::{AddressFamily, MsgFlags, Shutdown, SockFlag, SockType, send, shutdown, socket};
use nix::sys::stat::Mode;

use crate::sandbox::{Fault, Step};
use crate::supervisor::broker::borrow_from;
use crate::supervisor::channel::Report;

/// What to ask for.
#[derive(Clone, Copy)]
pub(in crate::supervisor) enum Loan {
    /// A new TCP socket in the session's network.
    Socket(AddressFamily),
    /// The memory of the process with this id.
    Memory(i32),
    /// A copy of that process's descriptor.
    Descriptor(i32, RawFd),
}

/// wardsh's end of the socket on which the guardian answers.
pub(in crate::supervisor) struct Lender(pub(super) OwnedFd);

impl Lender {
    pub(in crate::supervisor) fn ask(&self, loan: Loan) -> nix::Result<OwnedFd> {
        let words = match loan {
            Loan::Socket(family) => [0, family as i32, 0],
            Loan::Memory(process) => [1, process, 0],
            Loan::Descriptor(process, descriptor) => [2, process, descriptor],
        };
        send(self.0.as_raw_fd(), words.map(i32::to_ne_bytes).as_flattened(), MsgFlags::MSG_NOSIGNAL)?;
        match Report::receive(&self.0) {
            Ok((Report::Lent, Some(descriptor))) => Ok(descriptor),
            Ok((Report::Failed(fault), _)) => Err(fault.errno),
            // An answer that comes late must not be taken for that to the next request.
            _ => shutdown(self.0.as_raw_fd(), Shutdown::Both).and(Err(Errno::EIO)),
        }
    }
}

/// In the guardian: answers one request. Returns false once no more can come. Does not allocate.
pub(in crate::supervisor) fn answer(requests: BorrowedFd) -> bool {
    let mut bytes = [0; 12];
    if nix::unistd::read(requests, &mut bytes) != Ok(bytes.len()) {
        return false;
    }
    let lent = match std::array::from_fn(|index| i32::from_ne_bytes(bytes.as_chunks().0[index])) {
        [0, family, _] => {
            let family = AddressFamily::from_i32(family).ok_or(Errno::EINVAL);
            family.and_then(|family| socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None))
        }
        [1, process, _] => open_memory(process),
        [_, process, descriptor] => borrow_from(process, descriptor),
    };
    match lent {
        Ok(descriptor) => Report::Lent.send(requests, Some(descriptor.as_fd())),
        Err(errno) => Report::Failed(Fault { step: Step::Process, errno }).send(requests, None),
    }
    .is_ok()
}

fn open_memory(process: i32) -> nix::Result<OwnedFd> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/{process}/mem").or(Err(Errno::EINVAL))?;
    open(CStr::from_bytes_until_nul(&path).or(Err(Errno::EINVAL))?, OFlag::O_CLOEXEC, Mode::empty())
}
