//! Gives a session's command wardsh's stdin.
//!
//! A terminal or a file is copied through a pipe. A job could otherwise keep it, and read what the user types
//! later, or change its mode.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::unistd::{Whence, lseek};

use crate::sandbox::Owner;
use crate::supervisor::launch;
use crate::supervisor::pump::waiting_in;

pub(super) struct Input {
    /// What the command reads.
    pub(super) source: OwnedFd,
    /// Where to copy wardsh's stdin, unless `source` is that itself.
    sink: Option<PipeWriter>,
}

/// Keeps stdin from being copied for as long as the result lives, so that wardsh can read an answer there.
pub(in crate::supervisor) fn hold_input() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if there is nothing to read.
pub(super) fn for_command(owner: Option<Owner>) -> io::Result<Option<Input>> {
    const NULL_DEVICE: libc::dev_t = libc::makedev(1, 3);
    let status = nix::sys::stat::fstat(io::stdin())?;
    Ok(match status.st_mode & libc::S_IFMT {
        libc::S_IFCHR if status.st_rdev == NULL_DEVICE => None,
        libc::S_IFIFO | libc::S_IFSOCK => {
            Some(Input { source: io::stdin().as_fd().try_clone_to_owned()?, sink: None })
        }
        _ => launch::pipe(owner)
            .map(|(source, sink)| Some(Input { source: source.into(), sink: Some(sink) }))?,
    })
}

/// Copies stdin until it is dropped. A file's offset then moves back to where the command stopped reading.
pub(in crate::supervisor) struct Relay {
    unread: PipeReader,
    thread: Option<(PipeWriter, JoinHandle<()>)>,
}

impl Input {
    /// Starts copying, if that is needed.
    pub(super) fn start(self) -> io::Result<Option<Relay>> {
        let Some(sink) = self.sink else { return Ok(None) };
        let (stopped, keep_going) = io::pipe()?;
        let thread = std::thread::Builder::new().spawn(move || copy(sink, &stopped))?;
        Ok(Some(Relay { unread: self.source.into(), thread: Some((keep_going, thread)) }))
    }
}

fn copy(mut sink: PipeWriter, stopped: &PipeReader) {
    // A read from the background then fails, and does not stop wardsh.
    let _ = SigSet::all().thread_block();
    let wait_for = |file: BorrowedFd, event| {
        let mut polled = [PollFd::new(stopped.as_fd(), PollFlags::POLLIN), PollFd::new(file, event)];
        poll(&mut polled, PollTimeout::NONE).is_ok() && polled[0].any() == Some(false)
    };
    // A pipe with room takes this much without blocking.
    let (stdin, mut bytes) = (io::stdin(), vec![0; libc::PIPE_BUF]);
    while wait_for(sink.as_fd(), PollFlags::POLLOUT) && wait_for(stdin.as_fd(), PollFlags::POLLIN) {
        match read_in_turn(&stdin, &mut bytes) {
            Ok(length @ 1..) if sink.write_all(&bytes[..length]).is_ok() => {}
            Err(Errno::EAGAIN) => {}
            _ => return,
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let Some((keep_going, thread)) = self.thread.take() else { return };
        drop(keep_going);
        // Only for a file, since a read from a terminal may be waiting for a line.
        if lseek(io::stdin(), 0, Whence::SeekCur).is_ok() && thread.join().is_ok() {
            let _ = lseek(io::stdin(), -(waiting_in(&self.unread) as libc::off_t), Whence::SeekCur);
        }
    }
}

/// Reads what is still there once no question is open.
fn read_in_turn(stdin: &io::Stdin, bytes: &mut [u8]) -> nix::Result<usize> {
    let _turn = hold_input();
    match poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? {
        0 => Err(Errno::EAGAIN),
        _ => nix::unistd::read(stdin, bytes),
    }
}
