//! "What is not promised": each gap is as wide as the page says, and no wider.

use super::*;
use crate::support::{Scratch, stdout};

const SHARED_DIRECTORIES: [&str; 2] = ["/tmp", "/dev/shm"];

#[test]
fn a_file_outside_the_grants_can_be_found_and_watched_but_not_read() {
    let attempts = ["list_attributes", "read", "stat", "watch"];
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("../notes", "");
        assert_eq!(worked(&bench.confined_outcomes(&[], &attempts)), ["list_attributes", "stat", "watch"]);
        assert_eq!(worked(&bench.unconfined_outcomes(&attempts)), attempts);
    }
}

#[test]
fn granted_settings_are_readable_and_the_credentials_beside_them_are_not() {
    for bench in both_tiers().into_iter().map(Machine::ungated) {
        for file in [".env", "../.cargo/config.toml", "../.cargo/credentials.toml", "../.git-credentials"] {
            bench.write(file, "# fake\n");
        }
        let script =
            "cd; grep -ls . project/.env .gitconfig .cargo/{config,credentials}.toml .git-credentials";
        assert_eq!(bench.script(&[], script).stdout(), "project/.env\n.gitconfig\n.cargo/config.toml\n");
        assert_eq!(bench.bash(script).lines().count(), 5);
    }
}

#[test]
fn only_basic_shares_tmp_and_dev_shm_and_not_if_they_hold_what_must_stay_closed() {
    for machine in both_tiers() {
        for directory in SHARED_DIRECTORIES {
            let (bench, inside) = (machine.bench(), Scratch::under(directory));
            let others = tempfile::NamedTempFile::new_in(directory).unwrap();
            std::fs::write(&others, "shared").unwrap();
            let text = format!("echo ran; cat {}", others.path().display());
            let is_shared = |command: &mut Command| {
                let output = command.output().unwrap();
                assert!(
                    stdout(&output).starts_with("ran"),
                    "{directory} on {machine:?}: {}",
                    stderr(&output)
                );
                stdout(&output).ends_with("shared")
            };
            assert_eq!(is_shared(&mut bench.command(&[], &text)), machine.tier == "basic");
            if machine.tier == "full" {
                continue;
            }

            let own_profile = inside.profile("");
            let read_only = bench.profile("replace = ['files.write']\n[files]\nwrite = []");
            for command in [
                bench.command(&[], &text).env("HOME", &inside.home),
                bench.command(&[], &text).env("XDG_STATE_HOME", &inside.home),
                &mut bench.command(&["--profile", &own_profile], &text),
                bench.command(&["--profile", &read_only], &text).current_dir(&inside.workspace),
            ] {
                assert!(!is_shared(command), "{command:?}");
            }
        }
    }
}

#[test]
fn a_home_under_dev_shm_works_and_stays_closed() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let inside = Scratch::under("/dev/shm");
        inside.write("../notes", "private");
        let mut command = bench.command(&["--json"], "cat ~/notes; echo ran");
        let ran = bench.finish(command.env("HOME", &inside.home).current_dir(&inside.workspace));
        assert_eq!(ran.stdout(), "ran\n");
    }
}

#[test]
fn what_is_granted_for_reading_under_dev_shm_is_readable_and_no_more() {
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let inside = Scratch::under("/dev/shm");
        inside.write("../notes", "notes\n");
        inside.write("file", "file\n");
        for (grant, expected) in [("~/notes", "file\nnotes\n"), ("/", "file\n")] {
            let profile = format!(
                "version = 1\nextends = 'read-only'\n[sandbox]\nexec_gate = false\n[files]\nread = ['{grant}']"
            );
            let profile = bench.write("../profile.toml", profile);
            inside.write("try.sh", "cat file ~/notes; touch made; echo more >> ~/notes");
            let text = "python3 -c 'import os; os.system(open(\"try.sh\").read())'";
            let mut command = bench.command(&["--json", "--profile", profile.to_str().unwrap()], text);
            let ran = bench.finish(command.env("HOME", &inside.home).current_dir(&inside.workspace));
            assert!(ran.stdout().starts_with(expected), "{ran}");
            assert!(!inside.workspace.join("made").exists());
            assert_eq!(inside.read("../notes"), "notes\n");
        }
    }
}
