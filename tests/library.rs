//! The Rust API, from a program with threads. It has one test, since that sets the environment.
#![allow(unsafe_code)]

mod support;

use std::time::Duration;

use support::{FETCH, Scratch, greeting_proxy};
use wardsh::{ApprovalAnswer, Decision, ErrorKind, FileChangeKind, HostAnswer, Profile, Request, Undo, Ward};

#[test]
fn the_library_works() {
    let scratch = Scratch::new();
    for name in ["HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"] {
        // SAFETY: no other thread of this program reads the environment yet.
        unsafe { std::env::set_var(name, &scratch.home) };
    }
    let proxy = greeting_proxy();
    // SAFETY: as above. The proxy's thread reads no variable.
    unsafe { std::env::set_var("http_proxy", proxy) };
    many_threads_run_commands_and_leak_no_descriptor(&scratch);
    only_the_approvers_yes_runs_a_reviewed_command(&scratch);
    a_shell_keeps_its_state_and_serves_its_jobs(&scratch);
    a_command_is_undone_unless_its_file_was_edited(&scratch);
    errors_have_kinds(&scratch);
    only_the_host_approver_grants_a_host(&scratch);
}

fn ward(scratch: &Scratch) -> Ward {
    Ward::new(Profile::load("agent").unwrap(), &scratch.workspace).unwrap()
}

fn many_threads_run_commands_and_leak_no_descriptor(scratch: &Scratch) {
    let ward = ward(scratch);
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let before = descriptors();
    std::thread::scope(|scope| {
        for thread in 0..16 {
            let ward = &ward;
            scope.spawn(move || {
                for run in 0..10 {
                    let outcome =
                        ward.run(Request::new(format!("echo {run} | tee {thread}; cat; exit 3"))).unwrap();
                    assert_eq!((outcome.stdout, outcome.exit_code), (format!("{run}\n"), Some(3)));
                    assert_eq!(outcome.changes[0].path, thread.to_string());
                }
            });
        }
    });
    assert_eq!(descriptors(), before);

    let refused = ward.run(Request::argv(["git", "--git-dir=none", "reset", "--hard"])).unwrap();
    assert_eq!(
        (refused.verdict.decision, refused.exit_status(), refused.tier),
        (Decision::Review, 126, None)
    );
}

fn only_the_approvers_yes_runs_a_reviewed_command(scratch: &Scratch) {
    let ward = ward(scratch).with_approver(|question| {
        assert!(!question.command.ends_with("panic"), "the approver breaks on purpose");
        question.command.ends_with("yes") && question.findings[0].rule == "git-discard-changes"
    });
    let mut shell = ward.shell().unwrap();
    for (word, expected) in
        [("yes", ApprovalAnswer::Approved), ("no", ApprovalAnswer::Denied), ("panic", ApprovalAnswer::Failed)]
    {
        let command = format!("git --git-dir=none reset --hard; echo {word}");
        for outcome in [ward.run(&*command), shell.run(&*command)].map(Result::unwrap) {
            assert_eq!((outcome.ran(), outcome.approval.unwrap().answer()), (word == "yes", expected));
        }
    }
}

fn a_shell_keeps_its_state_and_serves_its_jobs(scratch: &Scratch) {
    let mut shell = ward(scratch).shell().unwrap();
    shell.run("x=kept; (until [ -e go ]; do sleep 0.01; done; touch done; sleep 300) &").unwrap();
    scratch.write("go", "");
    let is_done = || {
        std::thread::sleep(Duration::from_millis(10));
        scratch.workspace.join("done").exists()
    };
    assert!((0..6000).any(|_| is_done()), "the job did not go on between commands");
    assert!(shell.run(Request::new("sleep 300").timeout(Duration::from_millis(200))).unwrap().timed_out);
    assert_eq!(shell.run("echo $x").unwrap().stdout, "kept\n");
    assert!(shell.run("exit").unwrap().shell_ended);
    assert_eq!(shell.run("echo [$x]").unwrap().stdout, "[]\n");
}

fn a_command_is_undone_unless_its_file_was_edited(scratch: &Scratch) {
    let ward = ward(scratch);
    scratch.write("notes", "mine");
    let outcome = ward.run("echo changed > notes").unwrap();
    assert_eq!(outcome.changes[0].kind(), FileChangeKind::Modified);
    scratch.write("notes", "edited since");
    assert_eq!(ward.undo(Undo::last()).unwrap_err().kind(), ErrorKind::Undo);
    assert_eq!(ward.undo(Undo::of(outcome.undo_id.unwrap()).force()).unwrap().restored, ["notes"]);
    assert_eq!(scratch.read("notes"), "mine");
}

fn errors_have_kinds(scratch: &Scratch) {
    assert_eq!(Profile::load("missing").unwrap_err().kind(), ErrorKind::Profile);
    let missing = Ward::new(Profile::load("agent").unwrap(), scratch.workspace.join("missing"));
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::Workspace);
    let impossible =
        Profile::load(&scratch.profile("[sandbox]\ntier = 'basic'\nrequire = ['hidden-processes']"));
    let ward = Ward::new(impossible.unwrap(), &scratch.workspace).unwrap();
    assert_eq!(ward.run("true").unwrap_err().kind(), ErrorKind::Sandbox);
    assert_eq!(ward.shell().unwrap().run("true").unwrap_err().kind(), ErrorKind::Sandbox);
}

fn only_the_host_approver_grants_a_host(scratch: &Scratch) {
    assert_eq!(
        ward(scratch).with_approver(|_| true).run(FETCH).unwrap().denials[0].target,
        "packages.test:80"
    );
    let panicking = ward(scratch).with_host_approver(|_| panic!("on purpose")).run(FETCH).unwrap();
    assert_eq!((panicking.stdout.as_str(), panicking.host_approvals[0].answer), ("", "failed"));
    let asking = ward(scratch).with_host_approver(|question| match question.host.as_str() {
        "packages.test" => HostAnswer::Workspace,
        _ => HostAnswer::Deny,
    });
    assert_eq!(asking.run("echo $NODE_USE_ENV_PROXY").unwrap().stdout, "1\n");
    for (outcome, questions) in [(asking.shell().unwrap().run(FETCH), 1), (asking.run(FETCH), 0)] {
        let outcome = outcome.unwrap();
        assert_eq!((outcome.stdout.as_str(), outcome.host_approvals.len()), ("hello\n", questions));
    }
}
