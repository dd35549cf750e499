//! `wardsh hook install` and `uninstall`.

use std::os::unix::fs::PermissionsExt;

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
