//! "The broker": what it sees, and what is lost without it.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::*;

fn without_broker() -> Vec<Machine> {
    available(&[FULL, BASIC].map(Machine::without_broker))
}

#[test]
fn a_command_reads_on_while_wardsh_is_stopped() {
    let script = "exec 3> log; echo ready >&3; read; read line < input; echo $line >&3; : > made";
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("input", "content\n");
        bench.write("log", "");
        let mut wardsh = bench.command(&[], script).stdin(Stdio::piped()).spawn().unwrap();
        let id = Pid::from_raw(wardsh.id() as i32);
        eventually("the command starts", || bench.read("log") == "ready\n");
        kill(id, Signal::SIGSTOP).unwrap();
        waitpid(id, Some(WaitPidFlag::WUNTRACED)).unwrap();
        writeln!(wardsh.stdin.as_ref().unwrap()).unwrap();
        let read = std::panic::catch_unwind(|| {
            eventually("the file is read", || bench.read("log") == "ready\ncontent\n");
            // The control: a call that the broker does see has to wait.
            std::thread::sleep(std::time::Duration::from_millis(100));
            assert!(!bench.workspace.join("made").exists());
        });
        kill(id, Signal::SIGCONT).unwrap();
        assert!(wardsh.wait().unwrap().success() && read.is_ok() && bench.workspace.join("made").exists());
    }
}

#[test]
fn an_address_that_changes_during_connect_never_reaches_the_host() {
    for bench in available(&[FULL, BASIC, DOCKER]).into_iter().map(Machine::bench) {
        let host = TcpListener::bind("127.0.0.1:0").unwrap();
        host.set_nonblocking(true).unwrap();
        bench.write("connect.py", include_str!("scripts/changing_address.py"));
        let text = format!("python3 connect.py {}", host.local_addr().unwrap().port());
        let ran = bench.result(&[], &text);
        assert!(ran.stdout() == "reached its own server\n" && host.accept().is_err(), "{ran}");
        bench.bash(&text);
        assert!(host.accept().is_ok());
    }
}

#[test]
fn a_signal_whose_handler_asks_for_restarts_fails_no_call() {
    // Through the C library, since Python would try again by itself.
    let script = "import ctypes, os, signal
libc = ctypes.CDLL(None)
signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(300): os.close(libc.open(b'busy', os.O_WRONLY | os.O_CREAT, 0o600))
signal.setitimer(signal.ITIMER_REAL, 0)";
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.write("interrupted.py", script);
        bench.result(&[], "python3 interrupted.py").succeeded();
    }
}

#[test]
fn without_it_basic_has_no_tcp_or_ptys_and_unix_sockets_need_abi_9() {
    let attempts = ["pty", "tcp", "unix_stream"];
    for machine in available(&[FULL, FULL.with_abi(8), BASIC, BASIC.with_abi(8)]) {
        assert_eq!(worked(&machine.bench().confined_outcomes(&[], &attempts)), attempts, "{machine:?}");
        let mut expected = if machine.tier == "full" { vec!["pty", "tcp"] } else { vec![] };
        expected.extend((machine.abi() >= 9).then_some("unix_stream"));
        let outcomes = machine.without_broker().bench().confined_outcomes(&[], &attempts);
        assert_eq!(worked(&outcomes), expected, "{machine:?}");
    }
}

#[test]
fn without_it_only_full_takes_host_grants() {
    for bench in without_broker().into_iter().map(Machine::bench) {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        let grant = ["--allow-host", &address.to_string()];
        if bench.machine.tier == "basic" {
            assert!(bench.refusal(&grant).contains("cannot grant hosts"));
            continue;
        }
        std::thread::spawn(move || server.accept().unwrap().0.write_all(b"served"));
        let script = format!("cat < /dev/tcp/127.0.0.1/{}", address.port());
        assert_eq!(bench.script(&[], &script).stdout(), "");
        assert_eq!(bench.script(&grant, &script).succeeded(), "served");
    }
}

#[test]
fn without_it_there_is_no_gate_or_undo_but_the_workspaces_repository_is_still_checked() {
    let script =
        "git config core.pager planted; echo planted > .git/hooks/pre-commit; echo x > .mcp.json; touch made";
    for bench in without_broker().into_iter().map(Machine::bench) {
        let needs_gate = bench.profile("[sandbox]\nrequire = ['exec-gate']");
        assert!(bench.refusal(&["--profile", &needs_gate]).contains("exec-gate"));
        bench.bash("git init -q");
        let planted = || bench.bash("grep -rl planted .git | sort; ls -A");
        let ran = bench.script(&[], script);
        assert_eq!((planted().as_str(), &ran["fully_recorded"]), (".git\nmade\n", &false.into()), "{ran}");
        bench.bash(script);
        assert!(planted().starts_with(".git/config\n.git/hooks/pre-commit\n"));
    }
}
