//! Lets a second wardsh hook recognise the rewrite that the first one made for the same tool call.
//!
//! Agents hand one hook's rewrite to the next, and the sandbox cannot be nested. The text alone
//! proves nothing, since the model could write it with weaker options. So each rewrite leaves a
//! receipt where commands cannot reach: an empty file, named by a hash of the call and the rewrite.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::profile::Workspace;
use crate::state::{self, is_older_than, remove_expired};

/// Long enough for slow hooks between the two.
const LIFETIME: Duration = Duration::from_secs(10 * 60);

pub(super) fn issue(workspace: &Workspace, call_id: &str, rewrite: &str) -> io::Result<()> {
    let path = path(workspace, call_id, rewrite)?;
    remove_expired(&path.with_file_name(""), LIFETIME);
    state::open_locked(&path, state::Writing::Anywhere).map(drop)
}

pub(super) fn exists(workspace: &Workspace, call_id: &str, rewrite: &str) -> bool {
    path(workspace, call_id, rewrite).is_ok_and(|path| path.is_file() && !is_older_than(&path, LIFETIME))
}

fn path(workspace: &Workspace, call_id: &str, rewrite: &str) -> io::Result<PathBuf> {
    let terms = serde_json::to_vec(&(call_id, rewrite))?;
    Ok(state::directory(workspace)?.join("receipts").join(format!("{:x}", Sha256::digest(terms))))
}
