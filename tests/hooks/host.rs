//! What a host does: sends an event, reads the reply, and runs the rewrite.

use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::project::Project;
use crate::support::{self, stderr, with_input};

pub const AGENTS: [&str; 4] = ["claude", "codex", "gemini", "copilot"];

#[derive(Debug)]
pub struct Reply {
    pub decision: Option<String>,
    pub reason: String,
    pub input: Value,
}

impl Reply {
    /// Looks only where that agent looks.
    pub fn read(agent: &str, output: &Output) -> Self {
        assert!(output.status.success(), "{}", stderr(output));
        let reply = support::json(output);
        let specific = &reply["hookSpecificOutput"];
        let [decision, reason, input] = match agent {
            "gemini" => [&reply["decision"], &reply["reason"], &specific["tool_input"]],
            "copilot" => {
                ["permissionDecision", "permissionDecisionReason", "modifiedArgs"].map(|key| &reply[key])
            }
            _ => ["permissionDecision", "permissionDecisionReason", "updatedInput"].map(|key| &specific[key]),
        };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Self { decision: text(decision), reason: text(reason).unwrap_or_default(), input: input.clone() }
    }

    pub fn denies(&self, why: &str) -> bool {
        self.decision.as_deref() == Some("deny") && self.reason.contains(why) && self.input.is_null()
    }

    pub fn command(&self) -> &str {
        self.input["command"].as_str().unwrap_or_else(|| panic!("no rewrite in {self:?}"))
    }
}

impl Project {
    pub fn event(&self, agent: &str, command: &str) -> Value {
        let input = json!({"command": command, "description": "kept"});
        let tool = if agent == "gemini" { "run_shell_command" } else { "Bash" };
        match agent {
            "copilot" => json!({"cwd": self.workspace, "toolName": "bash", "toolArgs": input}),
            _ => {
                json!({"cwd": self.workspace, "tool_name": tool, "tool_input": input, "permission_mode": "default"})
            }
        }
    }

    pub fn hook(&self, agent: &str, options: &[&str]) -> Command {
        let mut hook = self.wardsh(&["hook", agent]);
        hook.args(options).env(format!("{}_PROJECT_DIR", agent.to_uppercase()), &self.workspace);
        hook
    }

    pub fn send(&self, agent: &str, options: &[&str], event: &Value) -> Reply {
        Reply::read(agent, &with_input(&mut self.hook(agent, options), event.to_string()))
    }

    pub fn reply(&self, agent: &str, options: &[&str], command: &str) -> Reply {
        self.send(agent, options, &self.event(agent, command))
    }

    pub fn bash(&self, line: &str) -> Output {
        self.program("bash").args(["-c", line]).output().unwrap()
    }
}
