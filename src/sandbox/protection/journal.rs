//! Writes down what a watch knows, so that the next run can finish the check of one that was killed.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::blame::{Blame, Evidence};
use super::record::{Reach, Record};
use crate::store::journal::{Lines, parse};
use crate::store::{self, Lock};

/// The journal of all runs that are blamed for every change. They share it, since a later one would
/// otherwise take what an earlier one planted for the user's own. The numbers are the formats' versions.
const SHARED: &str = "watched-1.jsonl";
/// Holds one journal for each other run that has touched a watched path.
const OWN: &str = "watched-2";

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub(super) enum Line {
    Record(Record),
    Evidence(Evidence),
}

/// All that a watch knows.
#[derive(Default)]
pub(super) struct Watched {
    pub(super) records: Vec<Record>,
    pub(super) blame: Blame,
}

/// An open journal. Its lock tells other runs that the command may be alive.
pub(super) struct Journal {
    path: PathBuf,
    file: File,
    is_shared: bool,
}

impl Watched {
    /// Whether the run may have changed `path`, so that only its record has the user's version.
    pub(super) fn may_have_changed(&self, path: &Path) -> bool {
        let mut around =
            self.records.iter().filter(|record| record.subject.is_affected_by(path, Reach::OneFile));
        around.any(|record| record.is_made || self.blame.has_touched(path))
    }
}

impl Journal {
    /// Joins the shared journal, and returns what it has.
    pub(super) fn join_shared(store: &Path) -> io::Result<(Self, Watched)> {
        let (_lock, path) = (Lock::wait_for(store)?, store.join(SHARED));
        let file = File::options().append(true).create(true).open(&path)?;
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
        file.lock_shared()?;
        let journal = Self { path, file, is_shared: true };
        journal.read().map(|watched| (journal, watched))
    }

    pub(super) fn start_own(store: &Path) -> io::Result<Self> {
        store::ensure_directory(&store.join(OWN))?;
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = store.join(OWN).join(format!("{time}-{}.jsonl", nix::unistd::gettid()));
        let file = store::make_file(&path)?;
        file.lock().map(|()| Self { path, file, is_shared: false })
    }

    /// The paths of the journals in `store`, whether or not a run holds them.
    pub(super) fn all(store: &Path) -> Vec<PathBuf> {
        let own = store.join(OWN).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        own.chain(Some(store.join(SHARED)).filter(|shared| shared.exists())).collect()
    }

    /// Opens a journal if no run holds it. Call it with the store's lock.
    pub(super) fn take_abandoned(path: PathBuf) -> Option<Self> {
        let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
        let is_shared = path.ends_with(SHARED);
        // An empty one may be about to be locked by the run that has just made it.
        (is_shared || file.metadata().ok()?.len() > 0).then_some(Self { path, file, is_shared })
    }

    /// What the runs other than that of `own` know. Their unchecked changes must not be taken for the user's.
    pub(super) fn of_other_runs(store: &Path, own: Option<&Self>) -> Vec<Watched> {
        let others = Self::all(store).into_iter().filter(|path| own.is_none_or(|own| own.path != *path));
        let read = |path: PathBuf| {
            Self { file: File::open(&path).ok()?, is_shared: path.ends_with(SHARED), path }.read().ok()
        };
        others.filter_map(read).collect()
    }

    pub(super) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// It matters only if wardsh is killed, so a failure to write stops nothing.
    pub(super) fn write<'l, T: Serialize + 'l>(&self, lines: impl IntoIterator<Item = &'l T>) {
        let mut text = Lines::default();
        lines.into_iter().for_each(|line| text.push(line));
        let _ = text.write_to(&self.file);
    }

    /// A torn line is skipped: its run never let the change through.
    pub(super) fn read(&self) -> io::Result<Watched> {
        let mut watched = Watched::default();
        for line in parse(&std::fs::read(&self.path)?).flatten() {
            match line {
                Line::Evidence(evidence) => drop(watched.blame.learn(evidence)),
                Line::Record(record) => {
                    match watched.records.iter_mut().find(|known| known.subject == record.subject) {
                        None => watched.records.push(record),
                        // The first is from before any of the commands touched it.
                        Some(_) if self.is_shared => {}
                        Some(known) => *known = record,
                    }
                }
            }
        }
        match self.is_shared {
            true => watched.blame.is_total = true,
            false => watched.blame.last_heard = Some(self.file.metadata()?.modified()?),
        }
        Ok(watched)
    }

    /// Removes the journal, unless another run shares it. Call it with the store's lock, after the check.
    pub(super) fn close(self) -> io::Result<()> {
        if self.file.try_lock().is_ok() {
            let _ = std::fs::remove_file(&self.path);
        }
        self.file.unlock()
    }
}
