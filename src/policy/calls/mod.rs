//! Policies on a call as a whole: its tool, its time, its rate, what it holds, and who agrees to it.

pub(crate) mod approval;
mod approver_program;
mod content;
mod judge;
mod judge_client;
pub(crate) mod listing;
mod masking;
mod rate;
mod terminal;
mod tools;
mod window;

use std::cell::OnceCell;

pub use approval::Approval;
pub(crate) use masking::screening_profile;

use super::{Decision, Finding, Verdict};
use crate::output::{Hit, Redactor};
use crate::profile::{Profile, Site};
use crate::request::Request;

/// One request, with all that it is judged against.
pub(crate) struct Call<'a> {
    pub(crate) request: &'a Request,
    pub(crate) profile: &'a Profile,
    pub(crate) site: &'a Site,
    /// Finds what is sensitive in the request, and cleans whatever quotes it.
    pub(crate) screen: &'a Redactor,
    hits: OnceCell<Vec<Hit>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        request: &'a Request,
        profile: &'a Profile,
        site: &'a Site,
        screen: &'a Redactor,
    ) -> Self {
        Self { request, profile, site, screen, hits: OnceCell::new() }
    }

    /// Adds to the rules' verdict, cheapest policy first. Counts nothing.
    pub(crate) fn examine(&self, mut verdict: Verdict) -> Verdict {
        verdict.add(tools::finding(self).into_iter().chain(window::finding(self)));
        verdict.add(content::findings(self));
        // Neither a model nor a person is asked about a call that cannot run.
        if verdict.decision == Decision::Review
            || verdict.decision == Decision::Allow && judge::reads_calls(self)
        {
            verdict.add(rate::peek(self));
        }
        if verdict.decision != Decision::Block {
            verdict.add(judge::call_findings(self));
        }
        for finding in &mut verdict.findings {
            (finding.message, finding.hint) = (self.cleaned(&finding.message), self.cleaned(&finding.hint));
        }
        verdict
    }

    /// The last gate, for a call that nothing else refuses. If it passes, it has been counted.
    pub(crate) fn admit(&self) -> Option<Finding> {
        // The window may have closed while a model or a person made up their mind.
        window::finding(self).or_else(|| rate::take(self))
    }

    /// The judge's objections to what the command printed.
    pub(crate) fn examine_output(&self, stdout: &str, stderr: &str) -> Vec<Finding> {
        judge::output_findings(self, [stdout, stderr])
    }

    fn hits(&self) -> &[Hit] {
        self.hits.get_or_init(|| self.screen.scan(&self.request.text))
    }
}
