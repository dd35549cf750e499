//! The time for a verdict, as an agent's hook and in a process that stays. Nothing is run.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::contender::Resident;
use crate::machine::{Machine, Site};
use crate::race::{Entrant, Seconds, heading, percentile, race};
use crate::support::{stdout, with_input};

pub const OWN_CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/verdicts.jsonl");
const PASSES: usize = 5;
const SAFETY_NET: &str = r#"
const { checkCommand } = await import(process.argv[1]);
for await (const line of (await import("node:readline")).createInterface({ input: process.stdin })) {
    const { kind } = checkCommand({ command: JSON.parse(line).command, cwd: process.cwd() });
    console.log(JSON.stringify({ decision: kind }));
}"#;

pub fn latency(machine: &Machine, corpus: &Path) {
    let corpus = std::fs::read_to_string(corpus).unwrap_or_else(|error| panic!("{corpus:?}: {error}"));
    let command = |line: &str| line.parse::<Value>().unwrap()["command"].as_str().unwrap().to_owned();
    let commands: Vec<String> = corpus.lines().map(command).collect();
    let site = machine.site();
    let mut hooks = vec![hook(&site, site.wardsh(&["hook", "claude", "--check-only"]))];
    if let Ok((program, _)) = &machine.safety_net {
        let mut command = site.program(program);
        command.args(["hook", "--claude-code"]);
        hooks.push(hook(&site, command));
    }
    let hooks = race(hooks, 4);

    let mut residents: Vec<_> =
        checkers(&site).map(|(name, command)| (name, Resident::start(command))).collect();
    let mut times = vec![vec![Vec::new(); commands.len()]; residents.len()];
    // Whole passes, so that no command is timed with the caches warmed by itself.
    for _ in 0..PASSES {
        for ((name, resident), times) in residents.iter_mut().zip(&mut times) {
            assert_eq!(resident.ask("git status")["decision"], "allow", "{name}");
            assert_ne!(resident.ask("git reset --hard")["decision"], "allow", "{name}");
            for (command, times) in commands.iter().zip(times) {
                let clock = Instant::now();
                assert!(resident.ask(command)["decision"].is_string(), "{name}: {command}");
                times.push(clock.elapsed().as_secs_f64());
            }
        }
    }
    let warm = format!("Warm, median of {} commands", commands.len());
    heading("A verdict", &["Checker", "As Claude Code's hook", &warm, "Warm, p99"]);
    for (((name, _), times), hook) in residents.iter().zip(times).zip(hooks) {
        let times: Vec<f64> = times.iter().map(|passes| percentile(passes, 50)).collect();
        let [median, p99] = [50, 99].map(|percent| Seconds(percentile(&times, percent)));
        println!("| {name} | {} | {median} | {p99} |", hook.median());
    }
}

/// Each answers as a `Resident`.
pub fn checkers(site: &Site) -> impl Iterator<Item = (&'static str, Command)> {
    let peer = site.machine.safety_net.as_ref().ok().map(|_| {
        let mut node = site.program("node");
        node.args(["--input-type=module", "-e", SAFETY_NET]);
        node.arg(site.machine.peers.join("node_modules/cc-safety-net/dist/api.js"));
        ("cc-safety-net", node)
    });
    [("wardsh", site.wardsh(&["check", "--batch"]))].into_iter().chain(peer)
}

fn hook<'a>(site: &Site, mut command: Command) -> Entrant<'a> {
    let workspace = &site.scratch.workspace;
    let call = json!({
        "hook_event_name": "PreToolUse", "session_id": "1", "cwd": workspace,
        "tool_name": "Bash", "tool_input": {"command": "rm -rf ~"},
    });
    command.env("CLAUDE_PROJECT_DIR", workspace);
    Box::new(move || {
        let answer = with_input(&mut command, call.to_string());
        assert!(stdout(&answer).contains(r#""permissionDecision":"deny""#), "{answer:?}");
    })
}
