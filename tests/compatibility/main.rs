//! What is released keeps working, as docs/compatibility.md promises.
//!
//! `pinned.txt` has one fact a line about the program's interface. A new fact passes, and a lost one
//! fails. To add a release's facts:
//! `WARDSH_PIN=/path/to/its/wardsh cargo test --test compatibility -- --ignored`

mod answers;
mod facts;
mod rust_api;
mod stored;
#[path = "../support/mod.rs"]
mod support;
mod vocabulary;

use std::collections::BTreeSet;

use facts::Survey;

const PINNED: &str = include_str!("pinned.txt");

fn facts_of(program: &str) -> BTreeSet<String> {
    let take = |part: fn(&mut Survey)| {
        let mut survey = Survey::of(program);
        part(&mut survey);
        survey.facts
    };
    [vocabulary::survey, answers::survey].into_iter().flat_map(take).collect()
}

#[test]
fn every_pinned_fact_still_holds() {
    let facts = facts_of(support::WARDSH);
    let lost: Vec<&str> = PINNED.lines().filter(|fact| !facts.contains(*fact)).collect();
    assert!(lost.is_empty(), "this was released, and no longer holds:\n{}", lost.join("\n"));
    assert!(PINNED.lines().count() > 500);
}

#[test]
#[ignore = "adds to pinned.txt"]
fn pin_a_release() {
    let mut facts = facts_of(&std::env::var("WARDSH_PIN").expect("WARDSH_PIN names the released program"));
    facts.extend(PINNED.lines().map(str::to_owned));
    let text: String = facts.into_iter().map(|fact| fact + "\n").collect();
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/pinned.txt"), text).unwrap();
}
