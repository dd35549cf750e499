//! `wardsh mcp` in raw JSON-RPC. python/tests/test_mcp.py covers more, with the official client.

mod support;

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{FETCH, Scratch, greeting_proxy, stderr};

const DISCARD: &str = "git reset --hard";

struct Client {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// What each request carries where there is no handshake.
    meta: Value,
    last_id: u32,
}

impl Client {
    fn start(scratch: &Scratch, flags: &[&str], meta: Value) -> Self {
        let mut command = scratch.wardsh(&["mcp"]);
        command.env("http_proxy", greeting_proxy());
        let mut server = command.args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        Self { server, lines, meta, last_id: 0 }
    }

    fn stateless(scratch: &Scratch, capabilities: Value) -> Self {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        Self::start(scratch, &[], meta)
    }

    fn with_handshake(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut client = Self::start(scratch, flags, json!({}));
        let (capabilities, name) = (json!({"elicitation": {}}), json!({"name": "test", "version": "1"}));
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": name});
        client.request("initialize", hello);
        assert_eq!(client.receive()["result"]["protocolVersion"], "2025-06-18");
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.server.stdin.as_ref().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, mut params: Value) {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
    }

    fn receive(&mut self) -> Value {
        self.lines.next().unwrap().unwrap().parse().unwrap()
    }

    fn call(&mut self, params: Value) -> Value {
        self.request("tools/call", params);
        self.receive()["result"].take()
    }

