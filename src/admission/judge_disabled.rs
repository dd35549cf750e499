//! Replaces `judge.rs` when the Cargo feature `judge` is off. A profile with `[judge]` then does not load, so
//! there is never a judge to ask.

use crate::call::Call;
use crate::policy::Finding;

pub(super) fn reads_calls(_: &Call) -> bool {
    false
}

pub(super) fn call_findings(_: &Call) -> Vec<Finding> {
    Vec::new()
}

pub(super) fn output_findings(_: &Call, _: [&str; 2]) -> Vec<Finding> {
    Vec::new()
}
