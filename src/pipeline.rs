//! The path that every command takes: syntax, analysis, policy, sandbox, supervisor, output, audit.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::analysis::{Effect, Memory};
use crate::audit::Trail;
use crate::delivery::{Delivery, Filters};
use crate::denial::Denials;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::output::Redactor;
use crate::policy::calls::approval::{self, Approver};
use crate::policy::calls::{self, Call};
use crate::policy::{self, Approved, Clearance, Decision, Finding, RuleSet, Verdict, gate};
use crate::profile::oversight::Recorded;
use crate::profile::{Profile, Site};
use crate::request::Request;
use crate::sandbox::Sandbox;
use crate::supervisor::Started;
use crate::witness::Witness;
use crate::{analysis, supervisor, syntax};

/// A profile bound to a workspace: judges and runs commands there.
pub struct Ward {
    pub(crate) profile: Profile,
    pub(crate) site: Site,
    pub(crate) rules: RuleSet,
    /// Set where calls are searched for more than output is.
    screening: Option<Profile>,
    recent_screen: Mutex<Option<(Instant, Arc<Redactor>)>>,
}

/// Leaves out the environment, which may hold secrets.
impl std::fmt::Debug for Ward {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Ward")
            .field("profile", &self.profile)
            .field("workspace", &self.site.workspace)
            .finish_non_exhaustive()
    }
}

struct Judgement {
    verdict: Verdict,
    left_to_gate: Vec<Finding>,
    effects: Vec<Effect>,
    /// What the shell will remember if the command runs.
    memory: Memory,
}

impl Ward {
    /// Guards `workspace`, which must be an existing directory.
    pub fn new(profile: Profile, workspace: impl AsRef<Path>) -> Result<Self> {
        Self::at(profile, Some(workspace.as_ref()))
    }

    pub(crate) fn at(profile: Profile, workspace: Option<&Path>) -> Result<Self> {
        let site = Site::new(&profile, workspace)?;
        let rules = RuleSet::new(&profile, &site)?;
        Ok(Self {
            screening: calls::screening_profile(&profile),
            profile,
            site,
            rules,
            recent_screen: Mutex::default(),
        })
    }

