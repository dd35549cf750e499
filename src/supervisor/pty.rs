//! A pseudo-terminal of which wardsh holds both sides, and on which it never blocks.

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr, tcsetattr};

/// Output that comes this soon after a key may be its echo.
const ECHO_WINDOW: Duration = Duration::from_millis(250);

pub(crate) struct Pty {
    pub(super) master: OwnedFd,
    pub(crate) slave: OwnedFd,
    /// Whether a shell on it gives each job a process group, which Ctrl-Z stops.
    pub(crate) has_job_control: bool,
    last_key: Cell<Option<Instant>>,
}

impl Pty {
    pub(crate) fn open(modes: &Termios) -> nix::Result<Self> {
        let pair = openpty(None, modes)?;
        for side in [&pair.master, &pair.slave] {
            fcntl(side, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        fcntl(&pair.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { master: pair.master, slave: pair.slave, has_job_control: false, last_key: Cell::new(None) })
    }

    /// Types keys on the terminal, and returns how many there was room for.
    pub(crate) fn press(&self, keys: &[u8]) -> usize {
        // Enter's echo is never held back, and what follows it is a program's answer.
        self.last_key.set((!matches!(keys.last(), Some(b'\r' | b'\n'))).then(Instant::now));
        nix::unistd::write(&self.master, keys).unwrap_or(0)
    }

    pub(crate) fn has_unread_keys(&self) -> bool {
        is_readable(self.slave.as_fd())
    }

    /// Takes back the keys that no program has read, including an unfinished line.
    pub(crate) fn take_unread_keys(&self) -> nix::Result<Vec<u8>> {
        let modes = tcgetattr(&self.slave)?;
        let mut by_byte = modes.clone();
        by_byte.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
        by_byte.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
        tcsetattr(&self.slave, SetArg::TCSANOW, &by_byte)?;
        let flags = OFlag::from_bits_retain(fcntl(&self.slave, FcntlArg::F_GETFL)?);
        fcntl(&self.slave, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        let (mut keys, mut piece) = (Vec::new(), [0; 4096]);
        while let Ok(length @ 1..) = nix::unistd::read(&self.slave, &mut piece) {
            keys.extend_from_slice(&piece[..length]);
        }
        fcntl(&self.slave, FcntlArg::F_SETFL(flags))?;
        tcsetattr(&self.slave, SetArg::TCSANOW, &modes).map(|()| keys)
    }

    /// Whether lines are read without an echo, as a password is.
    pub(crate) fn hides_keys(&self) -> bool {
        tcgetattr(&self.slave).is_ok_and(|modes| {
            modes.local_flags & (LocalFlags::ICANON | LocalFlags::ECHO) == LocalFlags::ICANON
        })
    }

    /// Sets the window's size. If it changes, the kernel tells the foreground job.
    pub(crate) fn resize(&self, size: Winsize) {
        // SAFETY: the kernel reads one `winsize`.
        unsafe { libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
    }

    /// A terminal's window size, or all zeroes if it does not say.
    pub(crate) fn size_of(terminal: BorrowedFd) -> Winsize {
        let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the kernel writes one `winsize`.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) };
        size
    }

    pub(super) fn has_output(&self) -> bool {
        is_readable(self.master.as_fd())
    }

    pub(super) fn awaits_echo(&self) -> bool {
        self.last_key.get().is_some_and(|time| time.elapsed() < ECHO_WINDOW)
    }
}

/// Whether there is input. Unlike FIONREAD, `poll` also counts what is still on its way from the other side.
fn is_readable(side: BorrowedFd) -> bool {
    let mut polled = [PollFd::new(side, PollFlags::POLLIN)];
    while poll(&mut polled, PollTimeout::ZERO) == Err(Errno::EINTR) {}
    polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN))
}

/// Makes the pty on stdout the controlling terminal of this new session. Only makes system calls.
///
/// stdout and stderr become `/dev/tty`, which the sandbox grants, so that `/dev/stderr` can be opened.
pub(super) fn adopt() -> nix::Result<()> {
    // SAFETY: the call takes integers.
    Errno::result(unsafe { libc::ioctl(1, libc::TIOCSCTTY, 0) })?;
    let terminal = nix::fcntl::open(c"/dev/tty", OFlag::O_RDWR, nix::sys::stat::Mode::empty())?;
    nix::unistd::dup2_stdout(&terminal).and_then(|()| nix::unistd::dup2_stderr(&terminal))
}
