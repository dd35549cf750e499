//! A worker's command line: the operator's flags, and nothing that the model chose but less time.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use tokio::process::Command;

use crate::error::{Doing, Error, Result};
use crate::frontends::options::Options;
use crate::frontends::{check, run, shell, undo};
use crate::profile::oversight::Prompting;

/// The flags of `Switches`, which only the server knows.
const SERVER_FLAGS: [&str; 2] = ["--allow-undo", "--no-elicitation"];

#[derive(clap::Subcommand)]
pub(super) enum Role {
    /// Another subcommand, which is ended if the server dies.
    #[command(hide = true)]
    Worker {
        server: u32,
        #[command(subcommand)]
        work: Work,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum Work {
    Run(run::Arguments),
    Check(check::Arguments),
    Shell(shell::Arguments),
    Undo(undo::Arguments),
}

impl Role {
    pub(super) fn play(self) -> Result<u8> {
        let Self::Worker { server, work } = self;
        prctl::set_pdeathsig(Signal::SIGTERM).doing("follow the server")?;
        if std::os::unix::process::parent_id() != server {
            return Err(Error::new("the server has ended"));
        }
        match work {
            Work::Run(arguments) => run::main(arguments),
            Work::Check(arguments) => check::main(arguments),
            Work::Shell(arguments) => shell::main(arguments),
            Work::Undo(arguments) => undo::main(arguments),
        }
    }
}

pub(super) struct Launcher {
    options: Options,
    flags: Vec<OsString>,
    pub(super) workspace: PathBuf,
}

/// What the profile says at this moment, since each worker reads it anew.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    timeout: Option<Duration>,
    pub(super) has_own_approver: bool,
}

impl Terms {
    pub(super) fn shortened_to(self, asked: Option<Duration>) -> Self {
        Self { timeout: self.timeout.into_iter().chain(asked).min(), ..self }
    }

    pub(super) fn timeout_ms(self) -> Option<u32> {
        self.timeout.map(|timeout| timeout.as_millis().clamp(1, u32::MAX.into()) as u32)
    }
}

impl Launcher {
    pub(super) fn new(options: Options) -> Result<Self> {
        let workspace = options.ward()?.site.workspace;
        Ok(Self { options, flags: passed_on(std::env::args_os().skip(2)), workspace })
    }

    pub(super) fn terms(&self) -> Result<Terms> {
        let ward = self.options.ward()?;
        // A command may have put a link in the way.
        if ward.site.workspace != self.workspace {
            return Err(Error::new("the workspace has moved since the server started; restart the server"));
        }
        let settings = &ward.profile.settings;
        Ok(Terms {
            timeout: settings.timeout.0,
            has_own_approver: settings.approval.program.is_some()
                || matches!(settings.approval.terminal, Prompting::Always),
        })
    }

    pub(super) fn command(&self, work: &[&str], terms: Terms) -> Command {
        let timeout = terms.timeout_ms().map_or("none".into(), |milliseconds| format!("{milliseconds}ms"));
        // Not by its path, where a command may have put another program.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("wardsh").args(["mcp", "worker", &std::process::id().to_string()]).args(work);
        command.args(["--json", "--timeout", &timeout]).args(&self.flags);
        command
    }
}

/// The operator's flags, less the timeout, which `Terms` carries.
fn passed_on(mut words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        match word.to_str() {
            Some("--timeout") => drop(words.next()),
            Some("--") => {}
            Some(flag) if flag.starts_with("--timeout=") || SERVER_FLAGS.contains(&flag) => {}
            _ => flags.push(word),
        }
    }
    flags
}
