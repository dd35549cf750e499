//! As the SHELL of real make.

use std::process::{Command, Output};

use crate::machine::{BASIC, Bench, both_tiers};
use crate::runner::{Job, server};
use crate::support::{stderr, stdout};

/// Each waits for the other, so they finish only if they run side by side.
const PAIR: &str = "all: a b\na:\n\t@timeout 60 sh -c 'echo > meet'\nb:\n\t@timeout 60 cat meet > met\n";

fn make(bench: &Bench, options: &str, arguments: &[&str]) -> Command {
    let shell = format!("SHELL={}/wardsh ci --tier {} {options}", bench.root().display(), bench.machine.tier);
    let mut make = bench.unconfined("make");
    make.args(["--no-print-directory", shell.trim_end()]).args(arguments);
    make
}

#[track_caller]
fn quietly(output: Output) -> String {
    assert!(output.status.success() && output.stderr.is_empty(), "{}", stderr(&output));
    stdout(&output)
}

#[test]
fn a_line_goes_on_after_a_failure_unless_make_asks_otherwise() {
    let bench = BASIC.bench();
    let recipe = "all:\n\t@false; false | true && echo on $(shell printf %s 'a  b') \"$$LEVEL\"\n";
    bench.write("Makefile", format!("export LEVEL = 3\n{recipe}"));
    assert_eq!(quietly(make(&bench, "", &[]).output().unwrap()), "on a b 3\n");
    for strict in [".POSIX:", ".SHELLFLAGS = -eu -o pipefail -c"] {
        bench.write("Makefile", format!("{strict}\n{recipe}"));
        let output = make(&bench, "", &[]).output().unwrap();
        assert!(output.stdout.is_empty() && stderr(&output).contains("Error 1\n"), "{}", stderr(&output));
    }
}

#[test]
fn recursive_make_shares_the_jobserver_and_stays_confined() {
    for bench in both_tiers().into_iter().map(|machine| machine.bench()) {
        let port = server();
        bench.write("Makefile", "all escape fetch:\n\t@$(MAKE) -C sub $@\n");
        let others = format!("escape:\n\t@touch ~/planted\nfetch:\n\t@curl -sf http://127.0.0.1:{port}\n");
        bench.write("sub/Makefile", format!("{PAIR}{others}"));
        bench.bash("mkfifo sub/meet");
        let options = format!("--allow-host 127.0.0.1:{port}");
        assert_eq!(quietly(make(&bench, &options, &["-j2"]).output().unwrap()), "");
        assert_eq!(bench.read("sub/met"), "\n");
        assert_eq!(quietly(make(&bench, &options, &["fetch"]).output().unwrap()), "served\n");
        assert!(!make(&bench, "", &["escape"]).output().unwrap().status.success());
        assert!(!bench.home.join("planted").exists());
        bench.bash("make escape; test -e ~/planted");
    }
}

#[test]
fn a_jobserver_on_a_fifo_is_granted_and_nothing_else_is() {
    for bench in both_tiers().into_iter().map(|machine| machine.bench()) {
        bench.bash("mkfifo ~/slots; touch ~/file");
        let take_slot = |name: &str| {
            let line = bench.opaque(&format!("exec 7<> ~/{name} && printf + >&7 && head -c1 <&7"));
            let flags = format!(" -j2 --jobserver-auth=fifo:{}/{name}", bench.home.display());
            bench
                .bare(&["ci", "--tier", bench.machine.tier, "-c", &line])
                .env("MAKEFLAGS", flags)
                .output()
                .unwrap()
        };
        assert_eq!(quietly(take_slot("slots")), "+");
        assert!(!take_slot("file").status.success());
        assert_eq!(bench.read("../file"), "");
    }
}

#[test]
fn a_line_that_is_not_recursive_inherits_no_descriptor() {
    let bench = BASIC.bench();
    bench.write("Makefile", "all:\n\t@ls /proc/self/fd\n");
    assert_eq!(quietly(make(&bench, "", &["-j2"]).output().unwrap()), "0\n1\n2\n3\n");
}

#[test]
fn lines_side_by_side_in_a_github_step_all_count() {
    let mut job = Job::on(BASIC);
    job.write("Makefile", "all: A B C D\nA B C D:\n\t@echo $@=1 | tee -a $$GITHUB_OUTPUT >> $$GITHUB_ENV\n");
    let step = job.run_unconfined(&format!("make -j4 SHELL='{}/wardsh ci'", job.root().display()));
    assert_eq!(step.outputs.len(), 4, "{step:#?}");
    assert_eq!(job.run("echo $A$B$C$D").succeeded(), "1111\n");
}

#[test]
fn one_target_can_be_left_out_of_the_sandbox_as_advised() {
    let bench = BASIC.bench();
    let rules =
        format!("SHELL = {}/wardsh ci\nout:\n\t@touch ~/made\nroot:\n\t@sudo true\n", bench.root().display());
    bench.write("Makefile", &rules);
    let run = |target| stderr(&bench.unconfined("make").arg(target).output().unwrap());
    assert!(
        run("root").contains("`TARGET: private SHELL = /bin/sh`") && run("out").contains("denied [write]")
    );
    bench.write("Makefile", rules + "out: private SHELL = /bin/sh\n");
    assert_eq!(run("out"), "");
}
