//! The record of what watched paths held, shared by all commands that run in one workspace.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::nested::Nested;
use super::snapshot::{Entries, Entry};
use crate::denial::Denial;
use crate::sandbox::globs::Glob;

/// One record a line. The number is the format's version.
const FILE_NAME: &str = "watched-1.jsonl";

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Subject {
    Path(OsString),
    Glob(Glob),
    /// A git directory, or the `.git` file that points to one.
    Repository(OsString),
    Nested(Nested),
}

#[derive(Deserialize, Serialize)]
pub(super) struct Record {
    pub(super) subject: Subject,
    entries: Vec<(OsString, Entry)>,
}

impl Subject {
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Path(path) | Self::Repository(path) => Path::new(path),
            Self::Glob(glob) => &glob.base,
            Self::Nested(nested) => Path::new(&nested.directory),
        }
    }
}

impl Record {
    pub(super) fn new(subject: Subject, entries: Entries) -> Self {
        Self { subject, entries: entries.into_iter().map(|(path, entry)| (path.into(), entry)).collect() }
    }

    /// A repository that the command is making, so that nothing in it is the user's.
    pub(super) fn absent(repository: &Path) -> Self {
        Self::new(Subject::Repository(repository.into()), Entries::new())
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
        Some(Self { subject, entries: entries.collect() })
    }

    pub(super) fn entries(&self) -> Entries {
        self.entries.iter().map(|(path, entry)| (path.into(), entry.clone())).collect()
    }
}

/// Holds a shared lock on the file, which tells other runs that its command may be alive.
pub(super) struct Journal {
    directory: PathBuf,
    file: File,
    records: Vec<Record>,
}

impl Journal {
    pub(super) fn join(directory: &Path) -> io::Result<Self> {
        let _turn = take_turn(directory)?;
        let file = File::options().append(true).create(true).open(directory.join(FILE_NAME))?;
        file.lock_shared()?;
        Ok(Self { records: read(directory)?, directory: directory.to_owned(), file })
    }

    /// The journal, if there is one that no run holds.
    pub(super) fn abandoned(directory: &Path) -> io::Result<Option<Self>> {
        if !directory.join(FILE_NAME).exists() {
            return Ok(None);
        }
        let _turn = take_turn(directory)?;
        match File::open(directory.join(FILE_NAME)) {
            Ok(file) if file.try_lock().is_ok() => {
                file.lock_shared()?;
                Ok(Some(Self { records: Vec::new(), directory: directory.to_owned(), file }))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(super) fn append(&mut self, mut records: Vec<Record>) -> io::Result<()> {
        records.retain(|record| self.records.iter().all(|known| known.subject != record.subject));
        if records.is_empty() {
            return Ok(());
        }
        // The first newline ends a line that a killed writer left torn.
        let mut lines = vec![b'\n'];
        for record in &records {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        self.records.extend(records);
        self.file.write_all(&lines)
    }

    /// Runs `check` on every run's records. If it fails the journal stays, for the next run.
    pub(super) fn leave(
        self,
        check: fn(&[Record], &Path) -> io::Result<Vec<Denial>>,
    ) -> io::Result<Vec<Denial>> {
        let _turn = take_turn(&self.directory)?;
        let denials = check(&read(&self.directory)?, &self.directory)?;
        if self.file.try_lock().is_ok() {
            std::fs::remove_file(self.directory.join(FILE_NAME))?;
        }
        self.file.unlock()?;
        Ok(denials)
    }
}

/// Unlocks explicitly, since a fork in another thread may briefly hold a copy of the descriptor.
struct Turn(File);

fn take_turn(directory: &Path) -> io::Result<Turn> {
    let turn = File::open(directory)?;
    turn.lock()?;
    Ok(Turn(turn))
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The first record of a subject is the one from before any command touched it. A torn line is
/// from a run that never started its command, or never let its change through.
fn read(directory: &Path) -> io::Result<Vec<Record>> {
    let mut records: Vec<Record> = Vec::new();
    for line in std::fs::read(directory.join(FILE_NAME))?.split(|byte| *byte == b'\n') {
        if let Ok(record) = serde_json::from_slice::<Record>(line)
            && records.iter().all(|known| known.subject != record.subject)
        {
            records.push(record);
        }
    }
    Ok(records)
}
