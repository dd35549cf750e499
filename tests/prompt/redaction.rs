//! Secrets stay off the screen, and nothing else is kept waiting.

use crate::machine::*;
use crate::person::Person;

fn random(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

pub fn token() -> String {
    format!("ghp_{}", random(36))
}

#[test]
fn secrets_are_replaced_also_before_a_pause_and_in_the_background() {
    let (bench, token, body) = (BASIC.bench(), token(), random(64));
    bench.write("token", &token);
    let edge = |word: &str| format!("-----{word} PRIVATE KEY-----");
    bench.write("notes", format!("{}\n{body}\n{body}\n{}\n", edge("BEGIN"), edge("END")));
    let mut person = Person::at(&bench, "");
    assert!(person.runs("cat notes").starts_with("[REDACTED:"));
    person.enters("cat token; read x").sees("[REDACTED:github-token]");
    person.types("\r").sees_prompt();
    person.runs("(until [ -e go ]; do sleep 0.01; done; cat token; echo) &");
    bench.write("go", "");
    person.sees("[REDACTED:github-token]");

    // What was shown before a pause cannot be taken back, but the rest is still replaced.
    person.enters("rm go; head -c 10 token; until [ -e go ]; do sleep 0.01; done; tail -c +11 token; echo");
    person.sees(&token[..10]);
    bench.write("go", "");
    assert!(person.sees_prompt().starts_with("[REDACTED:github-token]"));
    assert!(!person.transcript().contains(&token[10..]) && !person.transcript().contains(&body));
}

#[test]
fn a_question_and_each_echoed_key_appear_without_more_output() {
    let (bench, token) = (BASIC.bench(), token());
    let mut person = Person::at(&bench, "");
    person.enters("printf 'Name of the sk'; head -n 1 >typed").sees("Name of the sk");
    for key in token.chars() {
        assert_eq!(person.types(key.to_string()).sees(&key.to_string()), "");
    }
    person.types("\r").sees_prompt();
    assert_eq!(bench.read("typed").trim(), token);
}
