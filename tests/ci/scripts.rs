//! In a GitLab `script:`, in a shebang, and inside itself.

use crate::machine::{BASIC, Bench, both_tiers};
use crate::support::{stderr, stdout};

#[test]
fn a_gitlab_job_has_its_checkout_and_variables_but_not_its_token() {
    for bench in both_tiers().into_iter().map(|machine| machine.bench()) {
        let script = "echo \"$CI_COMMIT_REF_NAME $1 ${CI_JOB_TOKEN-none}\" | tee ../top\ncurl -sf http://packages.test\n";
        bench.write("ci/build.sh", script);
        let mut line = bench.bare(&["ci", "--tier", bench.machine.tier, "build.sh", "--audit"]);
        line.current_dir(bench.workspace.join("ci")).env("CI_PROJECT_DIR", &bench.workspace);
        let output =
            line.env("CI_COMMIT_REF_NAME", "main").env("CI_JOB_TOKEN", "q7Lw2xVb9TnR4mKe").output().unwrap();
        assert_eq!((output.status.code(), &*bench.read("top")), (Some(22), "main --audit none\n"));
        for note in [
            "wardsh: build.sh:2: denied [network]: packages.test:80",
            "wardsh: build.sh:1: withheld: CI_JOB_TOKEN",
        ] {
            assert!(stderr(&output).contains(note), "{}", stderr(&output));
        }
    }
}

fn with_shebang(bench: &Bench, name: &str, shebang: &str, body: &str) {
    let wardsh = bench.root().join("wardsh");
    bench.write("draft", format!("#!{}\n{body}\n", shebang.replace("wardsh", wardsh.to_str().unwrap())));
    // Another thread's fork could still hold a file that we wrote, and keep it from starting.
    bench.bash(&format!("install draft {name}"));
}

#[test]
fn a_shebang_works_with_and_without_options() {
    let bench = BASIC.bench();
    for (shebang, phrase) in [
        ("wardsh ci", "sesame"),
        ("wardsh ci --secret PHRASE --timeout 1m", "[REDACTED:known-secret]"),
        ("/usr/bin/env -S wardsh ci --secret PHRASE", "[REDACTED:known-secret]"),
    ] {
        with_shebang(&bench, "build", shebang, "echo \"$0 $# $1 $PHRASE\"\ntouch ~/planted\necho on");
        let output =
            bench.unconfined("sh").args(["-c", "./build -c 'b c'"]).env("PHRASE", "sesame").output().unwrap();
        assert_eq!(stdout(&output), format!("./build 2 -c {phrase}\n"), "{}", stderr(&output));
        assert!(!bench.home.join("planted").exists());
    }
}

#[test]
fn inside_a_step_the_outer_options_hold_and_it_says_so() {
    for bench in both_tiers().into_iter().map(|machine| machine.bench()) {
        with_shebang(&bench, "plain", "wardsh ci", "echo \"plain $1\"; false; echo on");
        with_shebang(&bench, "wide", "/usr/bin/env -S wardsh ci --workspace ..", "touch ../planted");
        let run = |line| bench.bare(&["ci", "--tier", bench.machine.tier, "-c", line]).output().unwrap();
        let plain = run("./plain a");
        assert_eq!((plain.status.code(), &*stdout(&plain), &*stderr(&plain)), (Some(1), "plain a\n", ""));
        assert!(stderr(&run("./wide")).contains("whose options hold"));
        assert!(!bench.home.join("planted").exists());
    }
}

#[test]
fn the_variable_that_marks_a_step_does_not_switch_the_sandbox_off() {
    // The outer filter sets no_new_privs, as a hardened container does.
    let bench = crate::machine::Machine { landlock_abi: None, ..crate::machine::DOCKER }.bench();
    let output = bench.bare(&["ci", "-c", "touch ~/planted"]).env("WARDSH_CI", "ci").output().unwrap();
    assert!(stderr(&output).contains("denied [write]") && !bench.home.join("planted").exists());
}

#[test]
fn run_with_the_ci_profile_passes_no_more_variables_than_before() {
    let bench = BASIC.bench();
    let mut run = bench.command(&["--profile", "ci"], "echo ${DEPLOY_TARGET-none}");
    assert_eq!(stdout(&run.env("DEPLOY_TARGET", "staging").output().unwrap()), "none\n");
}
