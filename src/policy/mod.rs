//! Effects and a profile to a verdict.

mod rule_set;
mod verdict;

pub(crate) use rule_set::RuleSet;
pub(crate) use verdict::failing_closed;
pub use verdict::{Decision, Finding, Verdict};
