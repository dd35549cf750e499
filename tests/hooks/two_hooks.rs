//! An administrator's hook and a user's, where the agent hands the first one's rewrite to the second.

use serde_json::{Value, json};

use crate::project::{DISCARD, DISCARD_RULE, Project};
use crate::support::stdout;

fn call(project: &Project, agent: &str, id: &str, command: &str) -> Value {
    let mut event = project.event(agent, command);
    event["tool_use_id"] = json!(id);
    event
}

#[test]
fn the_command_runs_under_the_first_hooks_options() {
    let project = Project::new();
    let command = "cd .; echo \"it's\" -- --ticket; touch made; grep -c 'NoNewPrivs:.1' /proc/self/status";
    for (agent, tier) in [("claude", "auto"), ("claude", "basic"), ("copilot", "auto"), ("gemini", "auto")] {
        let strict = project.profile("replace = ['files.write']\n[rules.decisions]\nwrite-outside = 'allow'");
        let options = ["--profile", strict.as_str(), "--tier", tier];
        let first = project.send(agent, &options, &call(&project, agent, "1", command));
        let second = project.send(agent, &[], &call(&project, agent, "1", first.command()));
        assert_eq!(second.command(), first.command());
        assert_eq!(stdout(&project.bash(second.command())), "it's -- --ticket\n1\n");
        assert!(!project.workspace.join("made").exists());
    }
    project.bash(project.reply("claude", &[], command).command());
    assert!(project.workspace.join("made").exists());
}

#[test]
fn copilot_may_hand_its_rewrite_to_claude_codes_hook_in_the_same_call() {
    let project = Project::new();
    let mut event = project.event("copilot", "true");
    (event["sessionId"], event["timestamp"]) = (json!("s"), json!(1500));
    let first = project.send("copilot", &[], &event);
    let mut event = project.event("claude", first.command());
    for (time, is_same_call) in [("1970-01-01T00:00:01.500Z", true), ("1970-01-01T00:00:02Z", false)] {
        (event["session_id"], event["timestamp"]) = (json!("s"), json!(time));
        assert_eq!(project.send("claude", &[], &event).command() == first.command(), is_same_call);
    }
}

#[test]
fn the_second_hook_judges_the_command_too() {
    let project = Project::new();
    let lenient = project.profile(&format!("[rules.decisions]\n{DISCARD_RULE} = 'allow'"));
    let first = project.reply("copilot", &["--profile", &lenient], DISCARD);
    for options in [&[][..], &["--check-only"]] {
        assert!(project.reply("copilot", options, first.command()).denies(DISCARD_RULE));
    }
}

#[test]
fn a_rewrite_that_the_model_wrote_or_replayed_is_wrapped_again() {
    let project = Project::new();
    let earlier = project.send("claude", &[], &call(&project, "claude", "1", "touch made"));
    let line = earlier.command();
    for (id, forged) in [
        ("2", line.to_owned()),
        ("1", line.replace("--from-hook", "--from-hook --allow-host example.com")),
        ("1", format!("{line}; touch made")),
    ] {
        let reply = project.send("claude", &[], &call(&project, "claude", id, &forged));
        assert_eq!(shell_words::split(reply.command()).unwrap().last(), Some(&forged));
    }
}

#[test]
fn the_second_hook_never_skips_the_first_ones_question() {
    let project = Project::new();
    let lenient = project.profile(&format!("[rules.decisions]\n{DISCARD_RULE} = 'allow'"));
    let first = project.reply("claude", &[], DISCARD);
    let second = project.reply("claude", &["--skip-prompts", "--profile", &lenient], first.command());
    assert_eq!(second.decision.as_deref(), Some("ask"));
    assert!(project.bash(second.command()).status.success() && !project.edit_survives());
}
