//! The process between wardsh and bash: the first of its namespace in `full`, a subreaper in `basic`.
//!
//! It is a fork of a process that may have threads, and never execs. So nothing here allocates,
//! takes a lock or returns.

mod streams;

use std::convert::Infallible;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, bind, listen, socket};

use self::streams::Streams;
use super::channel::{Ending, PAUSE_CLOCK, PROCEED, RESUME_CLOCK, Report, await_order};
use super::program::Program;
use super::{pty, tree};
use crate::paths;
use crate::sandbox::{AtStep, Fault, Plan, Step};

/// The process name. It lacks "wardsh", so that killing wardsh by name leaves the guardian to clean up.
const NAME: &CStr = c"cmd-guardian";
/// After bash exits, time for a process substitution to write its last output.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(100);
const BETWEEN_KILLS: Duration = Duration::from_millis(5);
const BETWEEN_COUNTS: Duration = Duration::from_millis(250);

/// Everything that the guardian process needs, prepared before the fork.
pub(super) struct Guardian<'a> {
    pub(super) plan: &'a Plan,
    pub(super) program: Option<&'a Program>,
    pub(super) control: BorrowedFd<'a>,
    /// What becomes the command's stdin, stdout and stderr.
    pub(super) standard: [RawFd; 3],
    /// Whether stdout is a pty of the command's own.
    pub(super) has_terminal: bool,
    /// Every descriptor to keep beside those, sorted.
    pub(super) kept: &'a [RawFd],
    /// Where to listen in the sandbox's own network.
    pub(super) addresses: &'a [SocketAddr],
    pub(super) timeout: Option<Duration>,
    pub(super) grace: Duration,
    /// A process limit that the guardian enforces by counting. Set for root, whom `RLIMIT_NPROC` does not
    /// bind.
    pub(super) most_processes: Option<u64>,
}

