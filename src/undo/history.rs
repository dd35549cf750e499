//! The stored records of one workspace.
//!
//! A record is a numbered folder. Its journal has one JSON object a line, each written before the
//! change that it describes, and each before-image is a file named by its digest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::state::{Digest, Found, State};
use super::{FileChange, FileChangeKind};
use crate::profile::undo::Undo;

const FORMAT_VERSION: u32 = 1;
const JOURNAL: &str = "journal.jsonl";
/// Holds the size of the record's images, so that pruning need not add them up.
const SIZE: &str = "size";
const MOST_RECORDS: usize = 100;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Start { version: u32, time: String, undoes: Option<u64> },
    Before { path: OsString, state: State },
    After { path: OsString, state: State },
    End { command: String, is_complete: bool },
}

pub(crate) struct History {
    pub(super) workspace: PathBuf,
    folder: PathBuf,
}

/// Paths are relative to the workspace.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) id: u64,
    pub(crate) time: String,
    /// Redacted. `None` if wardsh was killed before the command ended.
    pub(crate) command: Option<String>,
    /// False if some change could not be recorded.
    pub(crate) is_complete: bool,
    pub(super) undoes: Option<u64>,
    pub(super) before: BTreeMap<PathBuf, State>,
    pub(super) after: BTreeMap<PathBuf, State>,
    folder: PathBuf,
}

/// A record that is being written. The lock on its journal says so to others.
pub(super) struct Draft {
    pub(super) record: Record,
    workspace: PathBuf,
    journal: File,
    bytes: u64,
}

impl History {
    pub(crate) fn new(workspace: &Path, records: &Path) -> Self {
        Self { workspace: workspace.to_owned(), folder: records.join("undo") }
    }

    /// Newest first.
    pub(crate) fn ids(&self) -> Vec<u64> {
        let names = self.folder.read_dir().into_iter().flatten().flatten();
        let mut ids: Vec<u64> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    pub(crate) fn read(&self, id: u64) -> io::Result<Record> {
        let mut record = Record { id, folder: self.folder.join(id.to_string()), ..Record::default() };
        // A line that a crash tore is for a change that never happened.
        for line in std::fs::read(record.folder.join(JOURNAL))?.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Line::Start { version: FORMAT_VERSION, time, undoes }) => {
                    (record.time, record.undoes) = (time, undoes)
                }
                Ok(Line::Start { version, .. }) => {
                    return Err(io::Error::other(format!("it has format {version}; use a newer wardsh")));
                }
                Ok(Line::Before { path, state }) => drop(record.before.insert(path.into(), state)),
                Ok(Line::After { path, state }) => drop(record.after.insert(path.into(), state)),
                Ok(Line::End { command, is_complete }) => {
                    (record.command, record.is_complete) = (Some(command), is_complete)
                }
                Err(_) => {}
            }
        }
        if record.command.is_some() {
            record.before.retain(|path, _| record.after.contains_key(path));
        }
        Ok(record)
    }

    /// Waits until no other undo runs in this workspace, and keeps others waiting until dropped.
    pub(super) fn lock_for_undo(&self) -> io::Result<File> {
        std::fs::create_dir_all(&self.folder)?;
        let directory = File::open(&self.folder)?;
        directory.lock().map(|()| directory)
    }

    pub(super) fn begin(&self, undoes: Option<u64>) -> io::Result<Draft> {
        std::fs::create_dir_all(&self.folder)?;
        let mut id = self.ids().first().map_or(1, |last| last + 1);
        while let Err(error) = std::fs::create_dir(self.folder.join(id.to_string())) {
            id += (error.kind() == io::ErrorKind::AlreadyExists).then_some(1).ok_or(error)?;
        }
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let mut draft = self.resume(Record {
            id,
            undoes,
            folder: self.folder.join(id.to_string()),
            ..Record::default()
        })?;
        draft.append(&[Line::Start { version: FORMAT_VERSION, time, undoes }])?;
        Ok(draft)
    }

    /// Fails while another process writes the record.
    pub(super) fn resume(&self, record: Record) -> io::Result<Draft> {
        let journal = File::options().append(true).create(true).open(record.folder.join(JOURNAL))?;
        journal.try_lock().map_err(|_| io::Error::other("its command is still running"))?;
        Ok(Draft {
            record: Record { is_complete: true, ..record },
            workspace: self.workspace.clone(),
            journal,
            bytes: 0,
        })
    }

    /// Removes the oldest records that are past the limits, but never the newest.
    pub(super) fn prune(&self, limits: &Undo) {
        let mut total = 0;
        for (index, id) in self.ids().into_iter().enumerate() {
            let folder = self.folder.join(id.to_string());
            let stored = std::fs::read_to_string(folder.join(SIZE)).ok().and_then(|text| text.parse().ok());
            let sizes = || {
                folder
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .filter_map(|entry| Some(entry.metadata().ok()?.len()))
            };
            total += stored.unwrap_or_else(|| sizes().sum::<u64>());
            let age = folder
                .metadata()
                .and_then(|status| status.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let is_past = index >= MOST_RECORDS
                || limits.max_size.0.is_some_and(|most| total > most)
                || limits.max_age.0.zip(age).is_some_and(|(most, age)| age > most);
            let is_in_use =
                || File::open(folder.join(JOURNAL)).is_ok_and(|journal| journal.try_lock().is_err());
            if index > 0 && is_past && !is_in_use() {
                let _ = std::fs::remove_file(folder.join(JOURNAL)).and(std::fs::remove_dir_all(&folder));
            }
        }
    }
}