    /// Judges a command and runs nothing. An `allow` counts against the profile's rate limits.
    pub fn check(&self, request: impl Into<Request>) -> Verdict {
        let request = request.into();
        let verdict = self.recent_screen().and_then(|screen| self.check_call(&self.call(&request, &screen)));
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

    /// `None` where the call's own screen serves for its output too.
    pub(crate) fn output_redactor(&self, call: &Call) -> Result<Option<Redactor>> {
        let own = self.screening.as_ref().map(|_| Redactor::new(&self.profile, &self.site)).transpose()?;
        Ok(own.map(|redactor| redactor.told_as(call.screen)))
    }

    /// Reading the secrets takes longer than a check, so checks in quick succession share them.
    pub(crate) fn recent_screen(&self) -> Result<Arc<Redactor>> {
        let mut recent = self.recent_screen.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = recent.take().filter(|(time, _)| time.elapsed() < Duration::from_millis(100));
        let screen =
            kept.map_or_else(|| self.screen().map(|screen| (Instant::now(), Arc::new(screen))), Ok)?;
        Ok(Arc::clone(&recent.insert(screen).1))
    }

    pub(crate) fn call<'a>(&'a self, request: &'a Request, screen: &'a Redactor) -> Call<'a> {
        Call::new(request, &self.profile, &self.site, screen)
    }

    pub(crate) fn check_call(&self, call: &Call) -> Result<Verdict> {
        let is_recorded = self.profile.settings.audit.record == Recorded::All;
        let trail = is_recorded.then(|| Trail::new(call)).transpose()?;
        let mut verdict = self.judge(call, false, &Memory::default()).verdict;
        if verdict.decision == Decision::Allow {
            verdict.add(call.admit());
        }
        if let Some(trail) = trail {
            trail.checked(&mut verdict);
        }
        Ok(verdict)
    }

    /// Like `rehearse`, but records what is not allowed.
    pub(crate) fn foresee(&self, call: &Call) -> Result<Verdict> {
        let mut verdict = self.rehearse(call);
        if verdict.decision != Decision::Allow && self.profile.settings.audit.record != Recorded::None {
            Trail::new(call)?.checked(&mut verdict);
        }
        Ok(verdict)
    }

    pub(crate) fn execute(
        &self,
        call: &Call,
        delivery: Delivery,
        approver: Option<&dyn Approver>,
    ) -> Result<Outcome> {
        self.execute_filtered(call, delivery, Filters::default(), approver)
    }

    pub(crate) fn execute_filtered(
        &self,
        call: &Call,
        delivery: Delivery,
        filters: Filters,
        approver: Option<&dyn Approver>,
    ) -> Result<Outcome> {
        // Reaped last, so that the kernel tears the sandbox down while the log is written.
        let mut spent = None;
        self.oversee(call, approver, &mut Memory::default(), |clearance, outcome| {
            self.confine_and_run(call, clearance, delivery, filters, outcome)
                .map(|started| spent = Some(started))
        })
    }

    /// Everything around `run`, which starts a sandbox or uses a persistent shell's.
    pub(crate) fn oversee(
        &self,
        call: &Call,
        approver: Option<&dyn Approver>,
        memory: &mut Memory,
        run: impl FnOnce(&Clearance, &mut Outcome) -> Result<()>,
    ) -> Result<Outcome> {
        let (clock, trail) = (Instant::now(), Trail::new(call)?);
        let judgement = self.judge(call, self.profile.settings.sandbox.exec_gate, memory);
        let mut outcome = Outcome::not_run(judgement.verdict);
        let ran = match Approved::seek(call, approver, &mut outcome.verdict, &mut outcome.approval) {
            Some(approved) if trail.starting(&mut outcome) => run(
                &Clearance { approved, left_to_gate: judgement.left_to_gate, effects: judgement.effects },
                &mut outcome,
            ),
            _ => Ok(()),
        };
        if outcome.tier.is_some() {
            *memory = judgement.memory;
        }
        outcome.screen(call);
        outcome.duration_ms = clock.elapsed().as_millis() as u64;
        trail.finished(&mut outcome, ran.as_ref().err());
        ran.map(|()| outcome).map_err(|error| Error::new(call.cleaned(&error.to_string())))
    }

    /// The verdict that `execute` would start from. Counts and records nothing.
    pub(crate) fn rehearse(&self, call: &Call) -> Verdict {
        self.judge(call, self.profile.settings.sandbox.exec_gate, &Memory::default()).verdict
    }

    fn judge(&self, call: &Call, expects_gate: bool, before: &Memory) -> Judgement {
        let (mut left_to_gate, mut judged, mut memory) = (Vec::new(), Vec::new(), Memory::default());
        let verdict = policy::failing_closed(|| {
            let script = syntax::parse(&call.request.text);
            let (effects, after) =
                analysis::effects_after(before.clone(), &script, &self.site, &call.request.arguments);
            let (computed, effects): (Vec<_>, Vec<_>) =
                effects.into_iter().partition(|effect| expects_gate && gate::is_left_to_gate(effect));
            (left_to_gate, memory) = (self.rules.judge(&computed, &self.site).findings, after);
            let mut verdict = self.rules.judge(&effects, &self.site);
            judged = effects;
            // An operator who blocks computed code means it.
            verdict.add(left_to_gate.extract_if(.., |finding| finding.decision == Decision::Block));
            call.examine(verdict)
        });
        Judgement { verdict, left_to_gate, effects: judged, memory }
    }

    fn confine_and_run(
        &self,
        call: &Call,
        clearance: &Clearance,
        delivery: Delivery,
        filters: Filters,
        outcome: &mut Outcome,
    ) -> Result<Started> {
        let for_output = self.output_redactor(call)?;
        let mut left_by_earlier_run = Denials::default();
        let sandbox = Sandbox::prepare(&self.profile, &self.site, &mut left_by_earlier_run)?;
        outcome.denials = left_by_earlier_run.0;
        let (mut started, plan) = supervisor::start(&sandbox, &clearance.approved, delivery.wiring())?;
        let mut witness =
            Witness::new(&self.rules, &sandbox, &plan, for_output.as_ref().unwrap_or(call.screen), delivery)?;
        witness.outlets.filter(filters);
        if witness.admits(clearance, outcome) {
            let ended = started.run(&self.profile.settings, &mut witness);
            witness.conclude(ended, || call.masked_command(), outcome)?;
        }
        Ok(started)
    }
}
