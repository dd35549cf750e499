//! Puts each program that starts before the exec gate, and keeps what the gate refused.

use std::cell::RefCell;

use super::surroundings::StartingProgram;
use crate::denial::Denial;
use crate::ignored::Ignored;
use crate::policy::gate::Gate;
use crate::policy::{Decision, Finding, RuleSet, Waivers};
use crate::profile::Site;
use crate::sandbox::{Plan, Sandbox};
use crate::supervisor::Exec;

/// More would bury the first, which is the one to act on.
const MOST_KEPT: usize = 20;
/// The gate lets these start, since the sandbox makes them fail. Their own messages do not say why.
const ESCALATORS: &[&str] = &["sudo", "su", "doas", "pkexec"];

pub(super) struct Gatekeeper<'a> {
    pub(super) rules: &'a RuleSet,
    pub(super) site: &'a Site,
    plan: &'a Plan,
    /// Made for the first program, so that a command of builtins pays nothing.
    gate: Option<Gate<'a>>,
    ignored: RefCell<Ignored>,
    pub(super) waivers: Waivers,
    is_auditing: bool,
    /// In an audit, what would have been refused, with the decision `allow`.
    pub(super) refusals: Vec<Finding>,
    pub(super) escalation: Option<Denial>,
}

impl<'a> Gatekeeper<'a> {
    pub(super) fn new(rules: &'a RuleSet, sandbox: &Sandbox<'a>, plan: &'a Plan) -> Self {
        Self {
            rules,
            site: sandbox.site,
            plan,
            gate: None,
            ignored: Ignored::new(&sandbox.site.workspace).into(),
            waivers: Waivers::default(),
            is_auditing: sandbox.profile.settings.ci.is_auditing,
            refusals: Vec::new(),
            escalation: None,
        }
    }

    /// Why the program must not start, if it must not.
    pub(super) fn refusal(&mut self, exec: &Exec) -> Option<Finding> {
        let name = exec.words.first().and_then(|program| program.rsplit('/').next());
        if let Some(name) = name.filter(|name| ESCALATORS.contains(name)) {
            let hint = "The sandbox never gives privileges, so this program cannot work in it.";
            self.escalation = Some(Denial { certain: false, ..Denial::new("privilege", name, hint) });
        }
        let program = StartingProgram { exec, site: self.site, plan: self.plan, ignored: &self.ignored };
        let gate = self.gate.get_or_insert_with(|| Gate::new(self.rules, self.site));
        let mut findings = gate.judge(&program, &self.waivers);
        let is_waived = |finding: &mut Finding| self.is_auditing && self.rules.can_waive(&finding.rule);
        for finding in findings.extract_if(.., is_waived) {
            if self.refusals.iter().all(|known| known.rule != finding.rule) {
                self.refusals.push(Finding { decision: Decision::Allow, ..finding });
            }
        }
        let finding = findings.into_iter().next()?;
        let finding = Finding {
            message: format!("a program that the command started was refused: {}", finding.message),
            ..finding
        };
        if self.refusals.len() < MOST_KEPT && !self.refusals.contains(&finding) {
            self.refusals.push(finding.clone());
        }
        Some(finding)
    }
}
