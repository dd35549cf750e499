//! Loading, layering and printing profiles.

mod support;

use support::{Scratch, stderr, stdout};

fn effective(scratch: &Scratch, options: &[&str]) -> toml::Table {
    let output = scratch.wardsh(&["profile"]).args(options).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output).parse().unwrap()
}

fn error_for(text: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("p.toml", text);
    let output = scratch.wardsh(&["run", "--profile", "p.toml", "--", "touch ran"]).output().unwrap();
    assert!(output.status.code() == Some(125) && !scratch.workspace.join("ran").exists(), "{text}");
    assert_eq!(
        scratch.wardsh(&["check", "--profile", "p.toml", "--", "ls"]).output().unwrap().status.code(),
        Some(2)
    );
    stderr(&output)
}

#[test]
fn a_mistake_names_the_file_the_line_and_the_fix() {
    for (body, line, advice) in [
        ("[files]\n\nwirte = []", 4, "did you mean `write`"),
        ("[Network]", 2, "did you mean `network`"),
        ("[sandbox]\ntier = \"Full\"", 3, "did you mean `full`"),
        ("[sandbox]\nrequire = [\n\"netwrk\"]", 4, "did you mean `network`"),
        ("extends = \"readonly\"", 2, "`read-only`"),
        ("replace = [\"files.writ\"]", 2, "did you mean `files.write`"),
        ("timeout = \"soon\"", 2, "\"30s\""),
        ("timeout = -1", 2, "\"30s\""),
        ("[limits]\nmemory = \"lots\"", 3, "\"2GiB\""),
        ("[network]\nallow_hosts = [\"https://example.com\"]", 3, "no scheme"),
        ("[files]\nwrite = \"build\"", 3, "expected a list in brackets"),
        ("[limits]\nprocesses = \"9\"", 3, "a whole number"),
        ("timeout =\u{a0}\"1s\"", 2, "no-break space"),
        ("extends = “agent”", 2, "straight quotes"),
        ("allow_hosts = []", 2, "it belongs under [network]."),
        ("[files]\ngrace = \"1s\"", 3, "it belongs above the first section."),
        ("[rules]\ngit-clean = \"allow\"", 3, "under [rules.decisions]"),
        ("[rules.decisions]\ngit-clean = \"deny\"", 3, "`deny`. Valid here: allow, review, block"),
        ("[files]\nwrite = [\"\"]", 3, "empty"),
        ("[files]\nwrite = [\"$HOME/build\"]", 3, "~/"),
        ("[files]\nread = [\"data/*.csv\"]", 3, "glob"),
        ("[files]\nhide = [\"[abc\"]", 3, "glob"),
        ("extends = \"./p.toml\"", 0, "circle"),
    ] {
        let message = error_for(&format!("version = 1\n{body}\n"));
        assert!(
            message.contains(advice) && (line == 0 || message.contains(&format!("p.toml:{line}:"))),
            "{body}: {message}"
        );
    }
    assert!(error_for("timeout = \"1s\"").contains("`version = 1`"));
    assert!(error_for("version = 2\n[future]").contains("reads profile version 1, not 2"));
}

#[test]
fn lists_grow_unless_replaced_and_flags_come_last() {
    let scratch = Scratch::new();
    scratch.write("team/base.toml", "version = 1\nextends = \"read-only\"\ntimeout = 5\n[network]\nallow_hosts = [\"a.test\"]\n[files]\nhide = [\"a\"]");
    scratch.write("team/p.toml", "version = 1\nextends = \"base.toml\"\nreplace = [\"files.hide\"]\n[network]\nallow_hosts = [\"B.test\"]\n[files]\nhide = [\"b\"]");
    let profile = effective(&scratch, &["--profile", "team/p.toml", "--allow-host", "c.test:8080"]);
    assert_eq!(profile["network"]["allow_hosts"], vec!["a.test", "b.test", "c.test:8080"].into());
    assert_eq!((&profile["files"]["hide"], &profile["timeout"]), (&vec!["b"].into(), &"5s".into()));
    assert!(profile["files"]["write"].as_array().unwrap().is_empty());
}

#[test]
fn the_printed_profile_loads_to_the_same_settings() {
    let scratch = Scratch::new();
    for name in ["agent", "read-only", "container", "ci"] {
        let printed = effective(&scratch, &["--profile", name]);
        scratch.write("printed.toml", printed.to_string());
        assert_eq!(effective(&scratch, &["--profile", "printed.toml"]), printed);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let scratch = Scratch::new();
    scratch.write("p.toml", "\u{feff}version = 1\r\n\r\ntimeout = \"90 s\"\r\n");
    assert_eq!(effective(&scratch, &["--profile", "p.toml"])["timeout"], "1m 30s".into());
}

#[test]
fn the_users_profile_is_the_default_and_a_workspace_file_never_is() {
    let scratch = Scratch::new();
    for name in ["agent", "agent.toml", "wardsh.toml", ".wardsh.toml"] {
        scratch.write(name, "version = 1\ntimeout = \"1s\"");
    }
    assert_eq!(effective(&scratch, &["--profile", "agent"])["timeout"], "10m".into());
    assert_eq!(effective(&scratch, &[])["timeout"], "10m".into());

    let path =
        scratch.write("../.config/wardsh/profile.toml", "# Mine.\nversion = 1\ntimeout = \"2s\" # Short.\n");
    for _ in 0..2 {
        assert!(
            scratch.wardsh(&["profile", "allow-host", "*.example.com"]).output().unwrap().status.success()
        );
    }
    let profile = effective(&scratch, &[]);
    assert_eq!(
        (&profile["timeout"], &profile["network"]["allow_hosts"]),
        (&"2s".into(), &vec!["*.example.com"].into())
    );
    assert!(scratch.read(path).starts_with("# Mine.\nversion = 1\ntimeout = \"2s\" # Short.\n"));
}
