//! Tries each way of confining a command, strongest first, up to the moment before it runs.

use std::fs::File;
use std::io::{self, PipeReader};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::socket::{AddressFamily, Shutdown, SockFlag, SockType, shutdown, socketpair};
use nix::unistd::{Pid, getegid, geteuid};

use super::asking::Asking;
use super::broker::{self, Broker};
use super::channel::{self, PROCEED, Report};
use super::guardian::Guardian;
use super::interrupt::Forwarding;
use super::program::Program;
use super::pty::Pty;
use crate::admission::Approved;
use crate::egress::Egress;
use crate::error::{Doing, Error, Result};
use crate::profile::{Guarantee, PROXY_ADDRESS};
use crate::sandbox::{CLONE_FLAGS, Fault, Mode, Owner, Plan, Sandbox, Step};

const STACK_BYTES: usize = 64 << 10;

/// How the command is connected to wardsh's own process.
#[derive(Clone, Copy, Default)]
pub(crate) struct StdioSetup {
    /// The command reads wardsh's stdin, and not an empty one.
    pub(crate) shares_stdin: bool,
    /// The command gets the signals that would end wardsh.
    pub(crate) forwards_signals: bool,
    /// One pipe for stdout and stderr, which keeps their order.
    pub(crate) merges_output: bool,
    /// The command writes to wardsh's own stdout, and nothing sees or changes those bytes.
    pub(crate) shares_stdout: bool,
}

/// A confined process that has changed nothing yet. Dropping it ends the tree.
pub(crate) struct Started {
    /// Forwards wardsh's signals. Declared before `guardian`, so that it is dropped while the channel is
    /// still open.
    pub(super) forwarding: Option<Forwarding>,
    pub(super) guardian: Child,
    /// Whether the guardian has been told to go on and start bash.
    pub(super) has_order: bool,
    pub(super) stdio_setup: StdioSetup,
    /// The reading ends of stdout and stderr.
    pub(super) pipes: [Option<PipeReader>; 2],
    /// Sockets that listen in the sandbox's network: the proxy's, then those of granted loopback services.
    pub(super) listeners: Vec<TcpListener>,
    pub(super) broker: Option<Broker>,
    pub(super) egress: Arc<Egress>,
    /// Set while a command runs whose approver is asked about hosts.
    pub(super) asking: Option<Asking>,
    /// The other end of a persistent shell's stdin.
    pub(super) shell_socket: Option<UnixStream>,
    /// Where a shell's commands read and write, if not on pipes.
    pub(super) terminal: Option<Rc<Pty>>,
    /// When the terminal's last output counts as complete, and whether it may be an echo.
    pub(super) pause: Option<(Instant, bool)>,
    pub(super) buffer: Vec<u8>,
    _program: Option<Program>,
}

/// wardsh's handle on the guardian process.
pub(super) struct Child {
    pub(super) id: Pid,
    pub(super) control: OwnedFd,
    is_reaped: bool,
}

#[derive(Clone, Copy)]
enum Purpose<'a> {
    Command(&'a Approved<'a>),
    Shell(Option<&'a Rc<Pty>>),
    Trial,
}

/// What `doctor` reports.
pub(crate) struct Probe {
    pub(crate) mode: Mode,
    pub(crate) guarantees: Vec<Guarantee>,
    /// Why stronger modes failed.
    pub(crate) faults: Vec<Fault>,
}

/// Sets up the sandbox and the process for one approved command.
pub(crate) fn start(
    sandbox: &Sandbox,
    approved: &Approved,
    stdio_setup: StdioSetup,
) -> Result<(Started, Plan)> {
    launch(sandbox, Purpose::Command(approved), stdio_setup, &mut Vec::new())
}

/// Sets up the sandbox and the process for a persistent shell. `Shell::run` takes only approved commands.
pub(crate) fn start_shell(
    sandbox: &Sandbox,
    stdio_setup: StdioSetup,
    terminal: Option<&Rc<Pty>>,
) -> Result<(Started, Plan)> {
    launch(sandbox, Purpose::Shell(terminal), stdio_setup, &mut Vec::new())
}

/// Does the whole set-up, and runs nothing.
pub(crate) fn probe(sandbox: &Sandbox) -> Result<Probe> {
    let mut faults = Vec::new();
    let (started, plan) = launch(sandbox, Purpose::Trial, StdioSetup::default(), &mut faults)?;
    let last = Report::receive(&started.guardian.control).doing("try the sandbox")?.0;
    drop(started);
    // With no program, the last step is the only one that should fail.
    if let Report::Failed(fault @ Fault { step: Step::Landlock, .. }) = last {
        return Err(Error::new(fault.to_string()));
    }
    Ok(Probe { mode: plan.mode, guarantees: plan.guarantees, faults })
}