impl Record {
    pub(crate) fn changes(&self) -> impl Iterator<Item = FileChange> {
        self.before.iter().map(|(path, before)| {
            let kind = match (before, self.after.get(path)) {
                (State::Absent, _) => FileChangeKind::Created,
                (_, Some(State::Absent)) => FileChangeKind::Deleted,
                _ => FileChangeKind::Modified,
            };
            FileChange::new(path, kind)
        })
    }

    pub(super) fn image(&self, digest: &Digest) -> PathBuf {
        self.folder.join(String::from(digest.clone()))
    }

    /// A file name that no other record's undo uses, for a file that is not yet renamed into place.
    pub(super) fn temporary_name(&self) -> String {
        format!(".wardsh-undo-{:.16x}", Sha256::digest(self.folder.as_os_str().as_encoded_bytes()))
    }
}

impl Draft {
    /// Keeps what is at `path`, unless that is done already or would pass `most_bytes`.
    pub(super) fn keep(
        &mut self,
        path: &Path,
        found: Option<Found>,
        most_bytes: Option<u64>,
    ) -> io::Result<()> {
        if self.record.before.contains_key(path) {
            return Ok(());
        }
        let size =
            found.as_ref().filter(|found| found.status.is_file()).map_or(0, |found| found.status.len());
        if most_bytes.is_some_and(|most| self.bytes + size > most) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let state = found.as_ref().map_or(Ok(State::Absent), Found::exact_state)?;
        if let (State::File { digest, .. }, Some(found)) = (&state, found)
            && !self.record.image(digest).exists()
        {
            // The kernel shares the blocks where the file system can.
            let copy = self.record.folder.join("copy");
            let mut image = File::create(&copy)?;
            self.bytes += io::copy(&mut found.content()?, &mut image)?;
            image.set_modified(found.status.modified()?)?;
            std::fs::rename(copy, self.record.image(digest))?;
        }
        self.append(&[Line::Before { path: path.into(), state: state.clone() }])?;
        self.record.before.insert(path.to_owned(), state);
        Ok(())
    }

    /// `None`, and no record, if everything is known to be as it was.
    pub(super) fn finish(mut self, command: String) -> io::Result<Option<Record>> {
        let mut lines = Vec::new();
        for (path, before) in &self.record.before {
            let place = self.workspace.join(path);
            // What cannot be looked at counts as changed, and undoing it will need --force.
            let state = State::of(&place).unwrap_or(State::Special);
            let is_unchanged = match (before, &state) {
                (State::File { digest, .. }, State::File { digest: Digest::SizeAndTime(_), .. }) => {
                    let size = |file: &Path| file.metadata().ok().map(|status| status.len());
                    size(&self.record.image(digest)) == size(&place) && before.is_at(&place).unwrap_or(false)
                }
                _ => state == *before,
            };
            if !is_unchanged {
                lines.push(Line::After { path: path.into(), state: state.clone() });
                self.record.after.insert(path.clone(), state);
            }
        }
        if lines.is_empty() && self.record.is_complete {
            return std::fs::remove_dir_all(&self.record.folder).map(|()| None);
        }
        lines.push(Line::End { command: command.clone(), is_complete: self.record.is_complete });
        self.append(&lines)?;
        std::fs::write(self.record.folder.join(SIZE), self.bytes.to_string())?;
        self.journal.unlock()?;
        let mut record = Record { command: Some(command), ..self.record };
        record.before.retain(|path, _| record.after.contains_key(path));
        Ok(Some(record))
    }

    fn append(&mut self, lines: &[Line]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for line in lines {
            // Before the line, so that one that a crash tore is ended.
            bytes.push(b'\n');
            serde_json::to_writer(&mut bytes, line)?;
        }
        self.journal.write_all(&bytes)
    }
}