    fn open_shell(&mut self) -> Value {
        self.call(json!({"name": "open_shell"}))["structuredContent"]["shell"].take()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}

fn run(command: &str) -> Value {
    json!({"name": "run_shell", "arguments": {"command": command}})
}

fn run_in(shell: &Value, command: &str) -> Value {
    json!({"name": "run_shell", "arguments": {"command": command, "shell": shell}})
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

fn repository_with_an_edit() -> Scratch {
    let scratch = Scratch::new();
    let script = "git init -q; echo old > notes; git add notes
        git -c user.name=test -c user.email=test@example.com commit -qm notes && echo new > notes";
    assert!(scratch.program("sh").args(["-c", script]).status().unwrap().success());
    scratch
}

fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn lists_runs_and_rejects_what_it_does_not_know() {
    let scratch = Scratch::new();
    let mut client = Client::stateless(&scratch, json!({}));
    client.request("tools/list", json!({}));
    let listed = client.receive();
    let names: Vec<_> =
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["run_shell", "check_command", "open_shell", "close_shell"]);

    let mut widened = run("echo hi >> made");
    widened["arguments"]["profile"] = json!("container");
    assert_eq!(client.call(widened)["isError"], true);
    assert_eq!(client.call(run("echo hi >> made; cat made"))["structuredContent"]["stdout"], "hi\n");
}

#[test]
fn an_oversized_command_is_refused_and_the_server_goes_on() {
    let scratch = Scratch::new();
    let mut client = Client::stateless(&scratch, json!({}));
    for shell in [Value::Null, client.open_shell()] {
        let padded = |length| run_in(&shell, &format!("echo hi #{}", "x".repeat(length)));
        assert_eq!(client.call(padded(2 << 20))["structuredContent"]["decision"], "block");
        assert_eq!(client.call(padded(200 << 10))["structuredContent"]["stdout"], "hi\n");
    }
}

#[test]
fn a_repeated_call_carries_the_approval_once() {
    let scratch = repository_with_an_edit();
    let mut client = Client::stateless(&scratch, json!({"elicitation": {"form": {}}}));
    let mut asked = client.call(run(DISCARD));
    assert_eq!(asked["resultType"], "input_required");
    assert_eq!(scratch.read("notes"), "new\n");

    let mut again = run(DISCARD);
    again["requestState"] = asked["requestState"].take();
    again["inputResponses"] = json!({"approve": yes()});
    assert_eq!(client.call(again.clone())["isError"], false);
    assert_eq!(scratch.read("notes"), "old\n");
    scratch.write("notes", "newer\n");
    assert_eq!(client.call(again)["isError"], true);
    assert_eq!(scratch.read("notes"), "newer\n");
}

#[test]
fn a_client_without_forms_is_not_asked() {
    let scratch = repository_with_an_edit();
    let mut client = Client::stateless(&scratch, json!({"elicitation": {"url": {}}}));
    assert_eq!(client.call(run(DISCARD))["structuredContent"]["approval"]["answer"], "no-approver");
    assert_eq!(client.call(run("cat notes"))["structuredContent"]["stdout"], "new\n");
}

#[test]
fn an_older_client_is_asked_directly_and_a_cancelled_question_is_withdrawn() {
    let scratch = repository_with_an_edit();
    let mut client = Client::with_handshake(&scratch, &["--timeout=1m"]);
    let shell = client.open_shell();
    client.request("tools/call", run_in(&shell, DISCARD));
    let form = client.receive();
    assert_eq!(form["method"], "elicitation/create");
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": client.last_id}}));
    assert_eq!(client.receive()["params"]["requestId"], form["id"]);
    client.send(json!({"id": form["id"], "result": yes()}));
    assert_eq!(client.call(run_in(&shell, "cat notes"))["structuredContent"]["stdout"], "new\n");

    client.request("tools/call", run_in(&shell, DISCARD));
    let form = client.receive();
    client.send(json!({"id": form["id"], "result": yes()}));
    assert_eq!(client.receive()["result"]["structuredContent"]["approval"]["answer"], "approved");
    assert_eq!(scratch.read("notes"), "old\n");
}

#[test]
fn a_command_cannot_write_to_the_servers_input() {
    let scratch = Scratch::new();
    scratch.write("open.sh", ": >> /proc/$1/fd/$2 && echo opened");
    // The tier in which a command can see the server.
    let mut client = Client::with_handshake(&scratch, &["--tier", "basic"]);
    let server = client.server.id();
    let mut open =
        |target: &str| client.call(run(&format!("sh open.sh {target}")))["structuredContent"].take();
    assert_eq!(open("self 1")["stdout"], "opened\n");
    let denied = open(&format!("{server} 0"));
    assert!(denied["stderr"].as_str().unwrap().contains("Permission denied"), "{denied}");
}

#[test]
fn commands_and_shells_end_with_the_server() {
    for is_killed in [false, true] {
        let scratch = Scratch::new();
        let mut client = Client::stateless(&scratch, json!({}));
        let hold = |name| format!("flock {name} sh -c 'touch {name}.held; sleep 120'");
        let (idle, busy) = (client.open_shell(), client.open_shell());
        client.call(run_in(&idle, &format!("{} &", hold("background"))));
        client.request("tools/call", run_in(&busy, &hold("foreground")));
        client.request("tools/call", run(&hold("one-off")));
        let locks = ["background", "foreground", "one-off"].map(|name| scratch.workspace.join(name));
        let count_held = || locks.iter().filter(|lock| File::open(lock).unwrap().try_lock().is_err()).count();
        eventually(|| locks.iter().all(|lock| lock.with_extension("held").exists()));
        assert_eq!(count_held(), 3);
        if is_killed {
            client.server.kill().unwrap();
            eventually(|| count_held() == 0);
        } else {
            assert!(client.server.wait().unwrap().success());
            assert_eq!(count_held(), 0);
        }
    }
}

#[test]
fn a_workspace_that_is_swapped_for_a_link_is_not_followed() {
    let scratch = Scratch::new();
    let [named, other] = ["named", "other"].map(|name| scratch.root().join(name));
    std::fs::create_dir(&named).unwrap();
    let mut client = Client::with_handshake(&scratch, &["--workspace", named.to_str().unwrap()]);
    assert_eq!(client.call(run("true"))["isError"], false);
    std::fs::rename(&named, &other).unwrap();
    std::os::unix::fs::symlink(&other, &named).unwrap();
    assert_eq!(client.call(run("touch made"))["isError"], true);
    assert!(!other.join("made").exists());
}

#[test]
fn a_bad_profile_stops_the_server_at_once() {
    let scratch = Scratch::new();
    let output = scratch.wardsh(&["mcp", "--profile", "no-such-profile"]).output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(stderr(&output).contains("no-such-profile") && output.stdout.is_empty());
    assert!(scratch.wardsh(&["mcp", "--profile", "agent"]).status().unwrap().success());
}

#[test]
fn a_job_lasts_between_calls_and_ends_with_the_server() {
    let scratch = Scratch::new();
    let mut client = Client::stateless(&scratch, json!({}));
    let started = client.call(run("(trap 'touch ended' TERM; sleep 100 & wait) & echo $! > pid"));
    assert_eq!(started["structuredContent"]["ended_background_jobs"], false, "{started}");
    assert_eq!(client.call(run("kill -0 $(cat pid)"))["structuredContent"]["exit_code"], 0);
    assert!(!scratch.workspace.join("ended").exists());
    drop(client);
    eventually(|| scratch.workspace.join("ended").exists());
}

#[test]
fn a_new_host_is_put_to_the_user_and_only_a_choice_grants_it() {
    let scratch = Scratch::new();
    let chosen = |action: &str| json!({"action": action, "content": {"grant": "once"}});
    for (result, printed) in [(yes(), ""), (chosen("decline"), ""), (chosen("accept"), "hello\n")] {
        let mut client = Client::with_handshake(&scratch, &[]);
        client.request("tools/call", run(FETCH));
        let form = client.receive();
        assert!(form["params"]["message"].as_str().unwrap().contains("reach packages.test?"), "{form}");
        assert_eq!(form["params"]["requestedSchema"]["properties"]["grant"]["default"], "deny");
        client.send(json!({"id": form["id"], "result": result}));
        assert_eq!(client.receive()["result"]["structuredContent"]["stdout"], printed);

        let (mut client, mut call) = (Client::stateless(&scratch, json!({"elicitation": {}})), run(FETCH));
        call["requestState"] = client.call(call.clone())["requestState"].take();
        call["inputResponses"] = json!({"approve": result});
        assert_eq!(client.call(call)["structuredContent"]["stdout"], printed);
    }
    let refused = Client::stateless(&scratch, json!({})).call(run(FETCH));
    assert_eq!(refused["structuredContent"]["denials"][0]["target"], "packages.test:80");
}
