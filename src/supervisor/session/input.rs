//! Gives a session's command wardsh's stdin.
//!
//! A terminal or a file is copied through a pipe. A job could otherwise keep it, and read what the user types
//! later, or change its mode.

use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;

use crate::sandbox::Owner;
use crate::supervisor::launch;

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

impl Input {
    /// Starts copying, if that is needed. It stops when the result is dropped.
    pub(super) fn start(self) -> io::Result<Option<PipeWriter>> {
        let Some(mut sink) = self.sink else { return Ok(None) };
        let (stopped, keep_going) = io::pipe()?;
        std::thread::Builder::new().spawn(move || {
            // A read from the background then fails, and does not stop wardsh.
            let _ = SigSet::all().thread_block();
            let (stdin, mut bytes) = (io::stdin(), vec![0; libc::PIPE_BUF]);
            loop {
                let mut polled =
                    [stopped.as_fd(), stdin.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
                if poll(&mut polled, PollTimeout::NONE).is_err() || polled[0].any() != Some(false) {
                    return;
                }
                match read_in_turn(&stdin, &mut bytes) {
                    Ok(length @ 1..) if sink.write_all(&bytes[..length]).is_ok() => {}
                    Err(Errno::EAGAIN) => {}
                    _ => return,
                }
            }
        })?;
        Ok(Some(keep_going))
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
