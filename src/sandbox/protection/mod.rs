//! Detects changes to protected paths and git's control files, and puts them back.
//!
//! What they held is written to a journal before the command starts, so a check that a crash cut
//! short is finished by the next run. Commands that overlap share one journal: otherwise the later
//! one would take what the earlier one planted for the user's own.

mod git;
mod git_risks;
mod journal;
mod nested;
mod restore;
mod runs;
mod snapshot;

use std::io;
use std::path::{Path, PathBuf};

pub(super) use git::shared_git_directory;
use journal::{Journal, Record, Subject};
use nested::Nested;
pub(crate) use nested::{SKILLS, WORKTREE_PARENTS};
pub(crate) use runs::{ExpectedChange, makes_something_run};
use snapshot::Entries;

use super::{Plan, Sandbox};
use crate::denial::Denial;
use crate::error::{Doing, Result};

/// Watches for as long as one command runs.
pub(crate) struct Watch<'a> {
    workspace: &'a Path,
    journal: Journal,
    checks_git: bool,
    /// The protected paths that also hold in nested projects.
    project_names: Vec<&'a str>,
}

impl<'a> Watch<'a> {
    pub(crate) fn begin(sandbox: &Sandbox<'a>, plan: &Plan) -> Result<Self> {
        let begin = || {
            let workspace = sandbox.workspace.root.as_path();
            let checks_git = sandbox.profile.settings.files.check_git;
            let project_names = sandbox.profile.settings.files.protected_in_projects().collect();
            let journal = Journal::join(&sandbox.directories.records)?;
            let mut watch = Self { workspace, checks_git, project_names, journal };
            let protected_paths = &sandbox.protected_paths;
            // A mounted file needs watching too: an editor's rename on the host removes its mount.
            let exposed = protected_paths
                .protected
                .iter()
                .filter(|path| !(plan.mounted.contains(path) && path.is_dir()));
            let hidden = protected_paths.hidden.iter().filter(|path| !plan.mode.is_full() && path.is_file());
            let repositories = [Some(workspace.join(".git")), sandbox.shared_git_directory.clone()];
            let subjects = (exposed.chain(hidden).map(|path| Subject::Path(path.into())))
                .chain(
                    repositories
                        .into_iter()
                        .flatten()
                        .filter(|_| checks_git)
                        .map(|path| Subject::Repository(path.into())),
                )
                .filter(|subject| sandbox.grants.can_write(subject.path()))
                .chain(protected_paths.protected_globs.iter().cloned().map(Subject::Glob));
            watch.add(subjects.collect())?;
            io::Result::Ok(watch)
        };
        begin().doing("record the protected paths")
    }

    /// The command is about to change `path`, which may lie in a nested project or repository.
    pub(crate) fn before_change(&mut self, path: &Path) -> io::Result<()> {
        self.add_nested(Nested::affected_by(path, self.workspace, &self.project_names))?;
        let (true, Ok(inside)) = (self.checks_git, path.strip_prefix(self.workspace)) else { return Ok(()) };
        if let Some(repository) = inside.ancestors().filter(|part| part.ends_with(".git")).last() {
            return self.add(vec![Subject::Repository(self.workspace.join(repository).into())]);
        }
        match path.parent() {
            Some(directory) if git::may_complete_repository(directory, path) => {
                self.journal.append(vec![Record::absent(directory)])
            }
            Some(directory) if git::is_bare_control_file(path) => {
                self.add(vec![Subject::Repository(directory.into())])
            }
            _ => Ok(()),
        }
    }

    /// The directory `from` is about to become `to`. `seen` is where we can look into it.
    pub(crate) fn before_move(&mut self, from: &Path, seen: &Path, to: &Path) -> io::Result<()> {
        if to.starts_with(self.workspace)
            && (!from.starts_with(self.workspace) || Nested::is_on_the_way_to_worktrees(to))
        {
            self.add_nested(Nested::arriving(seen, to, self.workspace, &self.project_names))?;
        }
        if !to.starts_with(self.workspace) || !self.checks_git && !from.starts_with(self.workspace) {
            return Ok(());
        }
        let arriving = match from.starts_with(self.workspace) {
            true => self.journal.records().iter().filter_map(|record| record.moved(from, to)).collect(),
            false => {
                git::repositories_below(seen).iter().map(|inner| Record::absent(&to.join(inner))).collect()
            }
        };
        self.journal.append(arriving)
    }

    fn add_nested(&mut self, nested: Vec<Nested>) -> io::Result<()> {
        self.add(nested.into_iter().map(Subject::Nested).collect())
    }

    /// Records each subject that is new, and whatever its links and settings lead to.
    fn add(&mut self, mut subjects: Vec<Subject>) -> io::Result<()> {
        let mut records: Vec<Record> = Vec::new();
        while let Some(subject) = subjects.pop() {
            if self.journal.records().iter().chain(&records).all(|known| known.subject != subject) {
                let entries = scan(&subject, self.journal.directory())?;
                snapshot::keep_images(&entries, self.journal.directory())?;
                let reached = reached_from(&subject, &entries).into_iter();
                let reached =
                    reached.filter(|path| path.starts_with(self.workspace) && path != self.workspace);
                subjects.extend(reached.map(|path| Subject::Path(path.into())));
                records.push(Record::new(subject, entries));
            }
        }
        self.journal.append(records)
    }

    /// Call once the command's processes are gone.
    pub(crate) fn finish(self) -> Result<Vec<Denial>> {
        self.journal.leave(restore::put_back).doing("check the protected paths")
    }
}

/// Finishes the check of a run that was killed.
pub(super) fn recover(records: &Path) -> Result<Vec<Denial>> {
    let finish =
        |journal: Option<Journal>| journal.map_or(Ok(Vec::new()), |journal| journal.leave(restore::put_back));
    Journal::abandoned(records).and_then(finish).doing("finish an earlier check of the protected paths")
}

fn scan(subject: &Subject, records: &Path) -> io::Result<Entries> {
    let mut entries = Entries::new();
    match subject {
        Subject::Path(path) => snapshot::scan(Path::new(path), &mut entries)?,
        Subject::Repository(path) if git::could_be_repository(Path::new(path)) => {
            git::scan(Path::new(path), &mut entries)?
        }
        Subject::Repository(_) => {}
        Subject::Nested(nested) => nested.scan(&mut entries)?,
        Subject::Glob(glob) => {
            for path in glob.matches(records).map_err(io::Error::other)? {
                snapshot::scan(&path, &mut entries)?;
            }
        }
    }
    Ok(entries)
}

/// A protected link is only as safe as its target, and git's config can name more files.
fn reached_from(subject: &Subject, entries: &Entries) -> Vec<PathBuf> {
    let mut reached = Vec::new();
    for (path, entry) in entries {
        match (entry, subject) {
            (snapshot::Entry::Link(_), Subject::Repository(repository)) if path == repository => {}
            // Its own scan follows links, and allows the whole directory to be removed.
            (_, Subject::Nested(_)) => {}
            (snapshot::Entry::Link(_), _) => {
                let rest = subject.path().strip_prefix(path).unwrap_or(Path::new(""));
                reached.extend(path.canonicalize().map(|target| target.join(rest).components().collect()));
            }
            (_, Subject::Repository(_)) => reached.extend(git::files_named_by(path, entry)),
            _ => {}
        }
    }
    reached
}
