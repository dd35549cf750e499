//! What judging a command yields.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;

pub use crate::profile::Decision;

/// The judgement of one command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Verdict {
    /// The strictest decision among the findings.
    pub decision: Decision,
    /// What was found, strictest first.
    pub findings: Vec<Finding>,
}

/// One rule that fired on one part of a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// The rule's stable id.
    pub rule: String,
    /// What the rule decides under this profile.
    pub decision: Decision,
    /// What the command would do.
    pub message: String,
    /// A safer way.
    pub hint: String,
    /// Start and end of the part of the command, in bytes; `[0, 0]` for the call as a whole.
    pub span: [usize; 2],
    /// False where the sandbox would deny the act anyway, so that asking a person is pointless.
    #[serde(skip)]
    pub(crate) approvable: bool,
}

impl Verdict {
    /// The verdict that these findings add up to.
    pub(crate) fn of(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.decision));
        let decision = findings.first().map_or(Decision::Allow, |f| f.decision);
        Self { decision, findings }
    }

    /// Adds findings. This can only make the verdict stricter.
    pub(crate) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        *self = Self::of(std::mem::take(&mut self.findings));
    }

    /// Whether a person's yes would let the command do what it says.
    pub(crate) fn is_approvable(&self) -> bool {
        self.findings.iter().all(|finding| finding.approvable || finding.decision == Decision::Allow)
    }

    /// Reports wardsh's own failure as a refusal, for a caller that reads only verdicts.
    pub(crate) fn failed(error: &crate::error::Error) -> Self {
        Self::unjudged(
            "wardsh-failed",
            error.to_string(),
            "`wardsh doctor` checks the profile and this machine.",
        )
    }

    /// Refuses a line of JSON that is no request.
    pub(crate) fn bad_request(why: &str) -> Self {
        let hint = r#"Send one {"command": "..."} object per line."#;
        Self::unjudged("bad-request", format!("the line is no request: {why}"), hint)
    }

    /// Refuses a whole command that could not be judged.
    pub(crate) fn unjudged(rule: &str, message: impl Into<String>, hint: &str) -> Self {
        Self::of(vec![Finding::on_call(rule, Decision::Block, message, hint)])
    }
}

impl Finding {
    /// Makes a finding about the call as a whole, which points at no part of its text.
    pub(crate) fn on_call(
        rule: &str,
        decision: Decision,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self::new(rule, decision, message, hint, [0, 0])
    }

    pub(crate) fn new(
        rule: &str,
        decision: Decision,
        message: impl Into<String>,
        hint: impl Into<String>,
        span: [usize; 2],
    ) -> Self {
        Self {
            rule: rule.to_owned(),
            decision,
            message: message.into(),
            hint: hint.into(),
            span,
            approvable: decision == Decision::Review,
        }
    }
}

/// Turns a panic while judging into a refusal.
pub(crate) fn failing_closed(judge: impl FnOnce() -> Verdict) -> Verdict {
    catch_unwind(AssertUnwindSafe(judge)).unwrap_or_else(|_| {
        Verdict::unjudged(
            "internal-error",
            "wardsh failed while judging this command",
            "Split it into simpler commands, and report the original as a bug.",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_while_judging_blocks() {
        assert_eq!(failing_closed(|| panic!("bug")).decision, Decision::Block);
        assert_eq!(failing_closed(|| Verdict::of(vec![])).decision, Decision::Allow);
    }
}
