//! `--audit`: lets pass what the rules and the host list would refuse, and says what to allow.

use std::collections::BTreeSet;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::github;
use super::notes::{Level, Note, Notes};
use crate::denial::Denial;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::output::Redactor;
use crate::pipeline::Ward;
use crate::policy::{Decision, Finding, RuleSet};
use crate::profile::Profile;
use crate::request::Request;

const BANNER: &str = "the rules and the host list are NOT enforced in this step; what they would refuse \
                      is reported. Files stay confined, and private addresses stay closed";

/// After the profile's name, so that no audit record passes for an enforced one.
const IN_THE_LOG: &str = " (auditing)";

/// What a profile lacks.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Lacking {
    rules: BTreeSet<String>,
    hosts: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Waivers {
    in_text: Vec<Finding>,
    pub(super) lacking: Lacking,
}

impl Waivers {
    /// Lowers each rule that fires, just as the advised lines will. So whatever no profile can
    /// lower is still refused, and a finding that another one hid comes to light.
    pub(super) fn for_text(ward: &mut Ward, request: &Request, screen: &Redactor) -> Result<Self> {
        Note::new(Level::Warning, "AUDIT MODE", BANNER, "Remove --audit to enforce them.").print_alone();
        ward.profile.name += IN_THE_LOG;
        let mut waivers = Self::default();
        loop {
            let mut found = ward.rehearse(&ward.call(request, screen)).findings;
            let decisions = &mut ward.profile.settings.rules.decisions;
            let is_lowered = |rule: &String| decisions.get(rule) == Some(&Decision::Allow);
            found.retain(|finding| ward.rules.can_waive(&finding.rule) && !is_lowered(&finding.rule));
            if found.is_empty() {
                return Ok(waivers);
            }
            decisions.extend(found.iter().map(|finding| (finding.rule.clone(), Decision::Allow)));
            ward.rules = RuleSet::new(&ward.profile, &ward.site)?;
            waivers.in_text.extend(found);
        }
    }

    pub(super) fn add_outcome(&mut self, outcome: &Outcome, notes: &mut Notes) {
        let at_gate = outcome.verdict.findings.iter().filter(|finding| notes.is_waived(finding));
        for finding in self.in_text.iter().chain(at_gate.collect::<Vec<_>>()) {
            notes.add_finding(Level::Warning, "would refuse", finding);
            self.lacking.rules.insert(finding.rule.clone());
        }
        for host in outcome.denials.iter().filter(|denial| denial.kind == Denial::AUDITED_HOST) {
            notes
                .add_about(&host.target, Note::new(Level::Warning, "would deny [network]", &host.target, ""));
            self.lacking.hosts.insert(host.target.clone());
        }
    }

    pub(super) fn print_advice(&self, profile: &Profile) {
        let advice = match self.lacking.as_toml(profile) {
            Some(lines) => format!("to allow what was reported, put this in the profile:\n{lines}"),
            None => "the rules and the host list would have refused nothing\n".into(),
        };
        let _ = write!(std::io::stderr(), "wardsh: AUDIT MODE: {}", github::harmless(&advice));
    }
}

impl Lacking {
    pub(super) fn add(&mut self, other: &Self) {
        self.rules.extend(other.rules.iter().cloned());
        self.hosts.extend(other.hosts.iter().cloned());
    }

    /// A whole profile, if the one in use is built in.
    pub(super) fn as_toml(&self, profile: &Profile) -> Option<String> {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let mut parts = Vec::new();
        if !self.rules.is_empty() {
            let line = |rule| format!("{} = \"allow\"\n", toml_edit::Key::new(rule));
            parts.push(format!("[rules.decisions]\n{}", self.rules.iter().map(line).collect::<String>()));
        }
        if !self.hosts.is_empty() {
            let lines: String = self.hosts.iter().map(|host| format!("    {},\n", quoted(host))).collect();
            parts.push(format!("[network]\nallow_hosts = [\n{lines}]\n"));
        }
        if !parts.is_empty() && profile.sources.is_empty() {
            parts.insert(
                0,
                format!("version = 1\nextends = {}\n", quoted(profile.name.trim_end_matches(IN_THE_LOG))),
            );
        }
        (!parts.is_empty()).then(|| parts.join("\n"))
    }
}
