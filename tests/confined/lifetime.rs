//! However a command ends, none of its processes is left.

use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::machine::*;

/// Each would end by itself, should the sandbox fail to.
const ESCAPERS: &str = "setsid sleep 300 & (sleep 300 &); (trap '' TERM INT; setsid sleep 300 &)";

fn machines() -> Vec<Machine> {
    as_both_users(&[FULL, BASIC, DOCKER])
}

fn with_short_grace(bench: &Bench) -> String {
    bench.profile("grace = \"300ms\"")
}

fn start(bench: &Bench, script: &str) -> Child {
    let text = bench.opaque(&format!("{ESCAPERS}; {script}"));
    let child = bench
        .command(&["--profile", &with_short_grace(bench)], &text)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the command starts", || bench.workspace.join("started").exists());
    assert!(processes_of(bench).len() > 4);
    child
}

#[test]
fn a_timeout_asks_first_then_kills_and_keeps_the_output() {
    for machine in machines() {
        let bench = machine.bench();
        let text = format!("trap 'echo asked' TERM; {ESCAPERS}; echo early; while :; do sleep 0.1; done");
        let ran = bench.result(&["--profile", &bench.profile("grace = \"1s\""), "--timeout", "2s"], &text);
        assert!(ran.status == Some(124) && ran["timed_out"] == true && ran["signal"] == 9, "{ran}");
        assert_eq!(ran.stdout(), "early\nasked\n");
        assert_eq!(processes_of(&bench), [""; 0]);
    }
}

#[test]
fn a_timeout_holds_while_nobody_reads() {
    let bench = BASIC.bench();
    let text = "exec 3> log; trap 'echo asked >&3' TERM; yes";
    let mut child = bench
        .command(&["--timeout", "2s"], text)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the command is asked to end", || {
        bench.workspace.join("log").metadata().is_ok_and(|log| log.len() > 0)
    });
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(124));
}

#[test]
fn background_jobs_end_with_the_command() {
    for machine in machines() {
        let bench = machine.bench();
        let ran = bench.script(&["--profile", &with_short_grace(&bench)], &format!("{ESCAPERS}; echo done"));
        assert!(
            ran.succeeded() == "done\n" && ran["ended_background_jobs"] == true && ran["timed_out"] == false,
            "{ran}"
        );
        assert_eq!(processes_of(&bench), [""; 0]);
        assert_eq!(bench.result(&[], "sleep 0 & wait")["ended_background_jobs"], false);
    }
}

#[test]
fn a_signal_to_wardsh_ends_the_tree_and_is_never_success() {
    for machine in machines() {
        for signal in [Signal::SIGINT, Signal::SIGTERM] {
            let bench = machine.bench();
            // The output fills the pipe, which nobody reads.
            let mut child = start(&bench, "trap 'exit 0' INT TERM; touch started; yes");
            kill(Pid::from_raw(child.id() as i32), signal).unwrap();
            eventually("wardsh ends", || child.try_wait().unwrap().is_some());
            assert_eq!(child.wait().unwrap().code(), Some(128 + signal as i32));
            assert_eq!(processes_of(&bench), [""; 0]);
        }
    }
}

#[test]
fn the_tree_dies_when_wardsh_is_killed() {
    for machine in machines() {
        let bench = machine.bench();
        let mut child = start(&bench, "touch started; sleep 300");
        child.kill().unwrap();
        child.wait().unwrap();
        eventually("the tree ends", || processes_of(&bench).is_empty());
    }
}

#[test]
fn a_command_cannot_stop_its_guardian() {
    for machine in machines() {
        let ran =
            machine.bench().result(&["--timeout", "20s"], "kill -STOP $PPID; kill -KILL $PPID; echo alive");
        assert_eq!(ran.succeeded(), "alive\n");
    }
}

#[test]
fn five_hundred_runs_leave_nothing_behind() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash("git init -q");
        bench.result(&[], "true").succeeded();
        let files = || bench.bash("find ~ | sort");
        let before = files();
        std::thread::scope(|scope| {
            for worker in 0..16 {
                let bench = &bench;
                scope.spawn(move || {
                    for run in (worker..500).step_by(16) {
                        assert_eq!(
                            bench.result(&[], &format!("echo {run} | cat")).succeeded(),
                            format!("{run}\n")
                        );
                    }
                });
            }
        });
        assert_eq!((files(), processes_of(&bench)), (before, vec![]));
        let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(bench.root().to_str().unwrap()));
    }
}
