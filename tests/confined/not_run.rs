//! `WARDSH_TEST_REQUIRE`, with which `.ci/run` turns `NOT RUN` into a failure.

use std::process::{Command, Output};

use crate::machine::*;
use crate::support::{Scratch, is_installed, stderr, stdout};

const SWITCH: &str = "WARDSH_TEST_REQUIRE";
/// Tells a second run of this program which thing to go without.
const LACKS: &str = "WARDSH_TEST_LACKS";

#[track_caller]
fn assert_fails_only_if(must_fail: bool, output: &Output) {
    let printed = stdout(output) + &stderr(output);
    assert_eq!(output.status.success(), !must_fail, "{printed}");
    assert!(printed.contains(if must_fail { SWITCH } else { "NOT RUN: " }), "{printed}");
}

fn go_without(thing: &str) {
    match thing {
        "tools" => assert!(!is_installed("a-program-that-no-machine-has")),
        "root" => {
            if nix::unistd::geteuid().is_root() {
                nix::unistd::seteuid(NOBODY.into()).unwrap();
            }
            assert_eq!(as_both_users(&[BASIC]).len(), 1);
        }
        _ => say_not_run("what this kernel cannot do"),
    }
}

#[test]
fn a_test_fails_if_it_lacks_what_is_required() {
    if let Ok(thing) = std::env::var(LACKS) {
        return go_without(&thing);
    }
    for thing in ["tools", "root", "kernel"] {
        for required in ["", "tools", "tools,root"] {
            let output = Command::new(std::env::current_exe().unwrap())
                .args(["--exact", "not_run::a_test_fails_if_it_lacks_what_is_required"])
                .envs([(LACKS, thing), (SWITCH, required)])
                .output()
                .unwrap();
            assert_fails_only_if(required.contains(thing), &output);
        }
    }
}

#[test]
fn the_lint_script_fails_without_shellcheck_if_tools_are_required() {
    let scratch = Scratch::new();
    scratch.write(".ci/workflows", include_str!("../../.ci/workflows"));
    // The only program on PATH, so no linter is found or installed.
    std::os::unix::fs::symlink("/usr/bin/dirname", scratch.home.join("dirname")).unwrap();
    for required in ["", "tools", "tools,root"] {
        let mut lint = scratch.program("/bin/bash");
        let output = lint.arg(".ci/workflows").env("PATH", &scratch.home).env(SWITCH, required).output();
        assert_fails_only_if(!required.is_empty(), &output.unwrap());
    }
}
