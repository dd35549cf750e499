//! Follows a running command: hands what it prints and changes to each room that needs to know,
//! and gathers their findings into the outcome.

mod changes;
mod gatekeeper;
mod surroundings;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use changes::Changes;
use gatekeeper::Gatekeeper;
use nix::errno::Errno;

use crate::delivery::{Delivery, Outlets};
use crate::denial::{Denial, Denials};
use crate::error::{Doing, Error, Result};
use crate::outcome::Outcome;
use crate::output::Redactor;
use crate::paths::is_within;
use crate::policy::{Clearance, Decision, Finding, RuleSet, Verdict, Waivers, gate};
use crate::printable::printable;
use crate::profile::Limits;
use crate::sandbox::{Explainer, Plan, Sandbox};
use crate::supervisor::{Backlog, Change, ChangeKind, Ending, Exec, Flow, Observer, Stream};

pub(crate) struct Witness<'a> {
    plan: &'a Plan,
    redactor: &'a Redactor,
    pub(crate) outlets: Outlets<'a>,
    changes: Changes<'a>,
    gatekeeper: Gatekeeper<'a>,
    explainer: Explainer<'a>,
    limits: &'a Limits,
    hidden: &'a [PathBuf],
    printed: u64,
    /// The calls that the broker refused.
    denials: Denials,
    /// Why a change had to be refused.
    failure: Option<Error>,
}

impl<'a> Witness<'a> {
    pub(crate) fn new(
        rules: &'a RuleSet,
        sandbox: &'a Sandbox<'a>,
        plan: &'a Plan,
        redactor: &'a Redactor,
        delivery: Delivery,
    ) -> Result<Self> {
        let settings = &sandbox.profile.settings;
        Ok(Self {
            plan,
            redactor,
            outlets: Outlets::new(delivery, redactor, settings),
            changes: Changes::new(sandbox, plan)?,
            gatekeeper: Gatekeeper::new(rules, sandbox, plan),
            explainer: Explainer::new(sandbox, plan),
            limits: &settings.limits,
            hidden: sandbox.hidden(),
            printed: 0,
            denials: Denials::default(),
            failure: None,
        })
    }

    /// For a shell that lasts, whose secrets may have changed while it waited.
    pub(crate) fn renew(&mut self, redactor: &'a Redactor) {
        self.redactor = redactor;
        self.outlets.renew(redactor);
    }

    /// For a shell that lasts, which may have left the directory that it started in.
    pub(crate) fn move_to(&mut self, directory: &std::path::Path) {
        directory.clone_into(&mut self.explainer.directory);
    }

    /// False, with the reason in `outcome`, if the command was cleared for a gate that is not there.
    pub(crate) fn admits(&mut self, clearance: &Clearance, outcome: &mut Outcome) -> bool {
        if !self.plan.mode.has_gate() && !clearance.left_to_gate.is_empty() {
            let hint = |finding: &Finding| {
                format!("{} It would run under the exec gate, which this machine cannot give.", finding.hint)
            };
            outcome.verdict.add(
                clearance
                    .left_to_gate
                    .iter()
                    .map(|finding| Finding { hint: hint(finding), ..finding.clone() }),
            );
            return false;
        }
        if outcome.approval.is_some() {
            self.gatekeeper.waivers = Waivers::new(
                &outcome.verdict,
                &clearance.effects,
                self.gatekeeper.rules,
                self.gatekeeper.site,
            );
        }
        (outcome.tier, outcome.guarantees) = (Some(self.plan.mode.tier), self.plan.guarantees.clone());
        true
    }

    /// Call once the command's processes are gone, however that came about.
    pub(crate) fn conclude(
        self,
        ended: io::Result<(Ending, Vec<Denial>)>,
        command: impl FnOnce() -> String,
        outcome: &mut Outcome,
    ) -> Result<()> {
        // Before the wait for a slow reader, during which a planted file must not stay in place.
        let restored = self.changes.finish(command, outcome);
        let ([stdout, stderr], written) = self.outlets.finish();
        let restored = restored?;
        self.failure.map_or(Ok(()), Err)?;
        let (ending, refused_connections) = ended.doing("supervise the command")?;
        written.doing("write the command's output")?;

        let status = ExitStatus::from_raw(ending.wait_status);
        (outcome.exit_code, outcome.signal) = (status.code(), status.signal());
        (outcome.timed_out, outcome.ended_background_jobs) = (ending.timed_out, ending.ended_background_jobs);
        let mut denials = Denials(std::mem::take(&mut outcome.denials));
        denials.extend(
            restored.into_iter().chain(refused_connections).chain(self.explainer.denials(!status.success())),
        );
        denials.extend(self.denials.0);
        denials.extend(self.gatekeeper.escalation.filter(|_| !status.success()));
        denials.extend(passed_limit(self.limits, self.printed, ending, outcome.exit_status()));
        outcome.denials = denials.0;

        for change in &mut outcome.changes {
            change.path = self.redactor.redact(&change.path);
        }
        let summary = stdout.summary.merge(stderr.summary);
        outcome.redactions = summary.redactions;
        match summary.blocked_by {
            Some(kind) => withhold_output(&mut outcome.verdict, &kind),
            None => {
                outcome.truncated = stdout.is_truncated
                    || stderr.is_truncated
                    || self.limits.output.0.is_some_and(|most| self.printed > most);
                (outcome.stdout, outcome.stderr) = (stdout.text, stderr.text);
            }
        }
        // The decision stays that on the command itself, which did run.
        let cleaned =
            |finding: Finding| Finding { message: self.redactor.redact(&finding.message), ..finding };
        outcome.verdict.findings.extend(self.gatekeeper.refusals.into_iter().map(cleaned));
        Ok(())
    }
}

