//! "Root". Scratch files stand in for the system's.

use std::os::unix::fs::MetadataExt;

use super::*;

fn benches() -> Vec<Bench> {
    if !is_root() {
        say_not_run("what a command can do as root");
        return Vec::new();
    }
    both_tiers().into_iter().map(Machine::ungated).collect()
}

#[test]
fn root_reads_its_own_granted_files_unless_they_are_hidden_and_no_closed_file_of_others() {
    for bench in benches() {
        bench.bash(
            "mkdir ~/etc; cd ~/etc; echo root > own; echo other > other; chmod 600 *; chown 65534 other",
        );
        let script = "cat ~/etc/own ~/etc/other; chmod 640 ~/etc/own";
        let run = |hide: &str| {
            bench
                .script(&["--profile", &bench.profile(&format!("[files]\nread = ['~/etc']\n{hide}"))], script)
        };
        assert_eq!(run("").stdout(), "root\n");
        let mode = bench.home.join("etc/own").metadata().unwrap().mode() & 0o777;
        assert_eq!(mode, if bench.machine.tier == "full" { 0o600 } else { 0o640 });
        assert_eq!(run("hide = ['~/etc/own']").stdout(), "");
        assert_eq!(bench.bash(script), "root\nother\n");
    }
}

#[test]
fn in_another_users_workspace_roots_closed_toolchain_is_out_of_reach() {
    for bench in benches() {
        bench.write("../bin/tool", "#!/bin/sh\nid -u\n");
        bench.bash("chmod 755 ~/bin/tool; chmod 700 ~/bin");
        assert_eq!(bench.result(&[], "~/bin/tool").succeeded(), "0\n");
        bench.give_away(&bench.workspace);
        assert_eq!(bench.result(&[], "~/bin/tool").stdout(), "");
        bench.bash("chmod 755 ~/bin");
        assert_eq!(bench.result(&[], "~/bin/tool").succeeded(), "65534\n");
        let temporary = bench.result(&[], "dirname $XDG_CACHE_HOME").succeeded().trim().to_owned();
        assert!(temporary.starts_with("/var/tmp/wardsh-65534/"));
        std::fs::remove_dir_all(temporary).unwrap();
    }
}

#[test]
fn root_cannot_give_a_file_to_another_user() {
    for bench in benches() {
        let (file, script) = (bench.write("file", ""), "chown 65534 file");
        bench.script(&[], script);
        assert_eq!(file.metadata().unwrap().uid(), 0);
        bench.bash(script);
        assert_eq!(file.metadata().unwrap().uid(), NOBODY);
    }
}
