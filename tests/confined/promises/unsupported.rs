//! "What does not work inside".

use super::*;
use crate::support::stdout;

#[test]
fn each_refused_kernel_feature_fails_with_its_error() {
    let refused =
        ["clone_namespace", "ebpf", "keyring", "mount", "mptcp", "perf", "sctp", "unshare", "vsock"];
    let missing = ["clone3", "io_uring", "openat2"];
    let attempts = [&refused[..], &missing].concat();
    for (name, outcome) in BASIC.bench().unconfined_outcomes(&attempts) {
        if outcome != WORKED {
            say_not_run(&format!("the control for `{name}`, which gives {outcome} on this machine"));
        }
    }
    for machine in both_tiers() {
        for (name, outcome) in machine.bench().confined_outcomes(&[], &attempts) {
            let error = if missing.contains(&name.as_str()) { "ENOSYS" } else { "EPERM" };
            assert_eq!(outcome, error, "{name} on {machine:?}");
        }
    }
}

#[test]
fn ipc_datagrams_and_truncate_depend_on_the_tier_and_the_landlock_version() {
    let attempts = ["message_queue", "semaphore", "shared_memory", "truncate", "udp", "unix_datagram"];
    assert_eq!(worked(&BASIC.bench().unconfined_outcomes(&attempts)), attempts);
    let versions = |machine: Machine| [machine, machine.with_abi(8), machine.with_abi(2)];
    for machine in available(&[versions(FULL), versions(BASIC)].concat()) {
        let is_full = machine.tier == "full";
        let works = |name: &&str| match *name {
            "truncate" => is_full || machine.abi() >= 3,
            "unix_datagram" => machine.abi() >= 9,
            _ => is_full,
        };
        let expected: Vec<&str> = attempts.into_iter().filter(works).collect();
        assert_eq!(worked(&machine.bench().confined_outcomes(&[], &attempts)), expected, "{machine:?}");
    }
}

#[test]
fn from_abi_9_a_command_connects_to_its_own_unix_datagram_socket() {
    let attempts = ["connected_unix_datagram"];
    for machine in available(&[FULL, BASIC, DOCKER, BASIC.with_abi(8)]) {
        let expected: &[&str] = if machine.abi() >= 9 { &attempts } else { &[] };
        assert_eq!(worked(&machine.bench().confined_outcomes(&[], &attempts)), expected, "{machine:?}");
    }
}

#[test]
fn a_datagram_socket_of_the_host_cannot_be_connected_to() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    let script = "import os, socket
for address in 'host.sock', '\\0' + os.getcwd():
    try: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect(address); print('connected')
    except OSError: print('refused')";
    for bench in available(&[FULL, BASIC, DOCKER]).into_iter().map(Machine::bench) {
        let name = SocketAddr::from_abstract_name(bench.workspace.to_str().unwrap()).unwrap();
        let _hosts = [UnixDatagram::bind(bench.workspace.join("host.sock")), UnixDatagram::bind_addr(&name)]
            .map(Result::unwrap);
        bench.write("dial.py", script);
        assert_eq!(bench.result(&[], "python3 dial.py").succeeded(), "refused\nrefused\n");
        assert_eq!(bench.bash("python3 dial.py"), "connected\nconnected\n");
    }
}

#[test]
fn a_set_user_id_program_gains_nothing() {
    // The program belongs to nobody, so it gives no privilege to anyone who finds it.
    if !is_root() {
        return say_not_run("a set-user-id program of another user, which only root can make");
    }
    for bench in both_tiers().into_iter().map(Machine::bench) {
        bench.bash("cp /usr/bin/id .; chown 65534 id; chmod 4755 id");
        assert_eq!(bench.result(&[], "./id -u").succeeded(), "0\n");
        if bench.bash("./id -u") != "65534\n" {
            say_not_run("the control for a set-user-id program, which this machine ignores");
        }
    }
}

#[test]
fn the_callers_terminal_is_not_the_commands_but_it_can_open_its_own() {
    let (check, in_terminal) =
        ("{ : < /dev/tty && echo opened; } 2> /dev/null", "import pty, sys; pty.spawn(sys.argv[1:])");
    for bench in both_tiers().into_iter().map(Machine::bench) {
        let has_terminal = |command: &Command| {
            let output = bench.unconfined("python3").args(["-c", in_terminal]).args(words(command)).output();
            let printed = stdout(&output.unwrap());
            assert!(printed.contains("finished"), "{printed}");
            printed.contains("opened")
        };
        let text = bench.opaque(&format!("{check}; echo finished"));
        assert!(!has_terminal(&bench.command(&[], &text)));
        assert!(has_terminal(&bench.command(&[], &format!("script -qec '{text}' /dev/null < /dev/null"))));
        assert!(has_terminal(Command::new("bash").args(["-c", &text])));
    }
}
