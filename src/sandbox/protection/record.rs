//! What is watched, and what it held before the command changed it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git;
use super::nested::Nested;
use super::snapshot::{self, Entries, Entry};
use crate::paths::{is_at_or_below, normalized, resolution_steps};
use crate::sandbox::globs::Glob;

/// Something that is watched.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Subject {
    Path(OsString),
    Glob(Glob),
    /// A git directory, or the `.git` file that points to one.
    Repository(OsString),
    Nested(Nested),
}

/// What a change to a path can alter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    OneFile,
    /// A directory or link is moved or made there.
    AllBelow,
}

/// A subject, with the files that it had.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Record {
    pub(super) subject: Subject,
    entries: Vec<(OsString, Entry)>,
    /// The command is making this repository, so nothing in it is the user's.
    #[serde(default)]
    pub(super) is_made: bool,
}

impl Subject {
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Path(path) | Self::Repository(path) => Path::new(path),
            Self::Glob(glob) => &glob.base,
            Self::Nested(nested) => Path::new(&nested.directory),
        }
    }

    /// The files that it has now. `store` caches the listings for a glob.
    pub(super) fn scan(&self, store: &Path) -> io::Result<Entries> {
        let mut entries = Entries::new();
        match self {
            Self::Path(path) => snapshot::scan(Path::new(path), &mut entries)?,
            Self::Repository(path) if git::could_be_repository(Path::new(path)) => {
                git::scan(Path::new(path), &mut entries)?
            }
            Self::Repository(_) => {}
            Self::Nested(nested) => nested.scan(&mut entries)?,
            Self::Glob(glob) => {
                for path in glob.matches(store).map_err(io::Error::other)? {
                    snapshot::scan(&path, &mut entries)?;
                }
            }
        }
        Ok(entries)
    }

    /// Whether a change to `path` can alter its files.
    pub(super) fn is_affected_by(&self, path: &Path, reach: Reach) -> bool {
        let is_way = reach == Reach::AllBelow;
        let is_inside = is_at_or_below(path, self.path());
        match self {
            _ if is_at_or_below(self.path(), path) => true,
            Self::Path(_) | Self::Nested(_) => is_inside,
            Self::Glob(_) => is_inside && is_way,
            Self::Repository(_) => is_inside && (is_way || git::is_control_path(path)),
        }
    }
}

impl Record {
    pub(super) fn new(subject: Subject, entries: Entries) -> Self {
        Self {
            subject,
            entries: entries.into_iter().map(|(path, entry)| (path.into(), entry)).collect(),
            is_made: false,
        }
    }

    /// A repository that the command is making.
    pub(super) fn made(repository: &Path) -> Self {
        Self { is_made: true, ..Self::new(Subject::Repository(repository.into()), Entries::new()) }
    }

    /// The same repository or nested directory after the directory `from` became `to`.
    pub(super) fn moved(&self, from: &Path, to: &Path) -> Option<Self> {
        let moved = |path: &OsString| -> Option<OsString> {
            Some(to.join(Path::new(path).strip_prefix(from).ok()?).components().as_path().into())
        };
        let subject = match &self.subject {
            Subject::Repository(repository) => Subject::Repository(moved(repository)?),
            Subject::Nested(nested) => Subject::Nested(nested.at(moved(&nested.directory)?)),
            Subject::Path(_) | Subject::Glob(_) => return None,
        };
        let entries = self.entries.iter().filter_map(|(path, entry)| Some((moved(path)?, entry.clone())));
        Some(Self { subject, entries: entries.collect(), is_made: self.is_made })
    }

    pub(super) fn entries(&self) -> Entries {
        self.entries.iter().map(|(path, entry)| (path.into(), entry.clone())).collect()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|(path, _)| Path::new(path))
    }

    pub(super) fn entry(&self, path: &Path) -> Option<&Entry> {
        self.entries.iter().find(|(known, _)| known == path.as_os_str()).map(|(_, entry)| entry)
    }

    /// The paths that its links and git's settings lead to. A protected link is only as safe as its target.
    pub(super) fn reached(&self) -> Vec<PathBuf> {
        let mut reached = Vec::new();
        for (path, entry) in &self.entries {
            let path = Path::new(path);
            match (entry, &self.subject) {
                (Entry::Link(_), Subject::Repository(repository)) if path == repository => {}
                // Its own scan follows links, and allows the whole directory to be removed.
                (_, Subject::Nested(_)) => {}
                (Entry::Link(_), subject) => {
                    let rest = subject.path().strip_prefix(path).unwrap_or(Path::new(""));
                    // A target that does not exist yet counts too.
                    let target = resolution_steps(path).last().map(|step| normalized(&step.path.join(rest)));
                    reached.extend(target);
                }
                (_, Subject::Repository(_)) => reached.extend(git::files_named_by(path, entry)),
                _ => {}
            }
        }
        reached
    }
}
