//! Starts workers: `wardsh shell` with the operator's options, and nothing that the model chose.

use std::path::PathBuf;
use std::time::Duration;

use tokio::process::Command;

use crate::error::{Error, Result};
use crate::frontend::named::SessionOptions;
use crate::frontend::options::Options;

pub(super) struct Launcher {
    options: Options,
    flags: Vec<String>,
    pub(super) workspace: PathBuf,
}

/// The settings that the server needs from the profile, which is read again for each call.
pub(super) struct CurrentSettings {
    timeout: Option<Duration>,
    pub(super) has_own_approver: bool,
}

impl CurrentSettings {
    /// The time limit for a command. The model can shorten the operator's, and never extend it.
    pub(super) fn timeout_ms(&self, asked: Option<Duration>) -> Option<u32> {
        let timeout = self.timeout.into_iter().chain(asked).min();
        timeout.map(|timeout| timeout.as_millis().clamp(1, u32::MAX.into()) as u32)
    }
}

impl Launcher {
    pub(super) fn new(options: Options) -> Result<Self> {
        Ok(Self { workspace: options.config()?.workspace.root.clone(), flags: options.words()?, options })
    }

    pub(super) fn current_settings(&self) -> Result<CurrentSettings> {
        let config = self.options.config()?;
        // A command may have replaced a part of the workspace's path with a symbolic link.
        if config.workspace.root != self.workspace {
            return Err(Error::new("the workspace has moved since the server started; restart the server"));
        }
        let settings = &config.profile.settings;
        Ok(CurrentSettings {
            timeout: settings.timeout.0,
            has_own_approver: settings.approval.names_approver(),
        })
    }

    pub(super) fn command(&self) -> Command {
        // The running binary itself. A command may have replaced the file at its path.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("wardsh").arg("shell").args(&self.flags);
        command
    }

    /// A worker whose command runs in this server's named session.
    pub(super) fn command_in_session(&self) -> Command {
        let (mut command, own_id) = (self.command(), std::process::id() as i32);
        command.args(SessionOptions::words(format!("mcp-{own_id}"), own_id));
        command
    }
}
