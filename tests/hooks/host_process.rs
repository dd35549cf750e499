//! What the hook learns from the agent's own process, which a shell script stands in for.

use std::process::Command;

use crate::host::Reply;
use crate::project::{DISCARD, DISCARD_RULE, Project};
use crate::support::{WARDSH, stdout};

/// A script named `agent`, which puts `command` to the hook.
fn host(project: &Project, agent: &str, options: &str, command: &str) -> Command {
    project.write("../event", project.event(agent, command).to_string());
    let script =
        format!("CLAUDE_PID=$$ sh -c '{WARDSH:?} hook {agent} {options} < ~/event > ~/reply'; exit $?");
    let mut host = project.program("sh");
    host.arg(project.write(project.root().join(agent), script));
    host.env(format!("{}_PROJECT_DIR", agent.to_uppercase()), &project.workspace);
    host
}

fn reply(project: &Project, agent: &str, host: &mut Command) -> Reply {
    let mut output = host.output().unwrap();
    output.stdout = project.read("../reply").into();
    Reply::read(agent, &output)
}

#[test]
fn gemini_and_copilot_ask_only_a_user_at_a_terminal() {
    for agent in ["gemini", "copilot"] {
        let (project, terminal) = (Project::new(), nix::pty::openpty(None, None).unwrap());
        let side = || terminal.slave.try_clone().unwrap();
        let start = || host(&project, agent, "", DISCARD);
        let attended = |host: &mut Command| reply(&project, agent, host.stdin(side()).stdout(side()));
        assert!(reply(&project, agent, start().stdout(side())).denies(DISCARD_RULE));
        assert!(attended(start().args(["-p", "Go."])).denies(DISCARD_RULE));
        assert!(attended(start().env("CI", "true")).denies(DISCARD_RULE));
        let asked = attended(&mut start());
        assert!(asked.decision.as_deref() == Some("ask") && asked.reason.contains(DISCARD_RULE), "{asked:?}");
        assert!(project.bash(asked.command()).status.success() && !project.edit_survives());
    }
}

fn run_in_claude(project: &Project, arguments: &[&str], options: &str, command: &str) -> String {
    let reply = reply(project, "claude", host(project, "claude", options, command).args(arguments));
    stdout(&project.bash(&format!("{}; pwd", reply.command())))
}

#[test]
fn added_directories_are_open_and_their_settings_are_protected() {
    for tier in ["--tier auto", "--tier basic"] {
        let project = Project::new();
        for name in ["a", "b", "c", "other"] {
            project.write(format!("../{name}/file"), name);
        }
        project.write("../b/.git/config", "");
        project.write("plant", "echo x > ~/b/.mcp.json; echo x > ~/b/.git/config; echo x > ~/b/made");
        let arguments = ["--add-dir", "../a", "../b", "--add-dir=../c", "--model", "../other"];
        let printed = run_in_claude(&project, &arguments, tier, "cat ../{a,b,c,other}/file; cd ../b");
        assert_eq!(printed, format!("abc{}/b\n", project.home.display()));
        let planting =
            reply(&project, "claude", host(&project, "claude", tier, "sh ~/project/plant").args(arguments));
        project.bash(&format!("cd ../b; {}", planting.command()));
        assert_eq!(
            (project.read("../b/made").as_str(), project.read("../b/.git/config").as_str()),
            ("x\n", "")
        );
        assert!(!project.home.join("b/.mcp.json").exists());
        project.bash("sh plant");
        assert!(project.home.join("b/.mcp.json").exists());
    }
}

#[test]
fn an_added_directory_never_widens_what_the_operator_or_the_user_meant() {
    let project = Project::new();
    project.write("../a/file", "readable");
    project.write("script", "cat ~/a/file; echo > ~/a/made");
    std::os::unix::fs::symlink("../a", project.workspace.join("planted")).unwrap();
    let fixed = format!("--workspace {:?}", project.workspace);
    for (directory, options, reads, writes) in [
        ("..", "", false, false),
        ("planted", "", false, false),
        ("../a", fixed.as_str(), false, false),
        ("../a", "--profile read-only", true, false),
        ("../a", "", true, true),
    ] {
        let printed = run_in_claude(&project, &["--add-dir", directory], options, "sh script");
        let seen = (printed.contains("readable"), project.home.join("a/made").exists());
        assert_eq!(seen, (reads, writes), "{directory} {options}");
    }
}
