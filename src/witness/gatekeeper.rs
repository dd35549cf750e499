//! Puts each program that starts before the exec gate, and keeps what the gate refused.

use std::path::Path;

use crate::denial::Denial;
use crate::ignored::Ignored;
use crate::paths::is_within;
use crate::policy::gate::Gate;
use crate::policy::{Decision, Finding, RuleSet};
use crate::profile::Site;
use crate::sandbox::{Plan, Sandbox};
use crate::supervisor::Exec;

/// More would bury the first, which is the one to act on.
const MOST_KEPT: usize = 20;
/// The gate lets these start, since the sandbox makes them fail. Their own messages do not say why.
const ESCALATORS: &[&str] = &["sudo", "su", "doas", "pkexec"];

pub(super) struct Gatekeeper<'a> {
    pub(super) rules: &'a RuleSet,
    site: &'a Site,
    plan: &'a Plan,
    /// Made for the first program, so that a command of builtins pays nothing.
    gate: Option<Gate<'a>>,
    ignored: Ignored,
    pub(super) is_approved: bool,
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
            ignored: Ignored::new(&sandbox.site.workspace),
            is_approved: false,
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
        let (site, ignored) = (self.site, &mut self.ignored);
        let mut is_disposable = |path: &Path| match path.strip_prefix(&site.workspace) {
            Ok(inside) => inside.parent().is_some_and(|parent| ignored.has_directory(parent)),
            Err(_) => {
                let holds_own = site.workspace.starts_with(path) || site.home.starts_with(path);
                !holds_own && is_within(path, &self.plan.temporary)
            }
        };
        let gate = self.gate.get_or_insert_with(|| Gate::new(self.rules, site));
        let mut findings =
            gate.judge(&exec.words, &exec.directory, &|| exec.has_ancestor("git"), &mut is_disposable);
        let is_waived = |finding: &mut Finding| self.is_auditing && self.rules.can_waive(&finding.rule);
        for finding in findings.extract_if(.., is_waived) {
            if self.refusals.iter().all(|known| known.rule != finding.rule) {
                self.refusals.push(Finding { decision: Decision::Allow, ..finding });
            }
        }
        let finding =
            findings.into_iter().find(|finding| !self.is_approved || finding.decision == Decision::Block)?;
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
