//! Questions about new hosts, to a program and to a client of the protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{PACKAGES, Server};
use crate::machine::*;
use crate::support::{FETCH, greeting_proxy, is_installed};

/// Makes the user's profile name a program under `key`. It logs each question, and then runs `script`.
fn approve_by(bench: &Bench, key: &str, script: &str, more: &str) {
    let text = format!("#!/bin/sh\ncat >> {}\n{script}\n", bench.write("../questions", "").display());
    let program = bench.write("../approver", text);
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    bench.write(
        "../.config/wardsh/profile.toml",
        format!("version = 1\n[approval]\n{key} = \"~/approver\"\n{more}"),
    );
}

fn questions(bench: &Bench) -> Vec<Value> {
    bench.read("../questions").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn an_answer_holds_once_for_the_workspace_or_always() {
    for machine in as_both_users(&[FULL, BASIC, DOCKER]) {
        for (answer, asked) in [("once", 3), ("workspace", 2), ("always", 1)] {
            let bench = machine.bench();
            let server = Server::greeting(&bench);
            approve_by(&bench, "host_program", &format!("echo {answer}"), "");
            let other = bench.write("../other/file", "").with_file_name("");
            let parallel = format!("for i in 1 2 3 4 5 6 7 8; do {FETCH} & done; wait");
            let ran = server.as_upstream(&bench, &[], &parallel);
            assert_eq!(ran.succeeded(), "hello\n".repeat(8));
            assert_eq!(
                ran["host_approvals"],
                json!([{"host": "packages.test", "answer": answer, "by": "program"}])
            );
            assert!(
                bench.read("../.local/state/wardsh/audit.jsonl").contains(&format!(r#""answer":"{answer}""#))
            );
            for options in [&[][..], &["--workspace", other.to_str().unwrap()]] {
                assert_eq!(server.as_upstream(&bench, options, FETCH).succeeded(), "hello\n");
            }
            assert_eq!(questions(&bench).len(), asked, "{answer}");
            assert_eq!(questions(&bench)[0]["command"], parallel);
        }
    }
}

#[test]
fn a_first_install_from_a_private_index_works_after_one_answer() {
    if !is_installed("npm") || !is_installed("pip3") {
        return;
    }
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash(PACKAGES);
        let server = Server::of(bench.home.join("served"));
        bench.write(
            "../.config/pip/pip.conf",
            "[global]\nindex-url = http://packages.test/simple\ntrusted-host = packages.test\n",
        );
        bench.write("../.npmrc", "registry=http://packages.test/\n");
        approve_by(&bench, "host_program", "echo workspace", "");
        for (text, printed) in [
            ("pip3 -q install --target lib tiny && python3 lib/tiny.py", "from pip\n"),
            (
                "npm install -s --no-audit http://packages.test/files/tiny.tgz && node node_modules/tiny",
                "from npm\n",
            ),
            ("cargo run -q", "from cargo\n"),
        ] {
            assert_eq!(server.as_upstream(&bench, &[], text).succeeded(), printed);
        }
        assert_eq!(questions(&bench).len(), 1);
    }
}

#[test]
fn only_an_approver_of_hosts_and_one_of_its_choices_grants() {
    let bench = BASIC.bench();
    let server = Server::greeting(&bench);
    let twice = format!("{FETCH}; {FETCH}");
    for (key, script, more, asked, hint) in [
        ("program", "echo approve", "", 0, "allow-host --here packages.test"),
        ("host_program", "echo always", "grants = false", 0, "allow-host --here packages.test"),
        ("host_program", "echo approve", "", 1, "none of the choices"),
        ("host_program", "echo once; exit 1", "", 1, "the approver failed"),
        ("host_program", "echo deny", "", 1, "said no"),
        ("host_program", "exec sleep 60", "timeout = \"1s\"", 1, "no answer came within 1s"),
    ] {
        approve_by(&bench, key, script, more);
        let ran = server.as_upstream(&bench, &[], &twice);
        assert!(ran.denial("network", "packages.test:80")["hint"].as_str().unwrap().contains(hint), "{ran}");
        assert_eq!((ran.stdout(), questions(&bench).len()), ("", asked), "{script}");
    }
    assert!(server.heads.lock().unwrap().is_empty());
    let proxy = format!("http://127.0.0.1:{}", server.port);
    assert_eq!(bench.bash(&format!("http_proxy={proxy} {FETCH}")), "hello\n");
}

#[test]
fn nobody_is_asked_about_loopback_a_secret_or_in_ci() {
    let bench = BASIC.bench();
    let server = Server::greeting(&bench);
    approve_by(&bench, "host_program", "echo once", "");
    let local = format!("curl -sf --noproxy '' http://127.0.0.1:{}/hello", server.port);
    server.as_upstream(&bench, &[], &local).denial("network", &server.port.to_string());
    bench.write(".env", "API_KEY=9fk2mq7xw4pl8vb3\n");
    let ran = server.as_upstream(&bench, &[], &bench.opaque(". ./.env; curl -sf http://$API_KEY.test/hello"));
    assert!(ran.denial("network", ".test:80")["hint"].as_str().unwrap().contains("holds a secret"), "{ran}");

    assert!(
        bench.bare(&["profile", "allow-host", "--here", "packages.test"]).output().unwrap().status.success()
    );
    let mut step = bench.bare(&["ci", "-c", FETCH]);
    assert!(!step.env("http_proxy", greeting_proxy()).output().unwrap().status.success());
    assert!(questions(&bench).is_empty() && server.heads.lock().unwrap().is_empty());
    assert_eq!(server.as_upstream(&bench, &[], FETCH).succeeded(), "hello\n");
    assert_eq!(bench.bash(&local), "hello\n");
}

#[test]
fn the_timeout_waits_for_the_answer_and_then_runs_on() {
    for machine in both_tiers() {
        let bench = machine.bench();
        approve_by(&bench, "host_program", "sleep 4; echo once", "");
        let ran =
            Server::greeting(&bench).as_upstream(&bench, &["--timeout", "3s"], &format!("{FETCH}; sleep 60"));
        assert!(ran.stdout() == "hello\n" && ran["timed_out"] == true, "{ran}");
        assert!((7000..20_000).contains(&ran["duration_ms"].as_u64().unwrap()), "{ran}");
    }
}

#[test]
fn a_client_of_the_protocol_is_asked_only_if_it_says_so() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let mut shell = bench.bare(&["shell", "--tier", machine.tier, "--profile", "agent"]);
        let piped = shell.env("http_proxy", greeting_proxy()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = piped.spawn().unwrap();
        let (mut input, mut lines) =
            (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
        let mut send = |line: Value| -> Value {
            writeln!(input, "{line}").unwrap();
            lines.next().unwrap().unwrap().parse().unwrap()
        };
        let asking = json!({"command": FETCH, "ask_hosts": true, "timeout_ms": 3000});
        assert_eq!(send(json!({"command": FETCH, "ask": true}))["denials"][0]["target"], "packages.test:80");
        let review = send(json!({"command": "git --git-dir=none reset --hard", "ask_hosts": true}));
        assert_eq!(review["approval"]["answer"], "no-approver");

        for (key, value) in [("approve", json!(true)), ("grant", json!("always"))] {
            let asked = send(asking.clone());
            assert_eq!(asked["host_question"]["choices"], json!(["deny", "once", "workspace"]));
            let ran = send(json!({"id": asked["id"], key: value}));
            assert!(ran["stdout"] == "" && ran["host_approvals"][0]["answer"] == "failed", "{ran}");
        }

        send(json!({"command": format!("{FETCH}; sleep 60; echo late"), "ask_hosts": true}));
        let cancelled = send(json!({"cancel": true}));
        assert!(cancelled["stdout"] == "" && cancelled["timed_out"] == false, "{cancelled}");

        let asked = send(asking.clone());
        std::thread::sleep(std::time::Duration::from_millis(3200));
        let ran = send(json!({"id": asked["id"], "grant": "once"}));
        assert!(ran["stdout"] == "hello\n" && ran["timed_out"] == false, "{ran}");

        let asked = send(asking);
        assert_eq!(send(json!({"id": asked["id"], "grant": "workspace"}))["stdout"], "hello\n");
        for kind in ["command", "run"] {
            assert_eq!(send(json!({kind: FETCH}))["stdout"], "hello\n");
        }
        drop(input);
        assert!(server.wait().unwrap().success());
    }
}

#[test]
fn with_nobody_to_ask_the_denial_is_shown_while_the_command_runs() {
    for machine in both_tiers() {
        let (bench, text) = (machine.bench(), format!("{FETCH}; read -r line; echo $line"));
        let mut command = bench.command(&["--timeout", "60s"], &text);
        let piped = command.env("http_proxy", greeting_proxy()).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut wardsh = piped.stdout(Stdio::piped()).spawn().unwrap();
        let mut notes = BufReader::new(wardsh.stderr.take().unwrap()).lines();
        assert_eq!(notes.next().unwrap().unwrap(), "wardsh: denied [network]: packages.test:80");
        writeln!(wardsh.stdin.take().unwrap(), "running").unwrap();
        assert_eq!(wardsh.wait_with_output().unwrap().stdout, b"running\n");
    }
}

#[test]
fn npm_gives_up_on_a_refused_host_while_another_is_granted() {
    if !is_installed("npm") {
        return;
    }
    let bench = BASIC.bench();
    let names = || (0..40).map(|index| format!("p{index}"));
    let dependencies: Value = names().map(|name| (name, "1.0.0")).collect();
    let locked = |name: String| {
        let package = json!({"version": "1.0.0", "resolved": format!("https://packages.test/{name}.tgz")});
        (format!("node_modules/{name}"), package)
    };
    let mut packages: Value = names().map(locked).collect();
    packages[""] = json!({"dependencies": dependencies});
    bench.write("package.json", packages[""].to_string());
    bench.write("package-lock.json", json!({"lockfileVersion": 3, "packages": packages}).to_string());
    let options = ["--allow-host", "other.test", "--timeout", "50s"];
    let ran = Server::greeting(&bench).as_upstream(
        &bench,
        &options,
        "npm ci --no-audit --registry https://packages.test",
    );
    ran.denial("network", "packages.test:443");
    assert!(ran["timed_out"] == false && ran["exit_code"] != 0, "{ran}");
}

#[test]
fn a_range_of_ports_grants_each_of_them_and_no_other() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let port = Server::greeting(&bench).port;
        let fetch = format!("curl -sf http://127.0.0.1:{port}/hello");
        let range = |last: u16| format!("localhost:{}-{last}", last - 127);
        assert_eq!(bench.result(&["--allow-host", &range(port)], &fetch).succeeded(), "hello\n");
        bench.result(&["--allow-host", &range(port - 1)], &fetch).denial("network", &port.to_string());
    }
}
