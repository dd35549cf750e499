//! The Rust API, from a program with threads. It has one test, since that sets the environment.
#![allow(unsafe_code)]

mod support;

use wardsh::{Decision, Profile, Request, Ward};

#[test]
fn many_threads_run_commands_and_leak_no_descriptor() {
    let scratch = support::Scratch::new();
    for name in ["HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"] {
        // SAFETY: no other thread of this program reads the environment yet.
        unsafe { std::env::set_var(name, &scratch.home) };
    }
    let ward = Ward::new(Profile::load("agent").unwrap(), &scratch.workspace).unwrap();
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
