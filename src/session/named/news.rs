//! Passes what happened to a session's jobs on to its next command, whose caller reads no log.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use crate::profile::Workspace;
use crate::store;

const MAX_BYTES: u64 = 16 << 10;
/// News that no command has taken by then is removed.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// A file with one JSON string to a line. News is also in the jobs' log, so a failure here is ignored.
pub(super) struct News(PathBuf);

impl News {
    pub(super) fn at(workspace: &Workspace, name: &str) -> Self {
        Self(workspace.state.join("session-news").join(name))
    }

    pub(super) fn add(&self, text: &str) {
        let add = || {
            let directory = self.0.with_file_name("");
            store::ensure_directory(&directory)?;
            crate::state::remove_expired(&directory, MAX_AGE);
            let mut file = File::options().append(true).create(true).open(&self.0)?;
            if file.metadata()?.len() < MAX_BYTES {
                file.write_all(format!("{}\n", serde_json::Value::from(text)).as_bytes())?;
            }
            io::Result::Ok(())
        };
        let _ = add();
    }

    pub(super) fn take(&self) -> Vec<String> {
        let taken = self.0.with_added_extension(std::process::id().to_string());
        if std::fs::rename(&self.0, &taken).is_err() {
            return Vec::new();
        }
        let text = std::fs::read(&taken).unwrap_or_default();
        let _ = std::fs::remove_file(taken);
        store::journal::parse(&text).flatten().collect()
    }
}
