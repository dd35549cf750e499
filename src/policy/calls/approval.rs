//! Asks whether one reviewed command may run, once.

use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use super::Call;
use super::approver_program::Program;
use super::terminal::Terminal;
use crate::error::Result;
use crate::policy::{Finding, Verdict};
use crate::profile::oversight::Prompting;
use crate::state;

const QUESTION_VERSION: u32 = 1;

/// What came of a command's need for approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Approval {
    /// `approved`, or why not: `denied`, `timeout`, `failed`, `no-approver` or `not-approvable`.
    pub answer: &'static str,
    /// Who was asked: `terminal` or `program`. More may be added.
    pub by: Option<&'static str>,
    /// The same in words.
    pub message: String,
}

/// Someone who can be asked. A front end may bring its own.
pub(crate) trait Approver {
    fn name(&self) -> &'static str;
    fn ask(&self, question: &Question, deadline: Option<Instant>) -> Answer;
}

/// Holds no secret. This is also what an approver program reads.
#[derive(Clone, Serialize)]
pub(crate) struct Question<'a> {
    version: u32,
    pub(crate) tool: String,
    pub(crate) command: String,
    pub(crate) arguments: Vec<String>,
    /// A redacted part of the command holds spaces or shell syntax, and so may hide what it does.
    pub(crate) hides_syntax: bool,
    pub(crate) prompt: Option<String>,
    pub(crate) profile: &'a str,
    pub(crate) workspace: String,
    pub(crate) directory: String,
    pub(crate) findings: &'a [Finding],
}

pub(crate) enum Answer {
    Approved,
    Denied,
    Timeout,
    Failed(String),
}

/// For a lasting shell, which may have left the directory that it started in.
pub(crate) struct InDirectory<'a> {
    pub(crate) approver: &'a dyn Approver,
    /// Holds no secret.
    pub(crate) directory: String,
}

impl Approver for InDirectory<'_> {
    fn name(&self) -> &'static str {
        self.approver.name()
    }

    fn ask(&self, question: &Question, deadline: Option<Instant>) -> Answer {
        self.approver.ask(&Question { directory: self.directory.clone(), ..question.clone() }, deadline)
    }
}

/// The approver that the profile chooses. `is_attended` says that wardsh's messages go to a terminal.
pub(crate) fn configured<'a>(call: &Call<'a>, is_attended: bool) -> Result<Option<Box<dyn Approver + 'a>>> {
    let settings = &call.profile.settings.approval;
    Ok(match (&settings.program, settings.terminal, is_attended) {
        (Some(program), ..) => {
            let path = state::out_of_reach(program, "[approval] program", call.site)?;
            Some(Box::new(Program { path, site: call.site }))
        }
        (None, Prompting::Always, _) | (None, Prompting::Auto, true) => Some(Box::new(Terminal(call.site))),
        (None, ..) => None,
    })
}

impl Approval {
    pub(crate) fn is_granted(&self) -> bool {
        self.answer == "approved"
    }

    pub(in crate::policy) fn seek(call: &Call, verdict: &Verdict, approver: Option<&dyn Approver>) -> Self {
        let unasked = |answer, message: &str| Self { answer, by: None, message: message.into() };
        if !verdict.is_approvable() {
            return unasked("not-approvable", "nobody was asked, since the sandbox would deny this anyway");
        }
        let Some(approver) = approver else {
            if call.profile.settings.approval.terminal == Prompting::Never {
                return unasked("no-approver", "this needs a person's approval, and nobody is asked here");
            }
            return unasked(
                "no-approver",
                "this needs a person's approval, and there is no approver; ask the user to run it, or \
                 to set [approval] in the profile",
            );
        };
        let timeout = call.profile.settings.approval.timeout;
        let deadline = timeout.0.map(|timeout| Instant::now() + timeout);
        let (answer, message) = match approver.ask(&Question::new(call, verdict), deadline) {
            Answer::Approved => ("approved", "approved for this one run".into()),
            Answer::Denied => ("denied", "the approver said no".into()),
            Answer::Timeout => ("timeout", format!("the approver did not answer within {timeout}")),
            Answer::Failed(why) => ("failed", call.cleaned(&format!("the approver failed: {why}"))),
        };
        Self { answer, by: Some(approver.name()), message }
    }
}

impl<'a> Question<'a> {
    fn new(call: &Call<'a>, verdict: &'a Verdict) -> Self {
        let text = |path: &Path| path.display().to_string();
        Self {
            version: QUESTION_VERSION,
            tool: call.masked(call.request.tool_name()),
            command: call.masked_command(),
            arguments: call.masked_arguments(),
            hides_syntax: call.masks_syntax(),
            prompt: call.request.prompt.as_deref().map(|prompt| call.masked(prompt)),
            profile: &call.profile.name,
            workspace: text(&call.site.workspace),
            directory: text(&call.site.directory),
            findings: &verdict.findings,
        }
    }
}
