//! Carries a person's yes, given in the agent's own prompt, to the `run` that follows it.
//!
//! The hook files a ticket where commands cannot reach, and the host runs the rewrite that names it
//! only after a yes. It holds once, for that command, place and set of findings.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::{is_older_than, random_name, remove_expired};
use crate::error::{Doing, Result};
use crate::policy::Finding;
use crate::policy::calls::Call;
use crate::policy::calls::approval::{Answer, Approver, Question};
use crate::state;

/// How long a prompt may stay open.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Ticket<'a> {
    pub(super) id: &'a str,
    pub(super) call: &'a Call<'a>,
}

/// Returns the ticket's id.
pub(super) fn issue(call: &Call, findings: &[Finding]) -> Result<String> {
    let file = || -> io::Result<String> {
        let id = random_name()?;
        let path = path(&id, call, findings)?;
        state::open_locked(&path, false)?;
        // A no leaves its ticket behind.
        remove_expired(&path.with_file_name(""), LIFETIME);
        Ok(id)
    };
    file().doing("prepare the approval")
}

impl Approver for Ticket<'_> {
    fn name(&self) -> &'static str {
        "agent"
    }

    fn ask(&self, question: &Question, _deadline: Option<Instant>) -> Answer {
        match path(self.id, self.call, question.findings) {
            Ok(path) if !is_older_than(&path, LIFETIME) && fs::remove_file(&path).is_ok() => Answer::Approved,
            Ok(_) => Answer::Failed("the ticket is used up, too old, or for another command".into()),
            Err(error) => Answer::Failed(error.to_string()),
        }
    }
}

/// A ticket is an empty file, named after all that it holds for.
fn path(id: &str, call: &Call, findings: &[Finding]) -> io::Result<PathBuf> {
    let place = [&call.site.workspace, &call.site.directory].map(|path| path.as_os_str().as_encoded_bytes());
    let terms = serde_json::to_vec(&(id, &call.request.text, place, findings))?;
    Ok(state::directory(call.site)?.join("tickets").join(format!("{:x}", Sha256::digest(terms))))
}
