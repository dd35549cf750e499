//! "Network", and the `network` and `private-loopback` guarantees.
//!
//! Each test has two hosts of its own, in network namespaces that lead nowhere else. Their addresses and
//! names are in `scripts/two_hosts.py`.

use serde::Deserialize;

use super::*;
use crate::support::is_installed;

const NEAR: &str = "192.88.99.1";
const FAR: &str = "192.88.99.2";

/// What a command printed, and what the two hosts saw of it.
#[derive(Debug, Default, Deserialize, PartialEq)]
struct Seen {
    stdout: String,
    lookups: Vec<String>,
    datagrams: Vec<String>,
    /// The host, the method and the target of each.
    requests: Vec<String>,
    /// The hosts that could connect to the command's server.
    reached_from: Vec<String>,
}

/// Both tiers, or none where this machine cannot make the two hosts.
fn benches() -> Vec<Bench> {
    if !is_installed("ip") {
        return Vec::new();
    }
    let probe = Command::new("unshare").args(["-Urn", "ip", "link", "add", "type", "veth"]).output().unwrap();
    if !probe.status.success() {
        say_not_run("a network of two hosts, which needs user namespaces and veth");
        return Vec::new();
    }
    both_tiers().into_iter().map(Machine::ungated).collect()
}

fn on_near_host(bench: &Bench, command: &Command, variables: &[(&str, &str)]) -> Seen {
    bench.write("two_hosts.py", include_str!("scripts/two_hosts.py"));
    let mut hosts = bench.unconfined("unshare");
    hosts.args(["-Ur", "python3", "two_hosts.py"]).args(words(command)).envs(variables.iter().copied());
    serde_json::from_value(json(&hosts.output().unwrap())).unwrap()
}

fn wardsh(bench: &Bench, grants: &[&str], script: &str) -> Command {
    let grants = grants.iter().flat_map(|grant| ["--allow-host", grant]);
    let mut command = bench.bare(&["run", "--tier", bench.machine.tier]);
    command.args(grants).args(["--", &bench.opaque(script)]);
    command
}

fn confined(bench: &Bench, grants: &[&str], script: &str) -> Seen {
    on_near_host(bench, &wardsh(bench, grants, script), &[])
}

fn unconfined(bench: &Bench, script: &str) -> Seen {
    on_near_host(bench, Command::new("bash").args(["-c", script]), &[])
}

#[test]
fn no_connection_lookup_or_datagram_leaves_for_a_host_that_is_not_granted() {
    let script = format!(
        "curl -sf http://far.test/; curl -sf --noproxy '*' http://{FAR}/; getent ahostsv4 secret.test
        echo -n connected > /dev/udp/{FAR}/9
        python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b\"sent\", (\"{FAR}\", 9))'
        echo finished"
    );
    for bench in benches() {
        for grants in [&[][..], &["other.test"]] {
            let nothing = Seen { stdout: "finished\n".into(), ..Seen::default() };
            assert_eq!(confined(&bench, grants, &script), nothing, "{:?}", bench.machine);
        }
        let mut control = unconfined(&bench, &script);
        control.lookups.dedup();
        assert_eq!(control.stdout, "far\nfar\nfinished\n");
        assert_eq!(control.lookups, ["far.test", "secret.test"]);
        assert_eq!(control.datagrams, ["connected", "sent"]);
    }
}

#[test]
fn the_proxy_resolves_a_name_once_and_dials_what_it_checked() {
    // The name's second answer is the near host's loopback.
    let script = "for _ in 1 2; do curl -sf http://changing.test/; done";
    for bench in benches() {
        let seen = confined(&bench, &["changing.test"], script);
        assert_eq!((seen.stdout.as_str(), seen.lookups.len()), ("far\n", 2), "{seen:?}");
        assert_eq!(unconfined(&bench, script).stdout, "far\nnear\n");
    }
}

#[test]
fn a_name_that_leads_to_this_machine_needs_its_address_granted_too() {
    let script = "curl -sf http://near.test/own http://loopback.test/loopback http://far.test/far";
    let names = ["near.test", "loopback.test", "far.test"];
    for bench in benches() {
        assert_eq!(confined(&bench, &names, script).requests, ["far GET /far"]);
        let with_addresses = [&names[..], &[NEAR, "127.0.0.1:80"]].concat();
        let seen = confined(&bench, &with_addresses, script);
        assert_eq!(seen.requests, ["near GET /own", "near GET /loopback", "far GET /far"]);
    }
}

#[test]
fn an_upstream_proxy_does_the_resolving_and_its_password_cannot_be_found() {
    let upstream = format!("http://operator:fake-password@{FAR}:80");
    let search = "cat /proc/{$$,$PPID}/environ 2> /dev/null | grep -qa 'fake-pass[w]ord' && echo found";
    let script = format!("curl -sf http://granted.test/; {search}");
    for bench in benches() {
        for variable in ["http_proxy", "all_proxy"] {
            let seen =
                on_near_host(&bench, &wardsh(&bench, &["granted.test"], &script), &[(variable, &upstream)]);
            assert_eq!(seen.requests, ["far GET http://granted.test/"]);
            assert!(seen.stdout == "far\n" && seen.lookups.is_empty(), "{seen:?}");
        }
        let control = bench.unconfined("bash").args(["-c", search]).env("all_proxy", &upstream).output();
        assert_eq!(control.unwrap().stdout, b"found\n");
    }
}

#[test]
fn a_commands_server_is_closed_to_other_machines_and_in_full_to_the_host() {
    let script = "python3 -uc 'import socket, sys
server = socket.create_server((\"0.0.0.0\", 8000)); print(\"listening\"); sys.stdin.read()'";
    for bench in benches() {
        let seen = confined(&bench, &[], script);
        assert_eq!(seen.stdout, "listening\n");
        assert_eq!(seen.reached_from, if bench.machine.tier == "full" { vec![] } else { vec!["near"] });
        assert_eq!(unconfined(&bench, script).reached_from, ["far", "near"]);
    }
}
