//! Effects and a profile to a verdict.

mod approved;
pub(crate) mod calls;
pub(crate) mod catalogue;
mod custom;
mod data_flow;
pub(crate) mod gate;
mod places;
mod rule_set;
mod sensitive_files;
mod verdict;
mod waivers;

pub(crate) use approved::{Approved, Clearance};
pub(crate) use rule_set::RuleSet;
pub(crate) use verdict::failing_closed;
pub use verdict::{Decision, Finding, Verdict};
pub(crate) use waivers::Waivers;
