//! wardsh's caller may read slowly, use non-blocking pipes, or close its terminal.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Stdio};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde_json::{Value, json};

use crate::machine::*;
use crate::support::{Scratch, stderr, stdout, with_input};

/// More than the reader's pipe holds, and less than would make the command wait.
const FILL_THE_PIPE: &str = "head -c 120000 /dev/zero";

fn finish(mut child: Child) -> (Vec<u8>, Option<i32>) {
    let mut printed = Vec::new();
    child.stdout.take().unwrap().read_to_end(&mut printed).unwrap();
    (printed, child.wait().unwrap().code())
}

fn piped_shell(bench: &Bench, options: &[&str], script: &str) -> Child {
    let mut command = bench.bare(&[&["--tier", bench.machine.tier], options].concat());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    child
}

#[test]
fn a_command_runs_to_its_end_while_nobody_reads() {
    for machine in both_tiers() {
        let script = format!("{FILL_THE_PIPE}; sleep 0.1; touch ended\n");
        for is_persistent in [false, true] {
            let bench = machine.bench();
            let child = match is_persistent {
                true => piped_shell(&bench, &[], &script),
                false => bench.command(&[], &script).stdout(Stdio::piped()).spawn().unwrap(),
            };
            eventually("the command ends", || bench.workspace.join("ended").exists());
            assert_eq!(finish(child), (vec![0; 120_000], Some(0)));
        }
    }
}

#[test]
fn a_persistent_shell_times_out_while_nobody_reads() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.write("work", "trap 'touch ended; exit' TERM; yes & sleep 300 & wait");
        let child = piped_shell(&bench, &["--timeout", "2s"], "sh work\n");
        eventually("the command is ended", || bench.workspace.join("ended").exists());
        assert_eq!(finish(child).1, Some(124));
    }
}

fn non_blocking<F: AsFd>(end: F) -> F {
    fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    end
}

/// Runs wardsh between two non-blocking pipes. Its input comes late, and its output is read late.
fn between_non_blocking_pipes(arguments: &[&str], input: &str) -> (String, Option<i32>) {
    let (scratch, pause) = (Scratch::new(), || std::thread::sleep(std::time::Duration::from_millis(300)));
    let ((its_input, mut ours), (mut output, its_output)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    fcntl(&its_output, FcntlArg::F_SETPIPE_SZ(4096)).unwrap();
    let spawned =
        scratch.wardsh(arguments).stdin(non_blocking(its_input)).stdout(non_blocking(its_output)).spawn();
    pause();
    ours.write_all(input.as_bytes()).unwrap();
    pause();
    drop(ours);
    let mut printed = String::new();
    output.read_to_string(&mut printed).unwrap();
    (printed, spawned.unwrap().wait().unwrap().code())
}

#[test]
fn non_blocking_pipes_lose_nothing() {
    let numbers: String = (1..=5000).map(|number| format!("{number}\n")).collect();
    let field = |arguments: &[&str], input: &str, pointer: &str| {
        let (printed, status) = between_non_blocking_pipes(arguments, input);
        assert_eq!(status, Some(0), "{arguments:?}");
        printed.parse::<Value>().unwrap().pointer(pointer).unwrap().clone()
    };
    assert_eq!(field(&["run", "--json", "--command-fd=0"], "seq 5000", "/stdout"), numbers);
    assert_eq!(field(&["shell"], "{\"command\": \"seq 5000\"}\n", "/stdout"), numbers);
    assert_eq!(field(&["check", "--batch"], "{\"command\": \"ls\"}\n", "/decision"), "allow");
    assert_eq!(field(&["redact", "--json"], &numbers, "/text"), numbers);
    assert!(field(&["rules", "--json"], "", "/0/id").is_string());
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let listing = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}});
    assert_eq!(field(&["mcp"], &format!("{listing}\n"), "/result/tools/0/name"), "run_shell");
    for (arguments, input) in [(&[][..], "seq 5000\n"), (&["redact"], &numbers)] {
        assert_eq!(between_non_blocking_pipes(arguments, input), (numbers.clone(), Some(0)));
    }
}

#[test]
fn a_closed_terminal_is_a_hang_up() {
    for machine in both_tiers() {
        for options in [&[][..], &["--json"]] {
            let bench = machine.bench();
            let pty = nix::pty::openpty(None, None).unwrap();
            let master: OwnedFd = pty.master.try_clone().unwrap();
            drop(pty.master);
            let mut command =
                bench.command(options, "touch begun; until [ -e go ]; do sleep 0.01; done; echo late");
            let mut child = command.stdout(pty.slave).spawn().unwrap();
            eventually("the command starts", || bench.workspace.join("begun").exists());
            drop(master);
            bench.write("go", "");
            assert_eq!(child.wait().unwrap().code(), Some(129), "{options:?}");
        }
    }
}

/// Parsing the command again at each line took minutes for these.
#[test]
fn a_piped_command_may_have_many_lines() {
    let lines = "echo line\n".repeat(40_000);
    for (script, expected) in [
        (format!("wc -l <<E\n{lines}E\n"), "40000\n"),
        (format!("echo '{lines}' | wc -l\n"), "40001\n"),
        (format!("{{\n{}}} | wc -l\n", "echo line\n".repeat(4000)), "4000\n"),
    ] {
        let output = with_input(&mut Scratch::new().wardsh(&[]), script);
        assert_eq!(stdout(&output), expected, "{}", stderr(&output));
    }
}
