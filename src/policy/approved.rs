//! The proof that a command may run. Only this room can make one.

use super::calls::approval::Approver;
use super::calls::{Approval, Call};
use super::{Decision, Finding, Verdict};
use crate::analysis::Effect;
use crate::request::Request;

/// Borrows the request, so the bytes that run are the bytes that were judged.
pub(crate) struct Approved<'a>(&'a Request);

/// Leave to run one command.
pub(crate) struct Clearance<'a> {
    pub(crate) approved: Approved<'a>,
    /// What would refuse the command if there were no exec gate.
    pub(crate) left_to_gate: Vec<Finding>,
    /// What the text was found to do.
    pub(crate) effects: Vec<Effect>,
}

impl<'a> Approved<'a> {
    /// Puts a reviewed call to the approver, and counts one that may run. Notes what came of
    /// that in `verdict` and `approval`.
    pub(crate) fn seek(
        call: &Call<'a>,
        approver: Option<&dyn Approver>,
        verdict: &mut Verdict,
        approval: &mut Option<Approval>,
    ) -> Option<Self> {
        let may_run = match verdict.decision {
            Decision::Allow => true,
            Decision::Review => approval.insert(Approval::seek(call, verdict, approver)).is_granted(),
            Decision::Block => false,
        };
        if may_run {
            verdict.add(call.admit());
        }
        (may_run && verdict.decision != Decision::Block).then_some(Self(call.request))
    }

    pub(crate) fn request(&self) -> &Request {
        self.0
    }
}
