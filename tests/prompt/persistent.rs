//! What the prompt shares with `wardsh shell`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::machine::*;

/// Sends a request, and returns the answer.
fn shell(bench: &Bench, profile: &str) -> impl FnMut(Value) -> Value + use<> {
    let mut command = bench.bare(&["shell", "--tier", "basic", "--profile", &bench.profile(profile)]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut requests, answers) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    std::thread::spawn(move || child.wait());
    let mut answers = BufReader::new(answers).lines();
    move |request| {
        writeln!(requests, "{request}").unwrap();
        answers.next().unwrap().unwrap().parse().unwrap()
    }
}

#[test]
fn a_value_that_is_added_while_the_shell_waits_is_known_at_once() {
    let bench = BASIC.bench();
    let mut ask = shell(&bench, "");
    let (first, second) = ("quince-marmalade-4711", "plum-dumpling-0815");
    bench.write("first", first);
    bench.write("second", second);
    let job = "(until [ -e go ]; do :; done; cat first; echo; touch done) &";
    assert_eq!(ask(json!({"command": format!("cat first; {job}")}))["stdout"], first);
    bench.write(".env", format!("A_TOKEN={first}\n"));
    bench.write("go", "");
    eventually("the job prints", || bench.workspace.join("done").exists());
    bench.write(".env", format!("A_TOKEN={first}\nB_TOKEN={second}\n"));
    let answer = ask(json!({"command": "cat second"}));
    assert_eq!(answer["stdout"].as_str().unwrap().matches("[REDACTED:").count(), 2, "{answer}");
}

#[test]
fn the_shell_ends_if_a_protected_path_cannot_be_put_back() {
    let bench = Machine { outer: Outer::Listener, ..BASIC }.bench();
    bench.write("guarded", "original");
    let change = bench.opaque("echo changed >guarded");
    let mut ask = shell(&bench, "[files]\nprotect = [\"guarded\"]");
    assert_eq!(ask(json!({"command": "x=old"}))["exit_code"], 0);
    // A directory stands where the record of the protected paths was.
    let in_store = |script: &str| bench.bash(&format!("cd ~/.local/state/wardsh/workspaces/*; {script}"));
    eventually("the record is written", || !in_store("cat watched-1.jsonl || :").is_empty());
    in_store("mv watched-1.jsonl saved; mkdir watched-1.jsonl");
    let answer = ask(json!({"command": change}));
    assert!(answer["decision"] == "block" && answer["shell_ended"] == true, "{answer}");
    let next = json!({"command": "echo \"[$x]\"; cat guarded"});
    assert_eq!(ask(next.clone())["decision"], "block");
    in_store("rmdir watched-1.jsonl; mv saved watched-1.jsonl");
    assert_eq!(ask(next)["stdout"], "[]\noriginal");
}

#[test]
fn the_caller_s_timeout_takes_the_place_of_the_profile_s() {
    let bench = BASIC.bench();
    let mut ask = shell(&bench, "timeout = \"50ms\"");
    assert_eq!(ask(json!({"command": "sleep 0.2", "timeout_ms": 60_000}))["exit_code"], 0);
    assert_eq!(ask(json!({"command": "sleep 600"}))["timed_out"], true);
}
