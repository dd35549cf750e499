//! The JSON Lines protocol of `wardsh shell`. tests/confined/persistent.rs covers its shell.

mod support;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};
use support::{Scratch, json, with_input};

const SECRET: &str = "9fK2mQ7xW4pL8vB3";
/// Needs review, and fails harmlessly.
const REVIEWED: &str = "git --git-dir=none reset --hard; touch ran";

struct Client {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Client {
    fn start(scratch: &Scratch, options: &[&str]) -> Self {
        let mut server = scratch
            .wardsh(&["shell"])
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { lines: BufReader::new(server.stdout.take().unwrap()).lines(), server }
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn receive(&mut self) -> Value {
        self.lines.next().unwrap().unwrap().parse().unwrap()
    }

    fn ask(&mut self, line: impl std::fmt::Display) -> Value {
        self.send(line);
        self.receive()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        assert!(self.server.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn check_and_redact_answer_as_their_subcommands_do() {
    let scratch = Scratch::new();
    scratch.write(".env", format!("API_KEY={SECRET}"));
    let mut client = Client::start(&scratch, &[]);
    for has_shell in [false, true] {
        for text in ["ls", REVIEWED, "eval \"$(./tool)\"", ""] {
            let expected = json(&scratch.wardsh(&["check", "--json", "--", text]).output().unwrap());
            assert_eq!(client.ask(json!({"check": text})), expected, "{has_shell}");
        }
        let text = format!("key {SECRET}\n");
        let expected = json(&with_input(&mut scratch.wardsh(&["redact", "--json"]), &text));
        assert_eq!(
            (client.ask(json!({"redact": text})), &expected["text"]),
            (expected.clone(), &json!("key [REDACTED:known-secret]\n"))
        );
        client.ask(json!({"command": ":"}));
    }
}

#[test]
fn a_check_takes_a_tools_other_arguments_and_directory() {
    let scratch = Scratch::new();
    scratch.write(".env", format!("API_KEY={SECRET}"));
    let mut client = Client::start(&scratch, &[]);
    let mut rule = |request: Value| client.ask(request)["findings"][0]["rule"].clone();
    assert_eq!(rule(json!({"check": "", "arguments": {"text": "git reset --hard"}})), Value::Null);
    assert_eq!(rule(json!({"check": "", "arguments": {"text": SECRET}})), "secret-in-command");
    assert_eq!(rule(json!({"check": "rm -rf *", "directory": "build"})), Value::Null);
    assert_eq!(rule(json!({"check": "rm -rf *", "directory": "~"})), "wipe-system");
    assert_eq!(rule(json!({"run": "ls", "directory": "build"})), "bad-request");
}

#[test]
fn a_checks_directory_is_judged_where_its_links_lead() {
    let scratch = Scratch::new();
    scratch.write("build/a/b/file", "");
    scratch.write("../documents/file", "");
    for (link, target) in [
        ("home", scratch.home.to_str().unwrap()),
        ("chain", "home"),
        ("documents", "../documents"),
        ("deep", "build/a/b"),
        ("out", "build"),
        ("circle", "circle"),
    ] {
        std::os::unix::fs::symlink(target, scratch.workspace.join(link)).unwrap();
    }
    let absolute = scratch.workspace.join("home");
    let mut client = Client::start(&scratch, &[]);
    let mut check = |directory: &str| client.ask(json!({"check": "rm -rf *", "directory": directory}));
    let to_home = ["home", "chain/", "~/project/home", "documents/..", "deep/../..", "deep/../home"];
    for directory in to_home.into_iter().chain(absolute.to_str()) {
        assert_eq!(check(directory)["findings"][0]["rule"], "wipe-system", "{directory}");
    }
    assert_ne!(check("home/not-made-yet")["decision"], "allow");
    for directory in ["out", "deep", "out/not-made-yet", "circle"] {
        assert_eq!(check(directory)["decision"], "allow", "{directory}");
    }
}

#[test]
fn run_gets_a_fresh_bash_beside_the_shell_and_can_be_undone() {
    let scratch = Scratch::new();
    scratch.write("notes", "mine");
    let mut client = Client::start(&scratch, &[]);
    client.ask(json!({"command": "x=kept"}));
    let ran = client.ask(json!({"run": "echo \"[$x]\"; cat; rm notes", "version": 1}));
    assert_eq!((&ran["stdout"], &ran["changes"][0]["kind"]), (&json!("[]\n"), &json!("deleted")));
    assert_eq!(client.ask(json!({"undo": ran["undo_id"]}))["restored"], json!(["notes"]));
    assert_eq!(scratch.read("notes"), "mine");
    assert_eq!(client.ask(json!({"undo": "77"}))["findings"][0]["rule"], "wardsh-failed");
    assert_eq!(client.ask(json!({"run": "sleep 300", "timeout_ms": 100}))["timed_out"], true);
    client.send(json!({"run": "sleep 300"}));
    assert_eq!(client.ask(json!({"cancel": true}))["signal"], 15);
    assert_eq!(client.ask(json!({"command": "echo $x"}))["stdout"], "kept\n");
}

#[test]
fn only_a_yes_to_the_open_question_approves() {
    for kind in ["run", "command"] {
        let scratch = Scratch::new();
        let mut client = Client::start(&scratch, &[]);
        assert_eq!(client.ask(json!({kind: REVIEWED}))["approval"]["answer"], "no-approver");
        for (id, reply, expected) in [
            (1, json!({"id": 1, "approve": false}), "denied"),
            (2, json!({"cancel": true}), "denied"),
            (3, json!({"id": 3, "approve": true}), "approved"),
        ] {
            let asked = client.ask(json!({kind: REVIEWED, "ask": true}));
            assert_eq!((&asked["id"], &asked["question"]["command"]), (&json!(id), &json!(REVIEWED)));
            client.send(json!({"id": id - 1, "approve": true}));
            assert_eq!(client.ask(reply)["approval"]["answer"], expected);
            assert_eq!(scratch.workspace.join("ran").exists(), expected == "approved");
        }
    }
}

#[test]
fn a_line_that_is_no_request_is_refused_and_the_next_is_served() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &["--timeout", "3s"]);
    for line in [
        "",
        "ls",
        "{}",
        r#"{"run": "ls", "check": "ls"}"#,
        r#"{"run": [108]}"#,
        r#"{"run": "ls", "version": 2}"#,
    ] {
        assert_eq!(client.ask(line)["findings"][0]["rule"], "bad-request", "{line}");
    }
    assert_eq!(client.ask(r#"{"run": "echo \ud800"}"#)["findings"][0]["rule"], "invalid-utf8");
    let described = client.ask("\u{feff}{\"describe\": true}\r");
    assert_eq!((&described["version"], &described["timeout_ms"]), (&json!(1), &json!(3000)));
}
