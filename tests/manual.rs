//! Types the manual's terminal examples, and compares what comes back.

mod support;

use std::path::Path;

use support::{Scratch, WARDSH, stdout};

fn examples_hold(page: &str) {
    let blocks: Vec<&str> =
        page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let scratch = Scratch::new();
        assert!(scratch.program("git").args(["init", "-q"]).status().unwrap().success());
        let path = format!("{}:/usr/bin:/bin", Path::new(WARDSH).parent().unwrap().display());
        for step in format!("\n{block}").split("\n$ ").skip(1) {
            let (typed, expected) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = scratch.program("bash");
            let shown = stdout(
                &shell.args(["-c", &format!("exec 2>&1; {typed}")]).env("PATH", &path).output().unwrap(),
            );
            assert_eq!(shown.trim_end(), expected.trim_end(), "$ {typed}");
        }
    }
}

#[test]
fn the_readme_shows_what_happens() {
    examples_hold(include_str!("../README.md"));
}

#[test]
fn the_pages_on_undo_and_the_gate_show_what_happens() {
    examples_hold(include_str!("../docs/undo.md"));
    examples_hold(include_str!("../docs/exec-gate.md"));
}
