//! The proof that a command may run. Only this room can make one.

use super::{Decision, Verdict};
use crate::request::Request;

/// Borrows the request, so the bytes that run are the bytes that were judged.
pub(crate) struct Approved<'a>(&'a Request);

impl<'a> Approved<'a> {
    pub(crate) fn by(verdict: &Verdict, request: &'a Request) -> Option<Self> {
        (verdict.decision == Decision::Allow).then_some(Self(request))
    }

    pub(crate) fn request(&self) -> &Request {
        self.0
    }
}
