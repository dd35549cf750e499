//! What programs read: exit codes, and the fields of JSON with their types.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::facts::Survey;

/// Reviewed, and with no repository there it does nothing.
const DISCARD: &str = "git --git-dir=none reset --hard";

pub fn survey(survey: &mut Survey) {
    survey.scratch.write(".env", "API_KEY=9fK2mQ7xW4pL8vB3\n");
    survey.scratch.write("blocking.toml", "version = 1\noutput.secrets = 'block'");
    checks(survey);
    runs(survey);
    approval(survey);
    hooks(survey);
    for (subject, line) in [
        ("log", "log --json"),
        ("undo --list", "undo --list --json"),
        ("undo --diff", "undo --diff --json"),
        ("undo", "undo --json"),
        ("doctor", "doctor --tier basic --json"),
        ("rules", "rules git-clean --json"),
    ] {
        survey.answer(subject, line, "");
    }
    // These depend on the machine.
    survey.facts.retain(|fact| !fact.starts_with("doctor: .notes[]") && !fact.starts_with("log: .user "));
    survey.answer("redact", "redact --json", "9fK2mQ7xW4pL8vB3");
    survey.answer("redact, blocked", "redact --json --profile blocking.toml", "9fK2mQ7xW4pL8vB3");
}

fn checks(survey: &mut Survey) {
    survey.answer("check, allowed", "check --json -- true", "");
    survey.answer("check, reviewed", &format!("check --json -- {DISCARD}"), "");
    survey.answer("check, blocked", "check --json -- 'rm -rf ~'", "");
    survey.answer("check, failed", "check --json --profile missing -- true", "");
    survey.answer("check --batch", "check --batch", r#"{"command": "true", "tool": "t", "prompt": "p"}"#);
    survey.answer("check --batch, bad line", "check --batch", "{");
    // At any time, one of these two is closed.
    survey
        .scratch
        .write("hours.toml", "version = 1\ncalls.time_windows = { a = '00:00-00:01', b = '12:00-12:01' }");
    let calls = ["a", "b"].map(|tool| format!("{}\n", json!({"command": "true", "tool": tool})));
    survey.answer("check, out of hours", "check --batch --profile hours.toml", &calls.concat());
    survey.answer("command test", &format!("command test --json '{DISCARD}'"), "");
    survey.answer("command test, failed", "command test --json ''", "");
}

fn runs(survey: &mut Survey) {
    // Analysis does not look into this, so that the sandbox is what stops it.
    survey.scratch.write("../.local/bin/stray", "touch ~/outside");
    let mut run =
        |subject: &str, rest: &str| survey.answer(subject, &format!("run --json --tier basic {rest}"), "");
    run("run, refused", &format!("-- {DISCARD}"));
    run("run, failed", "--profile missing -- true");
    run("run, timed out", "--timeout 100ms -- sleep 600");
    run("run, output blocked", "--profile blocking.toml -- '. ./.env; echo $API_KEY'");
    run("run, signalled", "-- 'kill -TERM $$'");
    run("run", "-- '. ./.env; echo $API_KEY | tee made; bash ~/.local/bin/stray; exit 3'");
    survey.answer("-c", "--tier basic -c 'exit $1' name 4", "");
    for (subject, request) in [
        ("shell", json!({"command": "exit 3", "timeout_ms": 600_000, "tool": "t", "prompt": "p"})),
        ("shell, restart", json!({"restart": true})),
        ("shell, bad line", json!({"cmd": "true"})),
    ] {
        survey.answer(subject, "shell --tier basic", &format!("{request}\n"));
    }
}

fn approval(survey: &mut Survey) {
    let approver = survey.scratch.write("../approver", "#!/bin/sh\ncat > ~/question; echo approve");
    std::fs::set_permissions(approver, PermissionsExt::from_mode(0o755)).unwrap();
    survey
        .scratch
        .write("asking.toml", "version = 1\napproval.program = '~/approver'\ncalls.review_tools.t = 'x'");
    survey.answer("run, approved", "run --json --tier basic --profile asking.toml --tool t -- true", "");
    survey.fields("approver: ", &survey.scratch.read("../question").parse().unwrap());
}

fn hooks(survey: &mut Survey) {
    let workspace = survey.scratch.workspace.clone();
    for agent in ["claude", "codex", "gemini", "copilot"] {
        let line = format!("hook {agent} --skip-prompts --workspace {workspace:?}");
        for (case, command) in [("allowed", "true"), ("reviewed", DISCARD), ("blocked", "rm -rf ~")] {
            let tool = if agent == "gemini" { "run_shell_command" } else { "Bash" };
            let input = json!({"command": command});
            let event = match agent {
                "copilot" => json!({"toolName": "bash", "toolArgs": input}),
                _ => json!({"tool_name": tool, "tool_input": input, "permission_mode": "default"}),
            };
            survey.answer(&format!("hook {agent}, {case}"), &line, &event.to_string());
        }
        survey.answer(&format!("hook {agent}, failed"), &line, "{");
    }
}
