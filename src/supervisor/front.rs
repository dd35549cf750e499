//! Splits wardsh in two, so that it can exit for its caller and still serve the jobs that a command left.
//!
//! The front process is the one that the caller waits for. It only passes signals on, and exits with the status
//! that it is given.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::SignalFd;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork};

use super::interrupt;
use super::title::Title;

/// The working process's handle on the front one. It stays open until the exit, which the front process waits for.
pub(crate) struct Front(std::mem::ManuallyDrop<PipeWriter>);

impl Front {
    /// Returns only in the working process, which gets SIGTERM if the front one is killed. Call before any thread
    /// is started. The front process exits with `on_failure` if it cannot learn the status.
    pub(crate) fn split_off(on_failure: u8) -> io::Result<Self> {
        const F_SETSIG: libc::c_int = 10;
        let (reader, writer) = io::pipe()?;
        let signals = SigSet::from_iter(interrupt::ENDING);
        let mask = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the default action runs no code of ours. An ignored SIGCHLD would lose the child's status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        // SAFETY: no other thread exists.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            drop(writer);
            let status = stand_in_front(child, reader, &signals).unwrap_or(on_failure);
            // SAFETY: this ends the process, and leaves all cleaning up to the child.
            unsafe { libc::_exit(status.into()) }
        }
        mask.thread_set_mask()?;
        interrupt::expect_echoes();
        let requests = [
            (libc::F_SETOWN, std::process::id() as i32),
            (F_SETSIG, libc::SIGTERM),
            (libc::F_SETFL, libc::O_ASYNC),
        ];
        for (request, value) in requests {
            // SAFETY: these requests take integers.
            Errno::result(unsafe { libc::fcntl(writer.as_raw_fd(), request, value) })?;
        }
        Ok(Self(std::mem::ManuallyDrop::new(writer)))
    }

    /// Lets go of all that is the caller's, and has the front process exit with `status`. From then on stdout and
    /// stderr are `log`, and `ps` shows `title`.
    pub(crate) fn leave(self, status: u8, log: &File, title: &str) -> io::Result<()> {
        nix::fcntl::fcntl(&*self.0, nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::empty()))?;
        nix::unistd::setsid()?;
        Title::find().set(title.as_bytes());
        let nothing = File::open("/dev/null")?;
        dup2_stdin(&nothing).and(dup2_stdout(log)).and(dup2_stderr(log))?;
        let open = std::fs::read_dir("/proc/self/fd")?
            .flatten()
            .filter_map(|it| it.file_name().to_str()?.parse().ok());
        for descriptor in Vec::<RawFd>::from_iter(open).into_iter().filter(|number| *number > 2) {
            // SAFETY: both calls take integers. All of our own descriptors close on exec, so no value owns this one.
            unsafe {
                if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                    libc::close(descriptor);
                }
            }
        }
        (&*self.0).write_all(&[status])
    }
}

/// Passes signals on until `child` sends a status or exits, and returns that status.
fn stand_in_front(child: Pid, mut status: PipeReader, signals: &SigSet) -> io::Result<u8> {
    let signals = SignalFd::new(signals)?;
    loop {
        let mut polled =
            [status.as_fd(), signals.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        if poll(&mut polled, PollTimeout::NONE).is_ok() && polled[0].any() == Some(true) {
            break;
        }
        if polled[1].any() == Some(true)
            && let Some(received) = signals.read_signal()?
        {
            kill(child, Signal::try_from(received.ssi_signo as i32)?)?;
        }
    }
    let mut sent = [0];
    if status.read(&mut sent)? == 1 {
        return Ok(sent[0]);
    }
    Ok(match waitpid(child, None)? {
        WaitStatus::Exited(_, code) => code as u8,
        WaitStatus::Signaled(_, signal, _) => 128 + signal as u8,
        other => return Err(io::Error::other(format!("{other:?}"))),
    })
}
