//! The path that every command takes.

use std::path::Path;

use crate::error::Result;
use crate::policy::{self, Verdict};
use crate::profile::{Profile, Site};
use crate::request::Request;

/// A profile bound to a workspace: judges and runs commands there.
#[derive(Debug)]
pub struct Ward {
    pub(crate) profile: Profile,
    pub(crate) site: Site,
    pub(crate) rules: policy::RuleSet,
}

impl Ward {
    /// Guards `workspace`, which must be an existing directory.
    pub fn new(profile: Profile, workspace: impl AsRef<Path>) -> Result<Self> {
        Self::at(profile, Some(workspace.as_ref()))
    }

    pub(crate) fn at(profile: Profile, workspace: Option<&Path>) -> Result<Self> {
        let site = Site::new(&profile, workspace)?;
        let rules = policy::RuleSet::new(&profile, &site)?;
        Ok(Self { profile, site, rules })
    }

    /// Judges a command and runs nothing.
    pub fn check(&self, request: impl Into<Request>) -> Verdict {
        self.judge(&request.into())
    }

    fn judge(&self, request: &Request) -> Verdict {
        policy::failing_closed(|| {
            let script = crate::syntax::parse(&request.text);
            let effects = crate::analysis::effects(&script, &self.site, &request.arguments);
            self.rules.judge(&effects, &self.site)
        })
    }
}