impl Observer for Witness<'_> {
    fn output(&mut self, bytes: &[u8], stream: Stream) -> Flow {
        let room = self.limits.output.0.map_or(u64::MAX, |most| most.saturating_sub(self.printed));
        self.printed += bytes.len() as u64;
        let allowed = &bytes[..(bytes.len() as u64).min(room) as usize];
        self.explainer.note_output(allowed, stream == Stream::Stderr);
        self.outlets.push(stream, allowed);
        if allowed.len() < bytes.len() { Flow::EndCommand } else { Flow::Continue }
    }

    fn backlog(&self) -> Option<Backlog<'_>> {
        self.outlets.backlog()
    }

    fn has_lost_reader(&mut self, stream: Stream) -> bool {
        self.outlets.is_broken(stream)
    }

    fn denied(&mut self, denial: Denial) {
        self.denials.add(denial);
    }

    fn pause(&mut self, forgets: bool) {
        self.outlets.pause(forgets);
    }

    fn before_changes(&mut self, changes: &[Change]) -> nix::Result<()> {
        for Change { path, kind } in changes {
            // Without mounts, Landlock keeps a hidden directory from being read, but not from being changed.
            let source = if let ChangeKind::Move { from, .. } = kind { from } else { path };
            let is_inside = |path: &&PathBuf| path.parent().is_some_and(|parent| is_within(parent, self.hidden));
            if let Some(hidden) = [source, path].into_iter().find(is_inside) {
                let hint = "This path is in a directory that `hide` under `[files]` names.";
                self.denials.add(Denial::new("protected", hidden.display(), hint));
                return Err(Errno::EACCES);
            }
            match kind {
                ChangeKind::Link | ChangeKind::Mode => {}
                ChangeKind::Move { from, .. } => {
                    [from, path].into_iter().for_each(|path| self.explainer.note_change(path))
                }
                ChangeKind::Write | ChangeKind::Create | ChangeKind::Remove => {
                    self.explainer.note_change(path)
                }
            }
        }
        self.changes.note(changes).map_err(|failure| {
            self.failure = Some(failure);
            Errno::EIO
        })
    }

    fn judges(&self, program: &str) -> bool {
        gate::needs_arguments(self.gatekeeper.rules, program)
    }

    fn before_exec(&mut self, exec: &Exec) -> nix::Result<()> {
        let known = self.gatekeeper.refusals.len();
        let Some(Finding { decision, rule, message, hint, .. }) = self.gatekeeper.refusal(exec) else {
            return Ok(());
        };
        if self.gatekeeper.refusals.len() > known {
            self.output(
                format!(
                    "wardsh: {decision} [{rule}]: {}\n  hint: {}\n",
                    printable(&message),
                    printable(&hint)
                )
                .as_bytes(),
                Stream::Stderr,
            );
        }
        Err(Errno::EPERM)
    }
}

fn passed_limit(limits: &Limits, printed: u64, ending: Ending, exit_status: u8) -> Option<Denial> {
    let died_of = |signal: i32| i32::from(exit_status) == 128 + signal;
    let (key, value) = if limits.output.0.is_some_and(|most| printed > most) {
        ("output", limits.output.to_string())
    } else if ending.had_too_many_processes {
        ("processes", limits.processes.to_string())
    } else if limits.cpu_time.0.is_some() && died_of(libc::SIGXCPU) {
        ("cpu_time", limits.cpu_time.to_string())
    } else if limits.file_size.0.is_some() && died_of(libc::SIGXFSZ) {
        ("file_size", limits.file_size.to_string())
    } else {
        return None;
    };
    let hint = format!(
        "The command was ended at the limit of {value}. To raise it, set `{key}` under `[limits]` in the profile."
    );
    Some(Denial::new("limit", key, hint))
}

fn withhold_output(verdict: &mut Verdict, kind: &str) {
    let message = format!("the command ran, but its output is withheld because it holds {kind}");
    let finding = Finding::new(
        "output-blocked",
        Decision::Block,
        message,
        "Print only the part that you need.",
        [0, 0],
    );
    *verdict = Verdict::of(verdict.findings.drain(..).chain([finding]).collect());
}
