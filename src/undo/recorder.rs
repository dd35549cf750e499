//! Decides which of a running command's changes are kept for undo.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::history::{Draft, History, Record};
use super::state::Found;
use crate::ignored::Ignored;
use crate::paths::is_within;
use crate::profile::undo::Undo;

/// An ignored file up to this size is likelier to be settings, such as `.env`, than a product.
const LARGEST_IGNORED: u64 = 256 << 10;

pub(crate) struct Recorder<'a> {
    history: History,
    limits: &'a Undo,
    hidden: &'a [PathBuf],
    ignored: Ignored,
    /// Made at the first change that counts.
    draft: Option<Draft>,
    /// Also what was passed over, whose later states are not what the command found.
    seen: HashSet<PathBuf>,
    is_complete: bool,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(history: History, limits: &'a Undo, hidden: &'a [PathBuf]) -> Self {
        let ignored = Ignored::new(&history.workspace);
        Self { history, limits, hidden, ignored, draft: None, seen: HashSet::new(), is_complete: true }
    }

    /// A failure does not stop the command; the result says that it was not fully recorded.
    pub(crate) fn before_change(&mut self, path: &Path) {
        self.is_complete &= self.keep(path).is_ok();
    }

    /// `source` is where we can look into `from`, if that is a directory.
    pub(crate) fn before_move(&mut self, from: &Path, source: Option<&Path>, to: &Path) {
        if is_within(from, self.hidden) {
            self.seen.insert(to.to_owned());
            return;
        }
        self.keep_both(from, source, to);
        // The two may be exchanged.
        if source.is_some() {
            self.keep_both(to, Some(to), from);
        }
    }

    fn keep_both(&mut self, from: &Path, source: Option<&Path>, to: &Path) {
        let mut pending = vec![(from.to_owned(), source.map(Path::to_owned), to.to_owned())];
        while let Some((from, source, to)) = pending.pop() {
            self.before_change(&from);
            self.before_change(&to);
            let is_directory =
                |source: &PathBuf| source.symlink_metadata().is_ok_and(|status| status.is_dir());
            let Some(source) = source.filter(is_directory) else { continue };
            if self.covers_directory(&from) || self.covers_directory(&to) {
                for entry in source.read_dir().into_iter().flatten().flatten() {
                    pending.push((
                        from.join(entry.file_name()),
                        Some(entry.path()),
                        to.join(entry.file_name()),
                    ));
                }
            }
        }
    }

    /// Git's own directory is left to git.
    fn relative<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let inside = path.strip_prefix(&self.history.workspace).ok()?;
        (!inside.iter().any(|part| part == ".git") && !is_within(path, self.hidden)).then_some(inside)
    }

    fn covers_directory(&mut self, directory: &Path) -> bool {
        self.relative(directory).is_some_and(|inside| !self.ignored.has_directory(inside))
    }

    fn keep(&mut self, path: &Path) -> io::Result<()> {
        let Some(inside) = self.relative(path) else { return Ok(()) };
        if inside.parent().is_none_or(|parent| self.ignored.has_directory(parent))
            || !self.seen.insert(path.to_owned())
        {
            return Ok(());
        }
        let found = Found::at(path)?;
        let is_passed_over = found.as_ref().is_some_and(|found| match found.status.is_dir() {
            true => self.ignored.matches(inside, true),
            false => found.status.len() > LARGEST_IGNORED && self.ignored.matches(inside, false),
        });
        if is_passed_over {
            return Ok(());
        }
        let draft = match &mut self.draft {
            Some(draft) => draft,
            None => self.draft.insert(self.history.begin(None)?),
        };
        draft.keep(inside, found, self.limits.max_size.0)
    }

    /// The record, if anything changed, and whether every change was kept.
    pub(crate) fn finish(self, command: impl FnOnce() -> String) -> (Option<Record>, bool) {
        let Some(mut draft) = self.draft else { return (None, self.is_complete) };
        draft.record.is_complete = self.is_complete;
        let record = draft.finish(command());
        self.history.prune(self.limits);
        let is_complete = self.is_complete && record.is_ok();
        (record.unwrap_or_default(), is_complete)
    }
}
