//! Puts each program that starts before the exec gate, and keeps what the gate refused.

use std::path::Path;

use crate::ignored::Ignored;
use crate::paths::is_within;
use crate::policy::gate::Gate;
use crate::policy::{Decision, Finding, RuleSet};
use crate::profile::Site;
use crate::sandbox::Plan;
use crate::supervisor::Exec;

/// More would bury the first, which is the one to act on.
const MOST_KEPT: usize = 20;

pub(super) struct Gatekeeper<'a> {
    pub(super) rules: &'a RuleSet,
    site: &'a Site,
    plan: &'a Plan,
    /// Made for the first program, so that a command of builtins pays nothing.
    gate: Option<Gate<'a>>,
    ignored: Ignored,
    pub(super) is_approved: bool,
    pub(super) refusals: Vec<Finding>,
}

impl<'a> Gatekeeper<'a> {
    pub(super) fn new(rules: &'a RuleSet, site: &'a Site, plan: &'a Plan) -> Self {
        let ignored = Ignored::new(&site.workspace);
        Self { rules, site, plan, gate: None, ignored, is_approved: false, refusals: Vec::new() }
    }

    /// Why the program must not start, if it must not.
    pub(super) fn refusal(&mut self, exec: &Exec) -> Option<Finding> {
        let (site, ignored) = (self.site, &mut self.ignored);
        let mut is_disposable = |path: &Path| match path.strip_prefix(&site.workspace) {
            Ok(inside) => inside.parent().is_some_and(|parent| ignored.has_directory(parent)),
            Err(_) => {
                let holds_own = site.workspace.starts_with(path) || site.home.starts_with(path);
                !holds_own && is_within(path, &self.plan.temporary)
            }
        };
        let gate = self.gate.get_or_insert_with(|| Gate::new(self.rules, site));
        let findings =
            gate.judge(&exec.words, &exec.directory, &|| exec.has_ancestor("git"), &mut is_disposable);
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
