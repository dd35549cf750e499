//! The released Rust API. This stops compiling if a name, a type or a trait is lost.

use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wardsh::{
    Approval, Decision, Denial, Error, FileChange, Finding, Outcome, Profile, Redaction, Request, Tier,
    Verdict, Ward,
};

macro_rules! fields {
    ($owner:ty { $($name:ident: $kind:ty),* $(,)? }) => {
        $(const _: fn($owner) -> $kind = |value| value.$name;)*
    };
}

macro_rules! traits {
    ($($kind:ty),*: $($bounds:tt)*) => {
        const _: () = {
            const fn has<T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static + $($bounds)*>() {}
            $(has::<$kind>();)*
        };
    };
}

const _: fn(&str) -> Result<Profile, Error> = Profile::load;
const _: fn(Profile, PathBuf) -> Result<Ward, Error> = Ward::new;
const _: fn(Profile, &'static str) -> Result<Ward, Error> = Ward::new;
const _: fn(&Ward, Request) -> Verdict = Ward::check;
const _: fn(&Ward, &'static str) -> Verdict = Ward::check;
const _: fn(&Ward, Request) -> Result<Outcome, Error> = Ward::run;
const _: fn(&Ward, &'static str) -> Result<Outcome, Error> = Ward::run;
const _: fn(Vec<u8>) -> Request = Request::new;
const _: fn(String) -> Request = Request::new;
const _: fn(Vec<String>) -> Request = Request::argv::<String>;
const _: [fn(Request, &'static str) -> Request; 2] = [Request::tool, Request::prompt];
const _: fn(&Outcome) -> u8 = Outcome::exit_status;
const _: fn() -> std::process::ExitCode = wardsh::main;
const _: [Tier; 2] = [Tier::Full, Tier::Basic];
// Callers match it with no wildcard, so it cannot grow either.
const _: fn(Decision) = |(Decision::Allow | Decision::Review | Decision::Block)| ();

fields!(Verdict { decision: Decision, findings: Vec<Finding> });
fields!(Finding { rule: String, decision: Decision, message: String, hint: String, span: [usize; 2] });
fields!(Denial { kind: &'static str, target: String, certain: bool, hint: String });
fields!(Redaction { kind: String, count: u64 });
fields!(Approval { answer: &'static str, by: Option<&'static str>, message: String });
fields!(FileChange { path: String, kind: &'static str });
fields!(Outcome {
    verdict: Verdict,
    exit_code: Option<i32>,
    signal: Option<i32>,
    timed_out: bool,
    stdout: String,
    stderr: String,
    truncated: bool,
    redactions: Vec<Redaction>,
    denials: Vec<Denial>,
    tier: Option<Tier>,
    duration_ms: u64,
    ended_background_jobs: bool,
    approval: Option<Approval>,
    audit_error: Option<String>,
    changes: Vec<FileChange>,
    undo_id: Option<String>,
    fully_recorded: bool,
});

traits!(Ward: Sized);
traits!(Profile: Clone);
traits!(Request: Clone + Default + for<'a> From<&'a str>);
traits!(Error: std::error::Error);
traits!(Outcome: Clone + Serialize);
traits!(Verdict, Finding, Denial, Redaction, Approval, FileChange: Clone + Eq + Serialize);
traits!(Tier: Copy + Eq + Display + Serialize);
traits!(Decision: Copy + Ord + Display + Serialize + for<'a> Deserialize<'a>);

#[test]
fn decisions_are_ordered_and_spelled_as_in_json() {
    let decisions = [Decision::Allow, Decision::Review, Decision::Block];
    assert!(decisions.is_sorted());
    assert_eq!(decisions.map(|decision| decision.to_string()), ["allow", "review", "block"]);
    assert_eq!([Tier::Full, Tier::Basic].map(|tier| tier.to_string()), ["full", "basic"]);
}

#[test]
fn debug_output_holds_no_secret_of_the_profile() {
    let scratch = crate::support::Scratch::new();
    let path = scratch.profile("environment.set.KEY = 'unshown'\noutput.canaries = ['unshown-canary']");
    let shown = format!("{:?}", Ward::new(Profile::load(&path).unwrap(), &scratch.workspace).unwrap());
    assert!(shown.contains(&path) && !shown.contains("unshown"), "{shown}");
}