impl Guardian<'_> {
    /// The guardian's main function: starts bash, waits for every process, reports and exits. Call with all
    /// signals blocked. `stack` is for bash's process until it execs.
    pub(super) fn run(&self, stack: &mut [MaybeUninit<u8>]) -> ! {
        // Unwinding would run the caller's code a second time, in this process.
        struct ExitOnPanic;
        impl Drop for ExitOnPanic {
            fn drop(&mut self) {
                exit();
            }
        }
        let _never_unwind = ExitOnPanic;
        let report = self.guard(stack).map_or_else(Report::Failed, Report::Ended);
        let _ = report.send(self.control, None);
        exit()
    }

    fn guard(&self, stack: &mut [MaybeUninit<u8>]) -> Result<Ending, Fault> {
        self.set_up_process().at(Step::Process)?;
        let mut streams = Streams::default();
        if self.plan.mode.is_full() {
            self.plan.enter_namespaces(|| self.await_proceed(), || streams.reopen())?;
            self.send_root_and_listeners().at(Step::Namespaces)?;
        }
        let children =
            SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
        let children = children.at(Step::Process)?;
        let shell = self.spawn_shell(stack).at(Step::Process)?;
        close_range(0, 2).at(Step::Process)?;
        Ok(self.watch(shell, &children))
    }

    /// Sets up the guardian's own process: its name, descriptors and session, and its role as subreaper.
    fn set_up_process(&self) -> nix::Result<()> {
        prctl::set_name(NAME)?;
        for (target, source) in (0..).zip(self.standard) {
            // SAFETY: this replaces a descriptor that nothing in this process uses again.
            Errno::result(unsafe { libc::dup2(source, target) })?;
        }
        let mut first = 3;
        for kept in self.kept {
            close_range(first, kept - 1)?;
            first = kept + 1;
        }
        close_range(first, RawFd::MAX)?;
        // Out of wardsh's session, so that a signal to its whole group leaves us to clean up.
        nix::unistd::setsid()?;
        prctl::set_child_subreaper(true)?;
        default_action(libc::SIGCHLD);
        Ok(())
    }

    fn await_proceed(&self) -> nix::Result<()> {
        (await_order(self.control) == Some(PROCEED)).then_some(()).ok_or(Errno::ECANCELED)
    }

    /// Sends wardsh the sandbox's root directory, and listening sockets in its network.
    fn send_root_and_listeners(&self) -> nix::Result<()> {
        Report::Root.send(self.control, Some(paths::open_exact(c"/")?.as_fd()))?;
        for address in self.addresses {
            let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
            let listener =
                socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
                    .and_then(|listener| {
                        bind(listener.as_raw_fd(), &SockaddrStorage::from(*address)).map(|()| listener)
                    });
            // Without IPv6 on this machine, there is no such service to reach either.
            if listener.is_ok() || address.is_ipv4() {
                let listener = listener?;
                listen(&listener, Backlog::MAXCONN)?;
                Report::Listening.send(self.control, Some(listener.as_fd()))?;
            }
        }
        Ok(())
    }

    /// Starts bash, and returns its id once the child has executed it or has reported why not.
    fn spawn_shell(&self, stack: &mut [MaybeUninit<u8>]) -> nix::Result<i32> {
        extern "C" fn entry(guardian: *mut libc::c_void) -> libc::c_int {
            // SAFETY: this is the `&Guardian` below, whose owner is suspended until we exec or exit.
            let guardian = unsafe { &*guardian.cast::<Guardian>() };
            let Err(fault) = guardian.become_shell();
            let _ = Report::Failed(fault).send(guardian.control, None);
            exit()
        }
        let top = stack.as_mut_ptr_range().end.map_addr(|address| address & !15);
        let flags = (CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK).bits() | libc::SIGCHLD;
        // SAFETY: the child has a stack of its own, and shares our memory only while we are suspended.
        Errno::result(unsafe {
            libc::clone(entry, top.cast(), flags, std::ptr::from_ref(self).cast_mut().cast())
        })
    }

    fn become_shell(&self) -> Result<Infallible, Fault> {
        // Its own session has no terminal of the user's, and no outsider in any of its groups.
        nix::unistd::setsid().at(Step::Process)?;
        super::umask::restore();
        if self.has_terminal {
            pty::adopt().at(Step::Process)?;
        }
        let listener = self.plan.confine()?;
        prctl::set_pdeathsig(Signal::SIGKILL).at(Step::Process)?;
        Report::Ready.send(self.control, listener.as_ref().map(AsFd::as_fd)).at(Step::Process)?;
        drop(listener);
        self.await_proceed().at(Step::Process)?;
        self.plan.enter_landlock()?;
        // Exec resets handlers, but would keep what wardsh or its caller ignores.
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGPIPE, libc::SIGTERM, libc::SIGXFSZ]
        {
            default_action(signal);
        }
        SigSet::empty().thread_set_mask().at(Step::Process)?;
        self.program.map_or(Err(Errno::ECANCELED), Program::execute).at(Step::Process)
    }

    /// Waits until no process is left. Ends them after a timeout, on wardsh's order, or once bash has exited.
    fn watch(&self, shell: i32, children: &SignalFd) -> Ending {
        let mut ending = Ending::default();
        let started = Instant::now();
        let mut ask_at = self.timeout.and_then(|timeout| started.checked_add(timeout));
        let mut count_at = self.most_processes.map(|_| started + BETWEEN_COUNTS);
        let (mut kill_at, mut has_shell_ended, mut is_wardsh_alive) = (None::<Instant>, false, true);
        let mut time_left = None;
        loop {
            let wake_at = [ask_at, kill_at, count_at].into_iter().flatten().min();
            let has_order = self.sleep(children, is_wardsh_alive, wake_at);
            let now = Instant::now();
            let (status, is_anyone_left) = reap(shell);
            if let Some(status) = status {
                (ending.wait_status, has_shell_ended) = (status, true);
                ask_at = Some(now + LAST_OUTPUT_WAIT);
            }
            if !is_anyone_left {
                return ending;
            }
            let order = has_order.then(|| await_order(self.control));
            if order == Some(Some(PAUSE_CLOCK)) {
                time_left =
                    ask_at.take_if(|_| !has_shell_ended).map(|time| time.saturating_duration_since(now));
            } else if order == Some(Some(RESUME_CLOCK)) {
                ask_at = ask_at.or(time_left.take().and_then(|left| now.checked_add(left)));
            } else if let Some(order) = order {
                let signal = order.and_then(|byte| Signal::try_from(i32::from(byte)).ok());
                is_wardsh_alive = signal.is_some();
                // A second request is not made to wait.
                kill_at = Some(if is_wardsh_alive && kill_at.is_none() { now + self.grace } else { now });
                if let Some(signal) = signal {
                    ask_to_end(signal);
                }
            }
            if ask_at.take_if(|time| *time <= now).is_some() {
                if kill_at.is_none() {
                    (ending.timed_out, ending.ended_background_jobs) = (!has_shell_ended, has_shell_ended);
                }
                kill_at = kill_at.or(Some(now + self.grace));
                ask_to_end(Signal::SIGTERM);
            }
            if count_at.is_some_and(|time| time <= now) {
                let mut threads = 0;
                tree::for_each_descendant(own_id(), |process| threads += process.threads);
                ending.had_too_many_processes = self.most_processes.is_some_and(|most| threads > most);
                kill_at = ending.had_too_many_processes.then_some(now).or(kill_at);
                count_at = (!ending.had_too_many_processes).then(|| Instant::now() + BETWEEN_COUNTS);
            }
            if kill_at.is_some_and(|time| time <= now) {
                // Again and again, because a process may fork while we look.
                tree::for_each_descendant(own_id(), |process| process.signal(libc::SIGKILL));
                kill_at = Some(now + BETWEEN_KILLS);
            }
        }
    }

    /// Waits for a child's exit, an order or `until`. Returns whether there is something to read from wardsh.
    fn sleep(&self, children: &SignalFd, is_wardsh_alive: bool, until: Option<Instant>) -> bool {
        let mut sources =
            [children.as_fd(), self.control].map(|source| PollFd::new(source, PollFlags::POLLIN));
        let longest = until.map(|time| time.saturating_duration_since(Instant::now()).into());
        let _ = ppoll(&mut sources[..1 + usize::from(is_wardsh_alive)], longest, None);
        let _ = children.read_signal();
        sources[1].any().unwrap_or(true)
    }
}

/// Reaps the children that have ended. Returns the shell's status if it was one, and whether any child is
/// left.
fn reap(shell: i32) -> (Option<i32>, bool) {
    let (mut status, mut of_shell) = (0, None);
    loop {
        // SAFETY: the kernel writes one integer.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::__WALL) } {
            0 => return (of_shell, true),
            -1 => return (of_shell, false),
            id if id == shell => of_shell = Some(status),
            _ => {}
        }
    }
}

fn ask_to_end(signal: Signal) {
    // A stopped process acts on no signal but KILL.
    tree::for_each_descendant(own_id(), |process| {
        [signal, Signal::SIGCONT].into_iter().for_each(|s| process.signal(s as i32))
    });
}

fn own_id() -> i32 {
    nix::unistd::getpid().as_raw()
}

fn default_action(signal: libc::c_int) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

fn close_range(first: RawFd, last: RawFd) -> nix::Result<()> {
    if first > last {
        return Ok(());
    }
    // SAFETY: the values that own these descriptors are never used or dropped in this process.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) }).map(drop)
}

fn exit() -> ! {
    // SAFETY: this ends the process without running the handlers of the one that it was forked from.
    unsafe { libc::_exit(125) }
}
