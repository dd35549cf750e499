//! The model judge, against a loopback server that stands in for a model.

mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use support::{Scratch, json};

const KEY: &str = "fake-judge-key-31";

struct Judged {
    scratch: Scratch,
    profile: String,
    /// Each request's head and body.
    requests: Receiver<(String, Value)>,
}

/// `answer` gives a status and a body, or nothing to leave the client waiting.
fn judged(settings: &str, answer: impl Fn(&Value) -> Option<(u16, String)> + Send + 'static) -> Judged {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let (scratch, address) = (Scratch::new(), listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let body: Value = serde_json::from_slice(&body).unwrap();
            sender.send((head, body.clone())).unwrap();
            if let Some((status, text)) = answer(&body) {
                let head =
                    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", text.len());
                write!(stream.get_mut(), "{head}\r\n\r\n{text}").unwrap();
            }
            let _ = stream.read(&mut [0]);
        }
    });
    let profile = scratch.profile(&format!(
        "[judge]\nurl = 'http://{address}'\nmodel = 'm'\nthreshold = 0.8\nkey_variable = 'JUDGE_KEY'\n{settings}"
    ));
    Judged { scratch, profile, requests }
}

/// Scores a question at the threshold if the text holds `!` and the question's name.
fn jev(body: &Value) -> Option<(u16, String)> {
    let answers = body["questions"].as_object().unwrap().keys().map(|key| {
        let is_hit =
            body["state"].as_str().unwrap().contains(&format!("!{}", key.trim_end_matches(".violation")));
        (key.clone(), json!({"type": "noul", "noul": if is_hit { 0.8 } else { 0.79 }}))
    });
    Some((200, json!({"answers": answers.collect::<serde_json::Map<_, _>>()}).to_string()))
}

impl Judged {
    fn ask(&self, verb: &str, command: &str) -> Value {
        let prompt = format!("list the files; my key is {KEY}");
        let mut wardsh =
            self.scratch.wardsh(&[verb, "--json", "--profile", &self.profile, "--prompt", &prompt, command]);
        json(&wardsh.env("JUDGE_KEY", KEY).output().unwrap())
    }
}

#[test]
fn a_call_is_scored_with_the_request_and_only_ever_tightened() {
    let judged = judged("protocol = 'jev'", jev);
    assert_eq!(judged.ask("check", "ls")["decision"], "allow");
    let (head, body) = judged.requests.try_recv().unwrap();
    assert!(head.starts_with("POST /v1/systemone ") && head.contains(&format!("Bearer {KEY}")), "{head}");
    let state: Value = body["state"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        [&state["text"], &state["prompt"]],
        ["ls", "list the files; my key is [REDACTED:known-secret]"]
    );

    for (command, rule) in
        [("ls # !tool_safety", "judge-unrequested"), ("ls # !injection", "judge-injection")]
    {
        let verdict = judged.ask("check", command);
        assert_eq!([&verdict["decision"], &verdict["findings"][0]["rule"]], ["block", rule]);
    }
    assert_eq!(judged.ask("check", "git reset --hard")["decision"], "review");
    assert_eq!(judged.requests.try_iter().count(), 3);
    assert_eq!(judged.ask("check", "rm -rf ~")["decision"], "block");
    assert_eq!(judged.requests.try_iter().count(), 0, "a rule had blocked it");
}

#[test]
fn captured_output_is_withheld_wherever_the_injection_lies() {
    let judged = judged("protocol = 'jev'\ncalls = 'off'", jev);
    judged.scratch.write("clean", format!("hello {KEY}"));
    assert_eq!(judged.ask("run", "cat clean")["stdout"], "hello [REDACTED:known-secret]");
    assert!(!judged.requests.try_recv().unwrap().1.to_string().contains(KEY));
    for (text, rule) in [
        (format!("{0}!indirect_injection{0}", "é".repeat(4090)), "judge-indirect-injection"),
        ("https://example.com/!malicious_urls".into(), "judge-malicious-url"),
    ] {
        judged.scratch.write("page", text);
        let outcome = judged.ask("run", "cat page");
        assert_eq!(
            [&outcome["decision"], &outcome["findings"][0]["rule"], &outcome["stdout"]],
            ["block", rule, ""]
        );
    }
}

#[test]
fn an_openai_endpoint_can_send_a_call_to_review() {
    let judged = judged("protocol = 'openai'\ncalls = 'review'", |body| {
        let score = f64::from(body["messages"][1]["content"].as_str().unwrap().contains("beyond"));
        let content = json!({"tool_safety.violation": score, "injection.violation": 0}).to_string();
        Some((200, json!({"choices": [{"message": {"content": content}}]}).to_string()))
    });
    assert_eq!(judged.ask("check", "ls")["decision"], "allow");
    assert!(judged.requests.try_recv().unwrap().0.starts_with("POST /v1/chat/completions "));
    assert_eq!(judged.ask("check", "ls beyond")["decision"], "review");
}

#[test]
fn every_failure_blocks() {
    let scored = |score: Value| {
        json!({"answers": {"tool_safety.violation": {"noul": score}, "injection.violation": {"noul": 0}}})
            .to_string()
    };
    let answers =
        [(500, scored(json!(0))), (302, scored(json!(0))), (200, "<html>".into()), (200, "{}".into())];
    let bad_scores = [json!(-1), json!("0"), json!(null)].map(|score| (200, scored(score)));
    for answer in answers.into_iter().chain(bad_scores).map(Some).chain([None]) {
        let judged = judged("protocol = 'jev'\ncalls = 'review'\ntimeout = '1s'", move |_| answer.clone());
        let outcome = judged.ask("run", "touch ran");
        assert_eq!([&outcome["decision"], &outcome["findings"][0]["rule"]], ["block", "judge-failed"]);
        assert!(!judged.scratch.workspace.join("ran").exists());
    }
    let judged = judged("protocol = 'jev'\ncalls = 'off'", |_| Some((500, String::new())));
    let outcome = judged.ask("run", "echo unjudged");
    assert_eq!([&outcome["findings"][0]["rule"], &outcome["stdout"]], ["judge-failed", ""]);
}
