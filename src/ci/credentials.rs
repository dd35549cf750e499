//! Hides the files in which a runner keeps git's token, and which the repository's settings include.
//!
//! Git stops at an included file that it may not read, and skips one that is missing. So the file
//! is moved away for as long as a step runs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::checkout;
use super::job::Job;

const LOCK: &str = "credentials.lock";

/// Tells by its name whether a file in the runner's temporary directory holds git's token.
type NameFilter = fn(&str) -> bool;

/// Keeps the token files hidden while it lives. The last step to drop one moves them back.
pub(super) struct HiddenCredentials {
    /// A lock that all running steps share.
    lock: File,
    temporary: PathBuf,
    directory: PathBuf,
    holds_token: NameFilter,
}

/// Has the tokens redacted, and moves their files from `temporary` to `directory`. With `--git-credentials`,
/// grants the files instead. Returns `None` if there are none.
pub(super) fn hide_or_grant(
    job: &mut Job,
    temporary: &Path,
    directory: &Path,
    holds_token: NameFilter,
) -> io::Result<Option<HiddenCredentials>> {
    // A parallel step may be moving the files either way, so one place is looked at twice.
    if [directory, temporary, directory].iter().all(|place| files_in(place, holds_token).is_empty()) {
        return Ok(None);
    }
    let lock = File::create(directory.join(LOCK))?;
    lock.lock_shared()?;
    let hidden =
        HiddenCredentials { lock, temporary: temporary.into(), directory: directory.into(), holds_token };
    let is_granted = job.setup.profile.settings.ci.git_credentials;
    // Moving them back also repairs what a killed step left.
    let (from, to) = if is_granted { (directory, temporary) } else { (temporary, directory) };
    move_all(from, to, holds_token)?;
    for file in files_in(to, holds_token) {
        job.setup.secrets.extend(checkout::tokens_in(&file));
        if is_granted {
            job.grant_reading(&file);
        }
    }
    Ok(Some(hidden))
}

impl Drop for HiddenCredentials {
    fn drop(&mut self) {
        if self.lock.unlock().is_ok() && self.lock.try_lock().is_ok() {
            let _ = move_all(&self.directory, &self.temporary, self.holds_token);
        }
    }
}

fn move_all(from: &Path, to: &Path, holds_token: NameFilter) -> io::Result<()> {
    files_in(from, holds_token).iter().try_for_each(|file| {
        match std::fs::rename(file, to.join(file.file_name().unwrap_or_default())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            moved => moved,
        }
    })
}

fn files_in(directory: &Path, holds_token: NameFilter) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(holds_token))
        .map(|entry| entry.path())
        .collect()
}
