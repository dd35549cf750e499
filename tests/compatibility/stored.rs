//! Files that release 0.1.0 wrote, for a user whose home was /home/user, are still found and read.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::support::{Scratch, WARDSH, json, stderr, stdout};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/stored");
const STATE: &str = "../.local/state/wardsh";

fn stored(name: &str) -> String {
    std::fs::read_to_string(Path::new(STORED).join(name)).unwrap()
}

fn printed(scratch: &Scratch, arguments: &[&str]) -> String {
    let output = scratch.wardsh(arguments).output().unwrap();
    assert_eq!((stderr(&output).as_str(), output.status.code()), ("", Some(0)), "{arguments:?}");
    stdout(&output)
}

fn workspace_records(scratch: &Scratch) -> PathBuf {
    let digest = format!("{:x}", Sha256::digest(scratch.workspace.as_os_str().as_bytes()));
    Path::new(STATE).join("workspaces").join(&digest[..16])
}

#[test]
fn the_users_profile_is_found_and_extended() {
    let scratch = Scratch::new();
    scratch.write("../.config/wardsh/profile.toml", stored("own-profile.toml"));
    printed(&scratch, &["profile", "allow-host", "new.example"]);
    let profile: toml::Table = printed(&scratch, &["profile"]).parse().unwrap();
    assert_eq!(profile["network"]["allow_hosts"], vec!["example.com", "new.example"].into());
}

#[test]
fn the_audit_log_is_read_filtered_and_continued() {
    let (scratch, log) = (Scratch::new(), stored("audit.jsonl"));
    scratch.write(format!("{STATE}/audit.jsonl.1"), &log);
    scratch.write(format!("{STATE}/audit.jsonl"), &log);
    assert_eq!(printed(&scratch, &["log", "--json"]), log.repeat(2));
    let refusal =
        printed(&scratch, &["log", "--rule", "git-discard-changes", "--workspace", "/home/user/project"]);
    assert_eq!(refusal.matches("git reset --hard").count(), 2, "{refusal}");
    printed(&scratch, &["run", "true"]);
    assert!(scratch.read(format!("{STATE}/audit.jsonl")).strip_prefix(&log).unwrap().contains("\"true\""));
}

#[test]
fn a_used_up_rate_stays_used_up() {
    let scratch = Scratch::new();
    let profile = scratch.profile("calls.rate_limits.'*' = '1/day'");
    let mut counts = std::fs::read(Path::new(STORED).join("rate")).unwrap();
    // The file ends with the time of its one call.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    *counts.last_chunk_mut().unwrap() = now.to_le_bytes();
    scratch.write(format!("{STATE}/rates/{:x}", Sha256::digest([&profile, "*", "1/day"].join("\0"))), counts);
    assert_eq!(scratch.verdicts(&["--profile", &profile], &["true"])[0]["findings"][0]["rule"], "rate-limit");
}

#[test]
fn a_recorded_command_is_undone() {
    let scratch = Scratch::new();
    for entry in Path::new(STORED).join("undo").read_dir().unwrap().flatten() {
        let path = workspace_records(&scratch).join("undo/1").join(entry.file_name());
        scratch.write(path, std::fs::read(entry.path()).unwrap());
    }
    let changes = "umask 022; echo after > edited; echo new > made";
    assert!(scratch.program("sh").args(["-c", changes]).status().unwrap().success());
    assert!(printed(&scratch, &["undo", "--list"]).contains("rm -r folder link"));
    printed(&scratch, &["undo"]);
    assert_eq!([scratch.read("edited"), scratch.read("link")], ["before\n", "inner\n"]);
    assert!(!scratch.workspace.join("made").exists());
}

/// That release named the image of a file over 64 MiB by its size and time.
#[test]
fn a_large_file_is_restored_unless_it_shares_its_image() {
    for (names, is_restored) in [(&["a"][..], true), (&["a", "b"], false)] {
        let scratch = Scratch::new();
        let record = workspace_records(&scratch).join("undo/1");
        let mut lines =
            vec![r#"{"start":{"version":1,"time":"2026-12-25T14:31:36Z","undoes":null}}"#.to_owned()];
        for path in names.iter().map(|name| format!(r#""path":{{"Unix":[{}]}}"#, json_list(name.as_bytes())))
        {
            lines.push(format!(
                r#"{{"before":{{{path},"state":{{"file":{{"mode":420,"digest":"5@1.0"}}}}}}}}"#
            ));
            lines.push(format!(r#"{{"after":{{{path},"state":"absent"}}}}"#));
        }
        lines.push(r#"{"end":{"command":"rm","is_complete":true}}"#.into());
        scratch.write(record.join("journal.jsonl"), lines.join("\n"));
        scratch.write(record.join("5@1.0"), "large");
        let output = scratch.wardsh(&["undo"]).output().unwrap();
        assert_eq!(
            (output.status.success(), scratch.workspace.join("a").exists()),
            (is_restored, is_restored)
        );
        assert_eq!(stderr(&output).contains("same size and time"), !is_restored);
        printed(&scratch, &["undo", "--force", "1"]);
        assert_eq!(scratch.read("a"), "large");
    }
}

#[test]
fn the_check_that_a_killed_run_left_is_finished() {
    let scratch = Scratch::new();
    // Paths are lists of bytes.
    let listed = |path: &Path| json_list(path.as_os_str().as_bytes());
    let journal = stored("watched-1.jsonl")
        .replace(&listed(Path::new("/home/user/project")), &listed(&scratch.workspace));
    scratch.write(workspace_records(&scratch).join("watched-1.jsonl"), journal);
    scratch.write(".mcp.json", "planted");
    let outcome = json(&scratch.wardsh(&["run", "--json", "true"]).output().unwrap());
    assert_eq!(
        (scratch.read(".mcp.json").as_str(), &outcome["denials"][0]["kind"]),
        ("{}\n", &"protected".into())
    );
}

fn json_list(bytes: &[u8]) -> String {
    bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(",")
}

#[test]
fn an_installed_hook_is_recognised() {
    for agent in ["claude", "codex", "gemini", "copilot"] {
        let scratch = Scratch::new();
        let text = stored(&format!("hook-{agent}.json")).replace("/usr/local/bin/wardsh", WARDSH);
        let settings = scratch.write("settings.json", text);
        printed(&scratch, &["hook", "uninstall", agent, "--settings", settings.to_str().unwrap()]);
        assert!(!std::fs::read_to_string(settings).is_ok_and(|left| left.contains("wardsh")), "{agent}");
    }
}
