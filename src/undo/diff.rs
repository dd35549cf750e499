//! Shows how the workspace differs from what a record would put back.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use super::history::{History, Record};
use super::state::{Digest, Found, State};
use crate::output::Redactor;

const LARGEST_SHOWN: u64 = 1 << 20;
/// Past this, the diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each side is redacted whole: a diff's line prefixes would hide a key block from the redactor.
pub(crate) fn diff(history: &History, record: &Record, redactor: &Redactor) -> io::Result<String> {
    let mut shown = String::new();
    for (path, before) in &record.before {
        let found = Found::at(&history.workspace.join(path))?;
        let now = found.as_ref().map_or(Ok(State::Absent), Found::state)?;
        if before.is_at(&history.workspace.join(path))? {
            continue;
        }
        let old = describe(before, |digest| File::open(record.image(digest)))?;
        let new = describe(&now, |_| found.as_ref().ok_or(io::ErrorKind::NotFound)?.content())?;
        let (old, new, name) =
            (redactor.redact(&old), redactor.redact(&new), redactor.redact(&path.to_string_lossy()));
        let name = name.escape_debug();
        shown += &format!("--- a/{name}\n+++ b/{name}\n");
        if let (State::File { mode: old, .. }, State::File { mode: new, .. }) = (before, &now)
            && old != new
        {
            shown += &format!("mode {old:o} became {new:o}\n");
        }
        shown += &similar::TextDiff::configure()
            .timeout(PATIENCE)
            .diff_lines(&old, &new)
            .unified_diff()
            .to_string();
    }
    Ok(shown)
}

fn describe(state: &State, open: impl FnOnce(&Digest) -> io::Result<File>) -> io::Result<String> {
    Ok(match state {
        State::Absent => String::new(),
        State::Directory { mode } => format!("(a directory, mode {mode:o})\n"),
        State::Link(target) => format!("(a link to {target:?})\n"),
        State::Special => "(a FIFO or socket)\n".into(),
        State::File { digest, .. } => {
            let (file, mut bytes) = (open(digest)?, Vec::new());
            let size = file.metadata()?.len();
            file.take(LARGEST_SHOWN).read_to_end(&mut bytes)?;
            String::from_utf8(bytes)
                .ok()
                .filter(|_| size <= LARGEST_SHOWN)
                .unwrap_or_else(|| format!("({size} bytes, not shown)\n"))
        }
    })
}
