//! Decides which of a running command's changes are kept for undo.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::history::{Draft, History, Record};
use super::state::Found;
use crate::git::Ignored;
use crate::paths::is_within;
use crate::profile::undo::Undo;

/// An ignored file up to this size is likelier to be settings, such as `.env`, than a product.
const LARGEST_IGNORED: u64 = 256 << 10;

pub(crate) struct Recorder<'a> {
    history: History,
    limits: &'a Undo,
    hidden: Vec<PathBuf>,
    ignored: Ignored,
    /// Made at the first change that counts.
    draft: Option<Draft>,
    /// Changed without being kept, so that their later states are not what the command found.
    passed_over: HashSet<PathBuf>,
    /// What the command changed in nested git directories.
    changed_in_git: HashSet<PathBuf>,
    started: SystemTime,
    is_complete: bool,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(history: History, limits: &'a Undo, hidden: Vec<PathBuf>) -> Self {
        let ignored = Ignored::new(&history.workspace);
        Self {
            history,
            limits,
            hidden,
            ignored,
            draft: None,
            passed_over: HashSet::new(),
            changed_in_git: HashSet::new(),
            started: SystemTime::now(),
            is_complete: true,
        }
    }

    /// A failure does not stop the command; the result says that it was not fully recorded.
    pub(crate) fn before_change(&mut self, path: &Path) {
        let Some(inside) = self.inside(path) else { return };
        if inside.iter().any(|part| part == ".git") {
            self.changed_in_git.insert(inside.to_owned());
        }
        if self.covers(inside) {
            self.keep(inside);
        } else if inside.parent().is_some_and(|parent| self.covers_directory(parent)) && !self.is_kept(inside)
        {
            // A nested repository is going, and its reflog with it.
            self.is_complete &= !inside.ends_with(".git") || !path.exists() || self.is_new(path);
            self.passed_over.insert(inside.to_owned());
        }
    }

    /// `source` is where we can look into `from`, if that is a directory.
    pub(crate) fn before_move(&mut self, from: &Path, source: Option<&Path>, to: &Path) {
        if is_within(from, &self.hidden) {
            return self.pass_over(to);
        }
        self.keep_both(from, source, to);
        // The two may be exchanged.
        if source.is_some() && to.is_dir() {
            self.keep_both(to, Some(to), from);
        }
    }

    /// Undo removes what arrived at `to`, so it must be able to bring all of that back to `from`,
    /// even what would otherwise not be kept.
    fn keep_both(&mut self, from: &Path, source: Option<&Path>, to: &Path) {
        let mut pending = vec![(from.to_owned(), source.map(Path::to_owned), to.to_owned(), false)];
        while let Some((from, source, to, is_below_git)) = pending.pop() {
            let (old, new) = (self.inside(&from), self.inside(&to));
            let is_nested_git = is_below_git || from.ends_with(".git") && old.is_some();
            let records_arrival = new.is_some_and(|new| is_nested_git || self.covers(new));
            let has_way_back = match old {
                Some(old) if self.may_be_planted(old) => true,
                Some(old)
                    if self.covers(old) || (records_arrival || is_nested_git) && !self.is_new(&from) =>
                {
                    self.keep(old)
                }
                _ => true,
            };
            match new.filter(|_| records_arrival) {
                Some(new) if has_way_back => drop(self.keep(new)),
                _ => self.pass_over(&to),
            }
            let is_directory =
                |source: &PathBuf| source.symlink_metadata().is_ok_and(|status| status.is_dir());
            let Some(source) = source.filter(is_directory) else { continue };
            if is_nested_git || [old, new].into_iter().flatten().any(|inside| self.covers_directory(inside)) {
                for entry in source.read_dir().into_iter().flatten().flatten() {
                    pending.push((
                        from.join(entry.file_name()),
                        Some(entry.path()),
                        to.join(entry.file_name()),
                        is_nested_git,
                    ));
                }
            }
        }
    }

    /// Relative to the workspace. Its own git directory is left to git.
    fn inside<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let inside = path.strip_prefix(&self.history.workspace).ok()?;
        (inside.parent().is_some() && !inside.starts_with(".git") && !is_within(path, &self.hidden))
            .then_some(inside)
    }

    fn covers_directory(&mut self, inside: &Path) -> bool {
        !inside.iter().any(|part| part == ".git") && !self.ignored.has_directory(inside)
    }

    fn covers(&mut self, inside: &Path) -> bool {
        if inside.ends_with(".git") || inside.parent().is_none_or(|parent| !self.covers_directory(parent)) {
            return false;
        }
        let is_product = |status: std::fs::Metadata| {
            (status.is_dir() || status.len() > LARGEST_IGNORED)
                && self.ignored.matches(inside, status.is_dir())
        };
        self.is_kept(inside) || !self.history.workspace.join(inside).symlink_metadata().is_ok_and(is_product)
    }

    /// Undo must not bring back a hook or a setting that the check of git's files takes away.
    fn may_be_planted(&self, inside: &Path) -> bool {
        let is_control = |part: &std::ffi::OsStr| {
            ["hooks", "config", "config.worktree", "commondir"].iter().any(|name| part == *name)
        };
        inside.iter().skip_while(|part| *part != ".git").any(is_control)
            && inside.ancestors().any(|path| self.changed_in_git.contains(path))
    }

    fn is_kept(&self, inside: &Path) -> bool {
        self.draft.as_ref().is_some_and(|draft| draft.record.before.contains_key(inside))
    }

    fn is_new(&self, path: &Path) -> bool {
        path.symlink_metadata().and_then(|status| status.created()).is_ok_and(|birth| birth >= self.started)
    }

    fn pass_over(&mut self, path: &Path) {
        if let Some(inside) = self.inside(path).filter(|inside| self.covers(inside)) {
            self.passed_over.insert(inside.to_owned());
        }
    }

    /// Says whether what the command found at this path is kept.
    fn keep(&mut self, inside: &Path) -> bool {
        if self.is_kept(inside) || self.passed_over.contains(inside) {
            return self.is_kept(inside);
        }
        let mut keep = || -> io::Result<()> {
            let draft = match &mut self.draft {
                Some(draft) => draft,
                None => self.draft.insert(self.history.begin(None)?),
            };
            draft.keep(inside, Found::at(&self.history.workspace.join(inside))?, self.limits.max_size.0)
        };
        let is_kept = keep().is_ok();
        if !is_kept {
            self.is_complete = false;
            self.passed_over.insert(inside.to_owned());
        }
        is_kept
    }

    /// The record, if anything changed, and whether every change was kept.
    pub(crate) fn finish(self, command: impl FnOnce() -> String) -> (Option<Record>, bool) {
        // Without a record, undo would take an earlier command for this one.
        let for_gap = || (!self.is_complete).then(|| self.history.begin(None).ok()).flatten();
        let Some(mut draft) = self.draft.or_else(for_gap) else { return (None, self.is_complete) };
        draft.record.is_complete = self.is_complete;
        let record = draft.finish(command());
        self.history.prune(self.limits);
        let is_complete = self.is_complete && record.is_ok();
        (record.unwrap_or_default(), is_complete)
    }
}