fn launch(
    sandbox: &Sandbox,
    purpose: Purpose,
    stdio_setup: StdioSetup,
    faults: &mut Vec<Fault>,
) -> Result<(Started, Plan)> {
    channel::check_orders_can_be_given().doing("start the sandbox")?;
    let terminal = if let Purpose::Shell(terminal) = purpose { terminal } else { None };
    let mut mode = sandbox.best_mode();
    loop {
        let makes_sockets =
            !mode.kernel_covers_connections() && !broker::can_borrow_sockets(mode, sandbox.owner);
        let fault = if makes_sockets && mode.is_full() && mode.is_brokered {
            // The broker's own sockets would be in the wrong network.
            Fault { step: Step::Namespaces, errno: Errno::EPERM }
        } else {
            let plan = sandbox.plan(mode, makes_sockets)?;
            let program = match purpose {
                Purpose::Command(approved) => Some(Program::command(approved, sandbox, &plan)),
                Purpose::Shell(_) => Some(Program::shell(sandbox, &plan)),
                Purpose::Trial => None,
            };
            let program = program.transpose().doing("start bash")?;
            match attempt(sandbox, &plan, program.as_ref(), stdio_setup, terminal, makes_sockets)
                .doing("start the sandbox")?
            {
                Ok(started) => return Ok((Started { _program: program, ..started }, plan)),
                Err(fault) => fault,
            }
        };
        faults.push(fault);
        let advice =
            if fault.step == Step::Namespaces { "; use `--tier auto` to fall back to `basic`" } else { "" };
        mode = sandbox.weaker_mode(mode, fault).ok_or_else(|| Error::new(format!("{fault}{advice}")))?;
    }
}

/// Tries to start the process under one plan. The inner error is a failed step of confinement, which a weaker
/// mode may avoid. The outer one is wardsh's own failure.
fn attempt(
    sandbox: &Sandbox,
    plan: &Plan,
    program: Option<&Program>,
    stdio_setup: StdioSetup,
    terminal: Option<&Rc<Pty>>,
    makes_sockets: bool,
) -> io::Result<std::result::Result<Started, Fault>> {
    let (settings, egress) = (&sandbox.profile.settings, Egress::new(sandbox.profile, sandbox.overrides));
    let (control, far_end) =
        socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
    let is_shell = program.is_some_and(|program| program.is_shell);
    let (shell_socket, input): (_, Option<OwnedFd>) = match is_shell {
        true => UnixStream::pair().map(|(ours, theirs)| (Some(ours), Some(theirs.into())))?,
        false => {
            (None, (!stdio_setup.shares_stdin).then(|| File::open("/dev/null")).transpose()?.map(Into::into))
        }
    };
    let (stdout, stderr) = match terminal {
        Some(pty) => ((pty.master.try_clone()?.into(), pty.slave.try_clone()?.into()), None),
        None => {
            (pipe(sandbox.owner)?, (!stdio_setup.merges_output).then(|| pipe(sandbox.owner)).transpose()?)
        }
    };
    let mut kept: Vec<RawFd> =
        plan.descriptors().chain(program.into_iter().flat_map(Program::descriptors)).collect();
    kept.push(far_end.as_raw_fd());
    kept.sort_unstable();
    let services = egress.loopback_grants().into_iter().filter(|address| *address != PROXY_ADDRESS);
    let addresses: Vec<SocketAddr> = [PROXY_ADDRESS].into_iter().chain(services).collect();
    let is_unbounded_root = sandbox.runs_as_root() && settings.limits.cgroup.is_none();

    let forked = fork(&Guardian {
        plan,
        program,
        control: far_end.as_fd(),
        standard: [
            input.as_ref().map_or(0, OwnedFd::as_raw_fd),
            if stdio_setup.shares_stdout { 1 } else { stdout.1.as_raw_fd() },
            stderr.as_ref().unwrap_or(&stdout).1.as_raw_fd(),
        ],
        has_terminal: terminal.is_some(),
        kept: &kept,
        addresses: &addresses,
        timeout: program.and_then(|program| program.timeout),
        grace: settings.grace(),
        most_processes: Some(settings.limits.processes).filter(|most| *most > 0 && is_unbounded_root),
    });
    drop(far_end);
    let no_namespaces = |errno| Ok(Err(Fault { step: Step::Namespaces, errno }));
    let guardian = match forked {
        Ok(id) => Child { id, control, is_reaped: false },
        // Running out of processes or memory says nothing about namespaces.
        Err(errno) if plan.mode.is_full() && ![Errno::EAGAIN, Errno::ENOMEM].contains(&errno) => {
            return no_namespaces(errno);
        }
        Err(errno) => return Err(errno.into()),
    };
    if plan.mode.is_full() {
        if let Err(error) = map_users(guardian.id, sandbox.owner) {
            return no_namespaces(Errno::try_from(error).unwrap_or(Errno::EPERM));
        }
        channel::order(guardian.control.as_raw_fd(), PROCEED);
    }

    if plan.mode.is_brokered && !broker::can_read_memory(guardian.id, sandbox.owner) {
        return Ok(Err(Fault { step: Step::Seccomp, errno: Errno::EPERM }));
    }
    sandbox.grant(plan)?;
    // The broker holds every call that changes anything, so bash may start without waiting for us.
    let has_order = plan.mode.is_brokered || program.is_none();
    if has_order {
        channel::order(guardian.control.as_raw_fd(), PROCEED);
    }

    let (mut root, mut listeners) = (None, Vec::new());
    let notifications = loop {
        match Report::receive(&guardian.control)? {
            (Report::Root, descriptor) => root = descriptor,
            (Report::Listening, descriptor) => listeners.extend(descriptor.map(TcpListener::from)),
            (Report::Ready, descriptor) => break descriptor,
            (Report::Failed(fault), _) => return Ok(Err(fault)),
            (Report::Ended(_), _) => return Err(io::Error::other("the process was killed during set-up")),
        }
    };
    let context = broker::SandboxContext::new(plan, guardian.id.as_raw(), sandbox.owner, root);

    let broker =
        notifications.map(|listener| Broker::new(listener, context, Arc::clone(&egress), makes_sockets));
    let pipes = [Some(stdout.0), stderr.map(|pipe| pipe.0)];
    Ok(Ok(Started {
        guardian,
        has_order,
        stdio_setup,
        pipes,
        listeners,
        broker,
        egress,
        asking: None,
        shell_socket,
        terminal: terminal.cloned(),
        pause: None,
        forwarding: None,
        buffer: Vec::new(),
        _program: None,
    }))
}

