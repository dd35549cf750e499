//! Approval by the operator's program, which runs outside the sandbox.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::approval::{Answer, Approver, Question};
use crate::profile::Workspace;
use crate::state;

/// Variables that tell an interpreter or the loader where to find code.
const SEARCH_VARIABLES: &[&str] = &[
    "PATH",
    "LD_LIBRARY_PATH",
    "BASH_ENV",
    "ENV",
    "PYTHONPATH",
    "PYTHONHOME",
    "NODE_PATH",
    "PERL5LIB",
    "RUBYLIB",
    "GEM_HOME",
    "GEM_PATH",
    "CLASSPATH",
];

/// The approver that `[approval] program` names.
pub(super) struct Program<'a> {
    pub(super) path: PathBuf,
    pub(super) workspace: &'a Workspace,
}

impl Approver for Program<'_> {
    fn name(&self) -> &'static str {
        "program"
    }

    fn ask(&self, question: &Question, deadline: Option<Instant>) -> Answer {
        self.run(question, deadline)
            .unwrap_or_else(|error| Answer::Failed(format!("{:?}: {error}", self.path)))
    }
}

impl Program<'_> {
    fn run(&self, question: &Question, deadline: Option<Instant>) -> io::Result<Answer> {
        // Files rather than pipes, so that a program which does not read, or leaves a child, blocks nobody.
        let in_memory = || memfd_create(c"approval", MFdFlags::MFD_CLOEXEC).map(File::from);
        let (mut input, output) = (in_memory()?, in_memory()?);
        writeln!(input, "{}", serde_json::to_string(question)?)?;
        input.rewind()?;
        let mut child =
            self.command().stdin(input).stdout(output.try_clone()?).stderr(Stdio::null()).spawn()?;
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if deadline.is_some_and(|deadline| Instant::now() >= deadline) => {
                    return child.kill().and_then(|()| child.wait()).map(|_| Answer::Timeout);
                }
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        let mut said = [0; 64];
        let length = output.read_at(&mut said, 0)?;
        match said[..length].trim_ascii() {
            b"deny" => Ok(Answer::Denied),
            _ if !status.success() => Err(io::Error::other(format!("it ended with {status}"))),
            b"approve" if length < said.len() => Ok(Answer::Approved),
            _ => Err(io::Error::other("it printed neither `approve` nor `deny`")),
        }
    }

    /// Prepares to start the program, without the search paths that commands can write to. Otherwise
    /// `#!/usr/bin/env python3` could find a program or a module that a command planted.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.current_dir("/");
        for name in SEARCH_VARIABLES {
            let Some(value) = std::env::var_os(name) else { continue };
            let safe =
                std::env::split_paths(&value).filter(|entry| !state::is_in_reach(entry, self.workspace));
            match std::env::join_paths(safe) {
                Ok(safe) if !safe.is_empty() => command.env(name, safe),
                _ => command.env_remove(name),
            };
        }
        command
    }
}
