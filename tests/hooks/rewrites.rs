//! What happens when the host runs a rewritten command.

use std::os::unix::fs::PermissionsExt;

use crate::project::{DISCARD, DISCARD_RULE, Project};
use crate::support::{Scratch, stderr, stdout};

#[test]
fn a_rewrite_prints_what_bash_would() {
    let project = Project::new();
    for command in [
        r#"echo "it's" '$HOME' `echo a` $(echo b) \\ ! {1,2} é"#,
        "cat <<'E'\n'); echo escaped; ('\n\tcd\r\nE",
        "echo cd # a comment ' ) \\",
        "cd . ; echo out; echo err >&2; printf 'end\\n\\n'; exit 7",
        "set -e; cd .; echo $LINENO \"[$BASH_ENV]\"; false; echo not reached",
    ] {
        let (confined, plain) =
            (project.bash(project.reply("claude", &[], command).command()), project.bash(command));
        assert_eq!(confined, plain, "{command}");
    }
}

#[test]
fn options_and_odd_paths_reach_the_run() {
    let project = Project::new();
    let folder = project.write("it's $(a) {b,c}/file", "").with_file_name("");
    let options =
        ["--workspace", folder.to_str().unwrap(), "--timeout", "1s", "--allow-host", "*.example.com"];
    let reply = project.reply("gemini", &options, "echo started; sleep 60");
    let output = project.program("sh").current_dir(&folder).args(["-c", reply.command()]).output().unwrap();
    assert_eq!((stdout(&output).as_str(), output.status.code()), ("started\n", Some(124)), "{output:?}");
    let elsewhere = project.bash(reply.command());
    assert!(stdout(&elsewhere).is_empty() && stderr(&elsewhere).contains("outside the workspace"));
}

