//! The tools as the model sees them. Names, arguments and result fields are only ever added.

use std::time::Duration;

use rmcp::model::{CallToolRequestParams, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::shells::MAX_SHELLS;
use crate::error::{Error, Result};

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum ToolCall {
    RunShell { command: String, timeout_seconds: Option<Seconds>, shell: Option<String> },
    CheckCommand { command: String },
    OpenShell {},
    CloseShell { shell: String },
    Undo { undo_id: String },
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub(super) Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> std::result::Result<Self, Self::Error> {
        let time = (seconds > 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        time.map(Self).ok_or("`timeout_seconds` must be above 0")
    }
}

impl ToolCall {
    pub(super) fn parse(
        CallToolRequestParams { name, arguments, .. }: &CallToolRequestParams,
    ) -> Result<Self> {
        let call = json!({"name": name, "arguments": arguments.clone().unwrap_or_default()});
        serde_json::from_value(call).map_err(|why| {
            Error::new(format!("nothing ran: the arguments do not fit {name}'s schema: {why}"))
        })
    }
}

/// The tools' declarations, for `tools/list`.
pub(super) fn offered(allows_undo: bool) -> serde_json::Result<Vec<Tool>> {
    let tools = [run_shell(), check_command(), open_shell(), close_shell()];
    tools.into_iter().chain(allows_undo.then(undo)).map(serde_json::from_value).collect()
}

fn run_shell() -> Value {
    json!({
        "name": "run_shell",
        "title": "Run a shell command",
        "description": "Runs a bash command in a sandbox and returns its exit_code, stdout and stderr. \
            It starts in the workspace with an empty stdin, so use non-interactive flags. Unless you pass \
            `shell`, each call gets a fresh bash. A server that you start with `&` stays up for later calls.\n\
            A destructive or exfiltrating command is refused or put to the user: `findings` says why, \
            and each `hint` gives a safer way. `denials` lists files and hosts that the sandbox kept from \
            the command. Do not work around either; follow the hint or tell the user. Secrets in the \
            output appear as [REDACTED:kind]: never write such a marker into a file.",
        "inputSchema": arguments(&["command"], json!({
            "command": text("Bash source. It may have several lines."),
            "timeout_seconds": {
                "type": "number",
                "exclusiveMinimum": 0,
                "description": "End the command after this long. It can only shorten the operator's limit.",
            },
            "shell": text("A handle from open_shell, to run in that persistent shell."),
        })),
        "outputSchema": outcome(),
        "annotations": {"readOnlyHint": false, "destructiveHint": true, "openWorldHint": true},
    })
}

fn check_command() -> Value {
    json!({
        "name": "check_command",
        "title": "Check a shell command",
        "description": "Says how a bash command would be judged in a fresh shell, and runs nothing: \
            `allow`, `review` (needs the user's approval) or `block`. It reads only the text, so \
            run_shell, which also judges each program as it starts, may decide otherwise. You need not \
            call it before run_shell: use it to plan, or to vet a command that will be run elsewhere.",
        "inputSchema": arguments(&["command"], json!({"command": text("Bash source.")})),
        "outputSchema": result(&["decision", "findings"], json!({"decision": decision(), "findings": findings()})),
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    })
}

fn open_shell() -> Value {
    json!({
        "name": "open_shell",
        "title": "Open a persistent shell",
        "description": format!(
            "Opens a persistent shell and returns its handle, for run_shell's `shell`. There the directory, \
             variables, functions and background jobs last from one command to the next. What a \
             background job prints comes with the next command's result. A shell runs one command at a time, and at most {MAX_SHELLS} can be open."
        ),
        "inputSchema": arguments(&[], json!({})),
        "outputSchema": result(&["shell"], json!({"shell": text("The handle.")})),
        "annotations": {"readOnlyHint": false, "destructiveHint": false, "openWorldHint": false},
    })
}

fn close_shell() -> Value {
    json!({
        "name": "close_shell",
        "title": "Close a persistent shell",
        "description": "Ends a persistent shell with everything that runs in it, and returns the last \
            output of its background jobs. To start afresh, close a shell and open another.",
        "inputSchema": arguments(&["shell"], json!({"shell": text("A handle from open_shell.")})),
        "outputSchema": outcome(),
        "annotations": {"readOnlyHint": false, "destructiveHint": true, "openWorldHint": false},
    })
}

fn undo() -> Value {
    json!({
        "name": "undo",
        "title": "Undo a command's file changes",
        "description": "Puts the workspace files that one of your commands changed back as they were, with \
            git's HEAD, branches, index and stash. It changes nothing if one of them was edited since, so undo \
            later commands first. What a result named in `not_kept`, and anything outside the workspace, is not \
            restored.",
        "inputSchema": arguments(&["undo_id"], json!({"undo_id": text("The `undo_id` of an earlier result.")})),
        "outputSchema": result(&["restored", "undo_id", "complete"], json!({
            "restored": {"type": "array", "items": {"type": "string"}},
            "undo_id": {"type": ["string", "null"], "description": "Takes this undo back."},
            "complete": {"type": "boolean", "description": "False if some changes had not been recorded."},
        })),
        "annotations": {"readOnlyHint": false, "destructiveHint": true, "openWorldHint": false},
    })
}

/// The schema of a command's result: those fields of `run --json` that a model acts on.
fn outcome() -> Value {
    let flag = |description: &str| json!({"type": "boolean", "description": description});
    let properties = json!({
        "decision": decision(),
        "findings": findings(),
        "approval": {"type": ["object", "null"], "description": "For a review: its `answer` and `message`."},
        "exit_code": {"type": ["integer", "null"], "description": "Null if it did not run, or was killed."},
        "signal": {"type": ["integer", "null"]},
        "timed_out": flag("Time ran out. The output so far is kept."),
        "stdout": {"type": "string"},
        "stderr": {"type": "string"},
        "truncated": flag("The middle of the output was left out."),
        "redactions": list("Secrets that were removed from the output.", &["kind"]),
        "denials": list("What the sandbox stopped or put back.", &["kind", "target", "hint"]),
        "changes": list("Workspace files that the command changed.", &["path", "kind"]),
        "undo_id": {"type": ["string", "null"]},
        "not_kept": list("What the command destroyed for good.", &["path", "reason"]),
        "warnings": {"type": "array", "items": {"type": "string"}, "description": "Things to tell the user."},
        "ended_background_jobs": flag("Processes outlived the command, and were ended."),
        "shell_ended": flag("The persistent shell's state is lost. Its next command starts afresh."),
    });
    result(&["decision", "findings", "exit_code", "timed_out", "stdout", "stderr"], properties)
}

fn decision() -> Value {
    json!({"type": "string", "enum": ["allow", "review", "block"]})
}

fn findings() -> Value {
    list("What the rules found, and a safer way.", &["rule", "decision", "message", "hint"])
}

fn list(description: &str, fields: &[&str]) -> Value {
    let properties = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    json!({"type": "array", "description": description, "items": result(fields, properties)})
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn arguments(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn result(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": true})
}
