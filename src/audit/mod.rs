//! The audit log: one JSON object a line.

pub(crate) mod files;
pub(crate) mod forward;
mod record;

use std::path::PathBuf;

pub(crate) use record::VERSION;
use record::{Event, Record};

use crate::error::{Doing, Error, Result};
use crate::outcome::Outcome;
use crate::policy::calls::Call;
use crate::policy::{Decision, Finding, Verdict};
use crate::profile::oversight::{Audit, Forward, Recorded};
use crate::state;

pub(crate) const FILE_NAME: &str = "audit.jsonl";

/// The records of one call.
pub(crate) struct Trail<'a> {
    call: &'a Call<'a>,
    settings: &'a Audit,
    /// `None` for the default, which the sandbox keeps closed wherever it lies.
    named_path: Option<PathBuf>,
    id: String,
}

impl<'a> Trail<'a> {
    pub(crate) fn new(call: &'a Call<'a>) -> Result<Self> {
        let settings = &call.profile.settings.audit;
        if settings.required && settings.record == Recorded::None {
            return Err(Error::new(r#"[audit] has required = true and record = "none"; drop one of them"#));
        }
        if !settings.file && settings.forward == Forward::None {
            return Err(Error::new("[audit] has file = false and no `forward`, so records would go nowhere"));
        }
        let named_path =
            settings.path.as_ref().map(|path| state::out_of_reach(path, "[audit] path", call.site));
        Ok(Self { call, settings, named_path: named_path.transpose()?, id: record::new_id() })
    }

    /// Blocks the verdict if its record is required and cannot be written.
    pub(crate) fn checked(&self, verdict: &mut Verdict) {
        let written = self.write(Event::Check, &Outcome::not_run(verdict.clone()), None);
        verdict.add(written.err().map(|error| self.failure(&error)));
    }

    /// False, with the reason in `outcome`, if the command must not start.
    pub(crate) fn starting(&self, outcome: &mut Outcome) -> bool {
        let failed = self.settings.required.then(|| self.write(Event::Start, outcome, None).err()).flatten();
        outcome.verdict.add(failed.as_ref().map(|error| self.failure(error)));
        failed.is_none()
    }

    /// It is too late to refuse, so a failed write is only reported.
    pub(crate) fn finished(&self, outcome: &mut Outcome, failure: Option<&Error>) {
        if self.settings.record != Recorded::None {
            outcome.audit_error =
                self.write(Event::Run, outcome, failure).err().map(|error| error.to_string());
        }
    }

    fn write(&self, event: Event, outcome: &Outcome, failure: Option<&Error>) -> Result<()> {
        let record = Record::new(event, &self.id, self.call, outcome, failure);
        let stored = if self.settings.file { self.store(&record) } else { Ok(()) };
        let forwarded = forward::send(record, self.settings, self.call.site);
        stored.and(forwarded)
    }

    fn store(&self, record: &Record) -> Result<()> {
        let path = match &self.named_path {
            Some(path) => path.clone(),
            None => state::directory(self.call.site).doing("find a place for the audit log")?.join(FILE_NAME),
        };
        files::append(&path, &record.to_json(), self.settings)
            .doing(format_args!("write the audit log {path:?}"))
    }

    fn failure(&self, error: &Error) -> Finding {
        let decision = if self.settings.required { Decision::Block } else { Decision::Allow };
        Finding::on_call(
            "audit-failed",
            decision,
            error.to_string(),
            "Ask the operator to repair the audit log.",
        )
    }
}
