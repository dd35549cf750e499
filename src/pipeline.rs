//! The path that every command takes: syntax, analysis, policy, sandbox, supervisor, output, audit.

use std::path::Path;
use std::time::Instant;

use crate::audit::Trail;
use crate::delivery::{Delivery, Outlet};
use crate::denial::Denials;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::output::Redactor;
use crate::policy::calls::approval::{self, Approver};
use crate::policy::calls::{self, Call};
use crate::policy::{self, Approved, Decision, RuleSet, Verdict};
use crate::profile::oversight::Recorded;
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
    /// Set where calls are searched for more than output is.
    screening: Option<Profile>,
}

impl Ward {
    /// Guards `workspace`, which must be an existing directory.
    pub fn new(profile: Profile, workspace: impl AsRef<Path>) -> Result<Self> {
        Self::at(profile, Some(workspace.as_ref()))
    }

    pub(crate) fn at(profile: Profile, workspace: Option<&Path>) -> Result<Self> {
        let site = Site::new(&profile, workspace)?;
        let rules = RuleSet::new(&profile, &site)?;
        Ok(Self { screening: calls::screening_profile(&profile), profile, site, rules })
    }

    /// Judges a command and runs nothing. An `allow` counts against the profile's rate limits.
    pub fn check(&self, request: impl Into<Request>) -> Verdict {
        let request = request.into();
        let verdict = self.screen().and_then(|screen| self.check_call(&self.call(&request, &screen)));
        verdict.unwrap_or_else(|error| Verdict::failed(&error))
    }

    /// Judges a command and, if it is allowed or approved, runs it confined, with an empty stdin.
    ///
    /// A refusal, a timeout and a failing command are outcomes. An error means that wardsh itself
    /// failed, for one because this kernel cannot confine.
    pub fn run(&self, request: impl Into<Request>) -> Result<Outcome> {
        let (request, screen) = (request.into(), self.screen()?);
        let call = self.call(&request, &screen);
        self.execute(&call, Delivery::Returned, approval::configured(&call, false)?.as_deref())
    }

    /// Knows the secrets of this moment, so it is not kept.
    pub(crate) fn screen(&self) -> Result<Redactor> {
        Redactor::new(self.screening.as_ref().unwrap_or(&self.profile), &self.site)
    }

    pub(crate) fn call<'a>(&'a self, request: &'a Request, screen: &'a Redactor) -> Call<'a> {
        Call::new(request, &self.profile, &self.site, screen)
    }

    pub(crate) fn check_call(&self, call: &Call) -> Result<Verdict> {
        let is_recorded = self.profile.settings.audit.record == Recorded::All;
        let trail = is_recorded.then(|| Trail::new(call)).transpose()?;
        let mut verdict = self.judge(call);
        if verdict.decision == Decision::Allow {
            verdict.add(call.admit());
        }
        if let Some(trail) = trail {
            trail.checked(&mut verdict);
        }
        Ok(verdict)
    }

    pub(crate) fn execute(
        &self,
        call: &Call,
        delivery: Delivery,
        approver: Option<&dyn Approver>,
    ) -> Result<Outcome> {
        let (clock, trail) = (Instant::now(), Trail::new(call)?);
        let mut outcome = Outcome::not_run(self.judge(call));
        let ran = match Approved::seek(call, approver, &mut outcome) {
            Some(approved) if trail.starting(&mut outcome) => {
                self.confine_and_run(call, &approved, delivery, &mut outcome)
            }
            _ => Ok(()),
        };
        call.examine_result(&mut outcome);
        outcome.duration_ms = clock.elapsed().as_millis() as u64;
        trail.finished(&mut outcome, ran.as_ref().err());
        ran.map(|()| outcome).map_err(|error| Error::new(call.cleaned(&error.to_string())))
    }

    fn judge(&self, call: &Call) -> Verdict {
        policy::failing_closed(|| {
            let script = syntax::parse(&call.request.text);
            let effects = analysis::effects(&script, &self.site, &call.request.arguments);
            call.examine(self.rules.judge(&effects, &self.site))
        })
    }

    fn confine_and_run(
        &self,
        call: &Call,
        approved: &Approved,
        delivery: Delivery,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let settings = &self.profile.settings;
        let for_output =
            self.screening.as_ref().map(|_| Redactor::new(&self.profile, &self.site)).transpose()?;
        let redactor = for_output.as_ref().unwrap_or(call.screen);
        let mut left_by_earlier_run = Denials::default();
        let sandbox = Sandbox::prepare(&self.profile, &self.site, &mut left_by_earlier_run)?;
        let (started, plan) = supervisor::start(&sandbox, approved, delivery.wiring())?;
        (outcome.tier, outcome.guarantees) = (Some(plan.mode.tier), plan.guarantees.clone());
        outcome.denials = left_by_earlier_run.0;

        let mut witness = Witness::new(&sandbox, &plan, Outlet::pair(delivery, redactor, settings))?;
        let ended = started.run(settings, &mut witness);
        witness.conclude(ended, outcome)
    }
}
