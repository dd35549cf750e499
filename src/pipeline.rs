//! The path that every command takes: syntax, analysis, policy, sandbox, supervisor, output.

use std::path::Path;
use std::time::Instant;

use crate::delivery::{Delivery, Outlet};
use crate::denial::Denials;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::output::Redactor;
use crate::policy::{self, Approved, RuleSet, Verdict};
use crate::profile::{Profile, Site};
use crate::request::Request;
use crate::sandbox::Sandbox;
use crate::witness::Witness;
use crate::{analysis, supervisor, syntax};

/// A profile bound to a workspace: judges and runs commands there.
#[derive(Debug)]
pub struct Ward {
    pub(crate) profile: Profile,
    pub(crate) site: Site,
    pub(crate) rules: RuleSet,
}

impl Ward {
    /// Guards `workspace`, which must be an existing directory.
    pub fn new(profile: Profile, workspace: impl AsRef<Path>) -> Result<Self> {
        Self::at(profile, Some(workspace.as_ref()))
    }

    pub(crate) fn at(profile: Profile, workspace: Option<&Path>) -> Result<Self> {
        let site = Site::new(&profile, workspace)?;
        let rules = RuleSet::new(&profile, &site)?;
        Ok(Self { profile, site, rules })
    }

    /// Judges a command and runs nothing.
    pub fn check(&self, request: impl Into<Request>) -> Verdict {
        self.judge(&request.into())
    }

    /// Judges a command and, if it is allowed, runs it confined, with an empty stdin.
    ///
    /// A refusal, a timeout and a failing command are outcomes. An error means that wardsh itself
    /// failed, for one because this kernel cannot confine.
    pub fn run(&self, request: impl Into<Request>) -> Result<Outcome> {
        self.execute(&request.into(), Delivery::Returned)
    }

    pub(crate) fn execute(&self, request: &Request, delivery: Delivery) -> Result<Outcome> {
        let clock = Instant::now();
        let mut outcome = Outcome::not_run(self.judge(request));
        if let Some(approved) = Approved::by(&outcome.verdict, request) {
            self.confine_and_run(&approved, delivery, &mut outcome)?;
        }
        outcome.duration_ms = clock.elapsed().as_millis() as u64;
        Ok(outcome)
    }

    fn judge(&self, request: &Request) -> Verdict {
        policy::failing_closed(|| {
            let script = syntax::parse(&request.text);
            let effects = analysis::effects(&script, &self.site, &request.arguments);
            self.rules.judge(&effects, &self.site)
        })
    }

    fn confine_and_run(&self, approved: &Approved, delivery: Delivery, outcome: &mut Outcome) -> Result<()> {
        let settings = &self.profile.settings;
        let redactor = Redactor::new(&self.profile, &self.site)?;
        let mut left_by_earlier_run = Denials::default();
        let sandbox = Sandbox::prepare(&self.profile, &self.site, &mut left_by_earlier_run)?;
        let (started, plan) = supervisor::start(&sandbox, approved, delivery.wiring())?;
        (outcome.tier, outcome.guarantees) = (Some(plan.mode.tier), plan.guarantees.clone());
        outcome.denials = left_by_earlier_run.0;

        let mut witness = Witness::new(&sandbox, &plan, Outlet::pair(delivery, &redactor, settings))?;
        let ended = started.run(settings, &mut witness);
        witness.conclude(ended, outcome)?;

        // The command chose these hosts and paths, and may have put a secret into one.
        for denial in &mut outcome.denials {
            (denial.target, denial.hint) = (redactor.redact(&denial.target), redactor.redact(&denial.hint));
        }
        Ok(())
    }
}