/// Makes a pipe that the command's user owns, which it must to open it again as `/dev/stdout`.
fn pipe(owner: Option<Owner>) -> io::Result<(PipeReader, io::PipeWriter)> {
    let pipe = io::pipe()?;
    owner.map_or(Ok(()), |owner| std::os::unix::fs::fchown(&pipe.1, Some(owner.uid), Some(owner.gid)))?;
    Ok(pipe)
}

fn fork(guardian: &Guardian) -> nix::Result<Pid> {
    let mut stack = Box::new_uninit_slice(STACK_BYTES);
    let namespaces = if guardian.plan.mode.is_full() { CLONE_FLAGS } else { 0 };
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: with no stack and no CLONE_VM this is a fork. The child runs no signal handler, makes
    // only system calls on memory that was prepared before, and never returns.
    let id = Errno::result(unsafe { libc::syscall(libc::SYS_clone, namespaces | libc::SIGCHLD, 0, 0, 0, 0) });
    if id == Ok(0) {
        guardian.run(&mut stack);
    }
    mask.thread_set_mask()?;
    id.map(|id| Pid::from_raw(id as i32))
}

/// Writes the id maps of the guardian's user namespace. Each id maps to itself, so that files and `id` look
/// as they do outside.
fn map_users(guardian: Pid, owner: Option<Owner>) -> io::Result<()> {
    let write = |name: &str, text: &str| std::fs::write(format!("/proc/{guardian}/{name}"), text);
    let map = |ours: u32, theirs: Option<u32>| -> String {
        [Some(ours), theirs.filter(|id| *id != ours)]
            .iter()
            .flatten()
            .map(|id| format!("{id} {id} 1\n"))
            .collect()
    };
    if owner.is_none() {
        write("setgroups", "deny")?;
    }
    write("uid_map", &map(geteuid().as_raw(), owner.map(|owner| owner.uid)))?;
    write("gid_map", &map(getegid().as_raw(), owner.map(|owner| owner.gid)))
}

impl Child {
    /// Ends the process tree, and waits for the guardian. It kills what is left when its channel closes.
    pub(super) fn end(&mut self) {
        let _ = shutdown(self.control.as_raw_fd(), Shutdown::Both);
        while !self.is_reaped && nix::sys::wait::waitpid(self.id, None) == Err(Errno::EINTR) {}
        self.is_reaped = true;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}
