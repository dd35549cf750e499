//! Holds docs/security.md to the product, in each tier. There is one file for each section of the page.
//!
//! The modules beside this one test the rest of the page: `denials`, `egress`, `gate`, `git`, `lifetime`
//! and `protected`.

mod broker;
mod network;
mod not_promised;
mod paths;
mod root;
mod tiers;
mod unsupported;

use std::collections::BTreeMap;
use std::process::Command;

use crate::machine::*;
use crate::support::{json, stderr};

/// For each attempt, `WORKED` or the name of its error, such as `EPERM`.
type Outcomes = BTreeMap<String, String>;
const WORKED: &str = "worked";

impl Machine {
    fn with_abi(self, abi: u32) -> Self {
        Self { landlock_abi: Some(abi), ..self }
    }

    fn without_broker(self) -> Self {
        Self { outer: Outer::Listener, ..self }
    }

    /// The Landlock version that wardsh finds on this machine.
    fn abi(self) -> u32 {
        kernels_landlock_abi().min(self.landlock_abi.unwrap_or(u32::MAX))
    }
}

impl Bench {
    /// Puts `scripts/attempts.py` in the workspace, and returns the command that makes these attempts.
    fn attempting(&self, names: &[&str]) -> String {
        self.write("attempts.py", include_str!("scripts/attempts.py"));
        format!("python3 attempts.py {}", names.join(" "))
    }

    fn confined_outcomes(&self, options: &[&str], names: &[&str]) -> Outcomes {
        let output = self.command(options, &self.attempting(names)).output().unwrap();
        serde_json::from_value(json(&output)).unwrap()
    }

    fn unconfined_outcomes(&self, names: &[&str]) -> Outcomes {
        serde_json::from_str(&self.bash(&self.attempting(names))).unwrap()
    }

    /// Asserts that wardsh refuses to start any command, and returns its message.
    #[track_caller]
    fn refusal(&self, options: &[&str]) -> String {
        let output = self.command(options, "touch ran").output().unwrap();
        assert_eq!(output.status.code(), Some(125), "on {:?}: {}", self.machine, stderr(&output));
        assert!(!self.workspace.join("ran").exists());
        stderr(&output)
    }
}

/// The names of the attempts that worked, in alphabetical order.
fn worked(outcomes: &Outcomes) -> Vec<&str> {
    outcomes.iter().filter(|(_, outcome)| *outcome == WORKED).map(|(name, _)| name.as_str()).collect()
}

/// A command's program and arguments, for another program to start.
fn words(command: &Command) -> impl Iterator<Item = &std::ffi::OsStr> {
    [command.get_program()].into_iter().chain(command.get_args())
}
