//! `wardsh hook install` and `uninstall`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::host::{AGENTS, Reply};
use crate::project::Project;
use crate::support::{Scratch, WARDSH, stderr, stdout, with_input};

const CLAUDE: &str = "../.claude/settings.json";

fn hook(scratch: &Scratch, arguments: &[&str]) -> String {
    let output = scratch.wardsh(&["hook"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}

#[test]
fn the_installed_line_answers_and_refuses_without_wardsh() {
    let places = [
        (CLAUDE, "/hooks/PreToolUse/0/hooks/0/command"),
        ("../.codex/hooks.json", "/hooks/PreToolUse/0/hooks/0/command"),
        ("../.gemini/settings.json", "/hooks/BeforeTool/0/hooks/0/command"),
        ("../.copilot/hooks/wardsh.json", "/hooks/preToolUse/0/bash"),
    ];
    for (agent, (file, pointer)) in AGENTS.into_iter().zip(places) {
        let project = Project::new();
        project.write("it's.toml", "version = 1\n[calls]\ndeny_tools = ['*']");
        let shown = hook(&project, &["install", agent, "--profile", "it's.toml", "--workspace", "."]);
        assert!(shown.contains("+  \"hooks\": {"), "{shown}");
        let settings: Value = project.read(file).parse().unwrap();
        let line = settings.pointer(pointer).unwrap().as_str().unwrap();
        let start = |line: &str| {
            let event = project.event(agent, "ls").to_string();
            with_input(project.program("sh").current_dir("/").args(["-c", line]), event)
        };
        assert!(Reply::read(agent, &start(line)).denies("denied-tool"));
        let gone = start(&line.replace(WARDSH, "/nonexistent/wardsh"));
        assert!(gone.status.code() == Some(2) && stderr(&gone).contains("no verdict"));
        hook(&project, &["uninstall", agent]);
        assert!(!project.workspace.join(file).exists());
    }
}

#[test]
fn installing_is_repeatable_and_undone_to_the_byte() {
    for original in [
        r#"{"z":1,"a":[1.50,"// \" é"]}"#,
        "\u{feff}{\r\n\t\"z\": 1, // why\r\n\t/* } */ \"a\": null // last\r\n}\r\n",
        "// only a comment\n{\n  // and another\n}\n",
        "{\n    \"hooks\": {\n        \"Stop\": []\n    },\n    \"a\": 1\n}\n",
        r#"{"hooks": {"PreToolUse": [{"hooks": [{"command": "other hook claude"}]} /* theirs */ ]}}"#,
        "{\"hooks\": {\"PreToolUse\": [\n  // none yet\n]}}",
    ] {
        let scratch = Scratch::new();
        scratch.write(CLAUDE, original);
        assert!(hook(&scratch, &["install", "claude", "--dry-run"]).contains("hook claude"));
        assert_eq!(scratch.read(CLAUDE), original);
        hook(&scratch, &["install", "claude", "--check-only"]);
        hook(&scratch, &["install", "claude"]);
        let installed = scratch.read(CLAUDE);
        assert!(installed.matches("no verdict").count() == 1 && !installed.contains("--check-only"));
        assert!(!original.contains('\r') || !installed.replace("\r\n", "").contains('\n'));
        assert!(hook(&scratch, &["install", "claude"]).contains("needs no change"));
        assert_eq!(scratch.read(CLAUDE), installed);
        hook(&scratch, &["uninstall", "claude"]);
        assert_eq!(scratch.read(CLAUDE), original);
    }
}

#[test]
fn uninstalling_keeps_a_neighbour_in_the_same_group() {
    let scratch = Scratch::new();
    let group = |handlers: &str| format!(r#"{{"hooks": {{"PreToolUse": [{{"hooks": [{handlers}]}}]}}}}"#);
    scratch.write(CLAUDE, group("// ours\n{\"command\": \"wardsh hook claude\"}, {\"command\": \"lint\"}"));
    hook(&scratch, &["uninstall", "claude"]);
    assert_eq!(scratch.read(CLAUDE), group("// ours\n {\"command\": \"lint\"}"));
}

#[test]
fn a_link_and_a_mode_are_kept() {
    let scratch = Scratch::new();
    let real = scratch.write("dotfiles/settings.json", "{\n  \"key\": \"private\",\n  \"a\": 1\n}\n");
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, scratch.workspace.join("link.json")).unwrap();
    assert!(!hook(&scratch, &["install", "gemini", "--settings", "link.json"]).contains("private"));
    assert!(scratch.workspace.join("link.json").is_symlink() && scratch.read(&real).contains("BeforeTool"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn what_is_not_understood_is_left_alone() {
    let scratch = Scratch::new();
    let files: [&[u8]; 7] =
        [b"{", b"[]", b"{\"hooks\": 1}", b"{\"hooks\": {\"PreToolUse\": {}}}", b"{} /*", b"{\"\\", b"\xff"];
    for original in files {
        let path = scratch.write(CLAUDE, original);
        let output = scratch.wardsh(&["hook", "install", "claude"]).output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains("settings.json"), "{output:?}");
        assert_eq!(std::fs::read(path).unwrap(), original);
    }
    let output = scratch.wardsh(&["hook", "install", "codex", "--profile", "no-such"]).output().unwrap();
    assert!(output.status.code() == Some(2) && !scratch.home.join(".codex").exists());
}

#[test]
fn the_agents_switch_is_set_and_the_users_own_value_is_kept() {
    for (agent, pointer, own) in [
        ("claude", "/disableSkillShellExecution", r#"{"disableSkillShellExecution": VALUE}"#),
        ("gemini", "/advanced/ignoreLocalEnv", r#"{"advanced": {"a": 1, "ignoreLocalEnv": VALUE}}"#),
    ] {
        let scratch = Scratch::new();
        let run = |action: &str| hook(&scratch, &[action, agent, "--settings", "s"]);
        let switch = || scratch.read("s").parse::<Value>().unwrap().pointer(pointer).cloned();
        for (original, is_on) in [
            (r#"{"advanced": {"a": 1}}"#.to_owned(), true),
            (own.replace("VALUE", "true"), true),
            (own.replace("VALUE", "false"), false),
        ] {
            scratch.write("s", &original);
            assert_eq!(run("install").contains("Left open"), !is_on);
            assert!(run("install").contains("needs no change"));
            assert_eq!(switch(), Some(is_on.into()));
            run("uninstall");
            assert_eq!(scratch.read("s"), original);
        }
        scratch.write("s", "{}");
        run("install");
        scratch.write("s", scratch.read("s").replace(": true", ": false"));
        run("uninstall");
        assert_eq!(switch(), Some(false.into()));
    }
}

#[test]
fn a_new_machine_wide_file_is_readable_by_all_and_an_old_one_keeps_its_mode() {
    let scratch = Scratch::new();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let set_mode =
        |path: &Path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    let install = |file: &Path| {
        let line = format!("umask 077; {WARDSH:?} hook install claude --settings {file:?}");
        stdout(&scratch.program("sh").args(["-c", &line]).output().unwrap())
    };
    set_mode(scratch.root(), 0o755);
    let file = scratch.root().join("etc/claude-code/managed-settings.json");
    assert!(!install(&file).contains("UNCONFINED"));
    assert_eq!(file.ancestors().take(3).map(mode).collect::<Vec<_>>(), [0o644, 0o755, 0o755]);
    scratch.write(&file, "{}");
    set_mode(&file, 0o600);
    assert!(install(&file).contains("UNCONFINED") && mode(&file) == 0o600);
    let own = scratch.home.join(".claude/settings.json");
    assert!(!install(&own).contains("Warning") && mode(&own) == 0o600);
}

#[test]
fn a_machine_wide_hook_must_name_a_program_that_all_can_run() {
    let scratch = Scratch::new();
    let program = scratch.home.join("wardsh");
    assert!(scratch.program("cp").arg(WARDSH).arg(&program).status().unwrap().success());
    for (mode, is_accepted) in [(0o700, false), (0o755, true)] {
        for path in [scratch.root(), &scratch.home, &program] {
            std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        }
        let arguments =
            ["hook", "install", "claude", "--dry-run", "--settings", "/etc/no-such-agent/settings.json"];
        let output = scratch.program(&program).args(arguments).output().unwrap();
        assert_eq!(output.status.success(), is_accepted, "{output:?}");
        assert_eq!(stderr(&output).contains("shuts other users out"), !is_accepted);
    }
}