#[test]
fn a_cd_lasts_if_it_stays_in_the_workspace() {
    let project = Project::new();
    project.write("a b/file", "");
    for options in [&["--tier", "auto"], &["--tier", "basic"], &["--profile", "read-only"]] {
        for (command, below) in [
            (r#"cd "$(echo a b)"; exit 3"#, "/a b"),
            ("false && cd 'a b'", ""),
            ("(cd 'a b')", ""),
            ("cd /usr", ""),
        ] {
            let output =
                project.bash(&format!("{}; pwd", project.reply("claude", options, command).command()));
            let expected = format!("{}{below}\n", project.workspace.display());
            assert_eq!(
                (stdout(&output), stderr(&output)),
                (expected, String::new()),
                "{options:?} {command}"
            );
        }
    }
}

#[test]
fn a_cd_does_not_weaken_a_read_only_profile() {
    let project = Project::new();
    project.write("file", "");
    project.write("script", "chmod 600 file");
    for (profile, changes) in [("read-only", false), ("agent", true)] {
        let reply = project.reply("claude", &["--profile", profile, "--tier", "basic"], "cd .; bash script");
        assert_eq!(project.bash(reply.command()).status.success(), changes, "{profile}");
    }
}

#[test]
fn tmp_is_shared_and_home_is_closed() {
    let (project, tmp) = (Project::new(), Scratch::under("/tmp"));
    let shared = tmp.write("file", "from a file tool");
    project.write("../private", "closed");
    let output = project.bash(project.reply("codex", &[], &format!("cat {shared:?} ../private")).command());
    assert_eq!((stdout(&output).as_str(), output.status.code()), ("from a file tool", Some(1)));
}

#[test]
fn a_call_counts_once() {
    let project = Project::new();
    let profile = project.profile("[calls]\nrate_limits = { \"*\" = \"2/hour\" }");
    let run =
        || project.bash(project.reply("codex", &["--profile", &profile], "true").command()).status.code();
    assert_eq!([run(), run(), run()], [Some(0), Some(0), Some(126)]);
}

#[test]
fn a_command_that_looks_wrapped_is_wrapped_again() {
    let project = Project::new();
    let wrapped = project.reply("codex", &[], "true").command().to_owned();
    assert!(project.reply("codex", &[], &format!("{wrapped}; {DISCARD}")).denies(DISCARD_RULE));
    let twice = project.reply("codex", &[], &wrapped);
    assert_eq!(shell_words::split(twice.command()).unwrap().last(), Some(&wrapped));
}

#[test]
fn a_ticket_holds_once_and_for_one_command() {
    let project = Project::new();
    project.write("sub/file", "");
    let asked = project.reply("claude", &[], DISCARD);
    let line = asked.command();
    for forged in [
        line.replace("--ticket ", "--ticket 0"),
        line.replace(DISCARD, "git reset --hard HEAD"),
        format!("cd sub; {line}"),
    ] {
        assert_eq!(project.bash(&forged).status.code(), Some(126), "{forged}");
    }
    assert!(project.edit_survives());
    assert!(project.bash(line).status.success() && !project.edit_survives());
    project.write("notes", "edited");
    assert!(stderr(&project.bash(line)).contains("used up") && project.edit_survives());
}

#[test]
fn an_approver_program_answers_for_any_agent() {
    for (answer, survives) in [("deny", true), ("approve", false)] {
        let project = Project::new();
        let program = project.write(project.root().join("approver"), format!("#!/bin/sh\necho {answer}\n"));
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
        let profile = project.profile(&format!("[approval]\nprogram = {program:?}"));
        project.bash(project.reply("codex", &["--profile", &profile], DISCARD).command());
        assert_eq!(project.edit_survives(), survives);
    }
}

#[test]
fn the_terminal_is_never_asked() {
    let project = Project::new();
    let profile = project.profile("[approval]\nterminal = \"always\"");
    let answer = |flags: &[&str]| {
        let mut run = project.wardsh(&["run", "--json", "--profile", &profile, "--from-hook"]);
        crate::support::json(&run.args(flags).output().unwrap())
    };
    assert_eq!(answer(&[DISCARD])["approval"]["answer"], "no-approver");
    assert_eq!(answer(&["true"])["exit_code"], 0);
}

#[test]
fn a_conversations_commands_share_their_jobs() {
    for agent in crate::host::AGENTS {
        let project = Project::new();
        let run = |conversation: &str, command: &str| {
            let mut event = project.event(agent, command);
            event[if agent == "copilot" { "sessionId" } else { "session_id" }] = conversation.into();
            project.bash(project.send(agent, &[], &event).command())
        };
        let started = run("it's one", "cd . && sleep 100 & echo $! > pid");
        assert!(stderr(&started).contains("background jobs go on"), "{}", stderr(&started));
        assert!(!run("another", "kill -0 $(cat pid)").status.success());
        assert!(run("it's one", "kill $(cat pid)").status.success());
    }
}

#[test]
fn a_command_in_the_agents_background_mode_has_no_timeout() {
    let project = Project::new();
    for (is_in_background, status) in [(true, 0), (false, 124)] {
        let mut event = project.event("claude", "sleep 1");
        (event["session_id"], event["tool_input"]["run_in_background"]) =
            ("one".into(), is_in_background.into());
        let reply = project.send("claude", &["--timeout", "200ms"], &event);
        assert_eq!(project.bash(reply.command()).status.code(), Some(status));
    }
}

#[test]
fn a_background_command_keeps_its_timeout_where_there_can_be_no_session() {
    let project = Project::new();
    let profile = project.profile("[sandbox]\nrequire = ['dies-with-wardsh']");
    let mut event = project.event("claude", "sleep 5");
    (event["session_id"], event["tool_input"]["run_in_background"]) = ("one".into(), true.into());
    let reply = project.send("claude", &["--profile", &profile, "--timeout", "200ms"], &event);
    assert_eq!(project.bash(reply.command()).status.code(), Some(124));
}
