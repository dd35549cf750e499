//! The catalogue's rules, as one profile adjusts them.

use super::{Decision, Finding, Verdict};
use crate::analysis::Effect;
use crate::error::Result;
use crate::profile::{Profile, Site};

#[derive(Debug)]
pub(crate) struct RuleSet;

impl RuleSet {
    pub(crate) fn new(_profile: &Profile, _site: &Site) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn judge(&self, effects: &[Effect], _site: &Site) -> Verdict {
        let refusal = |Effect::Opaque(span): &Effect| {
            Finding::new("opaque", Decision::Review, "cannot be read", "", *span)
        };
        Verdict::of(effects.iter().map(refusal).collect())
    }
}
