//! The stored records of one workspace.
//!
//! A record is a numbered directory with a journal and images. While its command runs, the journal is the
//! `Log`, and is locked. When the command ends, that is replaced by a summary and the entries.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use serde::{Deserialize, Serialize};

use super::fingerprint::Aliases;
use super::images::PACK;
use super::log::{Log, Row};
use super::net_change::{self, Attribution, NetChange};
use super::record::{Entry, Record, Summary, Was};
use super::{NotKeptReason, format_1};
use crate::profile::undo::Undo;
use crate::store::journal::{self, Lines};
use crate::store::{self, Lock, Space};

const FORMAT_VERSION: u32 = 2;
const JOURNAL: &str = "journal.jsonl";
pub(super) const MAX_RECORDS: usize = 100;
/// A record this small stays on a full disk, since removing it would hardly help.
const LARGEST_SPARED: u64 = 256 << 10;
/// A journal's mode holds two facts, since a full disk has no room for them anywhere else. Without this bit, it
/// lacks rows.
const HAS_NO_GAPS: u32 = libc::S_IWUSR;
/// With this bit, its command ended, at the journal's modification time.
const HAS_ENDED: u32 = libc::S_IXUSR;
/// An empty file that stands in for a record which was removed while older ones stayed.
const EVICTED: &str = "evicted";

/// The first line of a journal, in every format.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum First {
    Start {
        version: u32,
        time: String,
        undoes: Option<u64>,
        /// Set once the record is finished.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<Summary>,
    },
}

#[derive(Clone)]
pub(crate) struct History {
    pub(super) workspace: PathBuf,
    pub(super) store: PathBuf,
    pub(super) directory: PathBuf,
}

/// A record whose command is running.
pub(super) struct Draft {
    id: u64,
    pub(super) directory: PathBuf,
    summary: Summary,
    journal: File,
    unwritten: Lines,
    has_gaps: bool,
    /// A write failed, so the journal may lack what a command destroyed.
    has_lost_rows: bool,
}

impl History {
    pub(crate) fn new(workspace: &Path, store: &Path) -> Self {
        Self { workspace: workspace.to_owned(), store: store.to_owned(), directory: store.join("undo") }
    }

    /// The ids of the records, newest first.
    pub(crate) fn ids(&self) -> Vec<u64> {
        let names = self.directory.read_dir().into_iter().flatten().flatten();
        let mut ids: Vec<u64> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    fn directory_of(&self, id: u64) -> PathBuf {
        self.directory.join(id.to_string())
    }

    /// A record's summary, for which only the first line of a finished one is read.
    pub(crate) fn summary(&self, id: u64) -> io::Result<Summary> {
        let lines = BufReader::new(File::open(self.directory_of(id).join(JOURNAL))?).split(b'\n');
        let first = lines.take(2).flatten().find_map(|line| serde_json::from_slice(&line).ok());
        match first {
            Some(First::Start { version: FORMAT_VERSION, summary: Some(summary), .. }) => Ok(summary),
            _ => self.read_or_work_out(id).map(|record| record.summary),
        }
    }

    /// Reads a record. One whose wardsh was killed is finished first, from its log. Fails with `WouldBlock` if its
    /// command is still running.
    pub(crate) fn read(&self, id: u64) -> io::Result<Record> {
        let record = self.read_or_work_out(id)?;
        match record.is_stored {
            true => Ok(record),
            false => Err(io::Error::other("it cannot be finished for lack of room; free some on that disk")),
        }
    }

    fn read_or_work_out(&self, id: u64) -> io::Result<Record> {
        let mut record =
            Record { id, directory: self.directory_of(id), is_stored: true, ..Record::default() };
        let path = record.directory.join(JOURNAL);
        let (file, damaged) = (File::open(&path)?, || io::Error::other("its journal is damaged"));
        file.try_lock_shared()
            .map_err(|_| io::Error::new(io::ErrorKind::WouldBlock, "its command is still running"))?;
        // Two readers must not both finish it.
        let _turn = Lock::wait_for(&record.directory)?;
        let text = std::fs::read(&path)?;
        let Some(First::Start { version, time, undoes, summary }) = journal::parse(&text).next().flatten()
        else {
            return Err(damaged());
        };
        match (version, summary) {
            (1, _) => {
                format_1::read(&text, &mut record)?;
                let sizes = record.directory.read_dir()?.flatten().filter_map(|image| image.metadata().ok());
                (record.summary.bytes, record.summary.changes) =
                    (sizes.map(|it| it.size()).sum(), record.changes().count());
            }
            (FORMAT_VERSION, Some(summary)) => {
                let entries: Option<Vec<Entry>> = journal::parse(&text).skip(1).collect();
                record.entries = entries.filter(|all| all.len() == summary.entries).ok_or_else(damaged)?;
                record.summary = summary;
            }
            (FORMAT_VERSION, None) => {
                let (mut log, mut rows) = (Log::default(), journal::parse::<Row>(&text).skip(1).peekable());
                while let Some(row) = rows.next() {
                    // A last line that is torn is for a change that never happened.
                    if !row.is_some_and(|row| log.apply(row)) && rows.peek().is_some() {
                        return Err(damaged());
                    }
                }
                let status = file.metadata()?;
                let ended = (status.mode() & HAS_ENDED != 0).then(|| status.modified()).transpose()?;
                let attribution = Attribution::Unwatched { ended };
                let net = net_change::of(&log, &self.workspace, &record.directory, &attribution);
                let is_complete = status.mode() & HAS_NO_GAPS != 0;
                let summary = Summary { time, undoes, is_complete, ..Summary::default() };
                let draft = Draft {
                    id,
                    directory: record.directory,
                    summary,
                    journal: file,
                    unwritten: Lines::default(),
                    has_gaps: !is_complete,
                    has_lost_rows: false,
                };
                let command = ended.map(|_| {
                    move || {
                        undoes.map_or("(the disk had no room for its text)".into(), |id| {
                            format!("wardsh undo {id}")
                        })
                    }
                });
                return self.finish(Ok(draft), net, command).ok_or_else(|| io::ErrorKind::NotFound.into());
            }
            _ => return Err(io::Error::other(format!("it has format {version}; use a newer wardsh"))),
        }
        file.unlock().map(|()| record)
    }

    pub(super) fn begin(&self, undoes: Option<u64>) -> io::Result<Draft> {
        store::ensure_directory(&self.directory)?;
        let mut id = self.ids().first().map_or(1, |last| last + 1);
        while let Err(error) = store::make_directory(&self.directory_of(id)) {
            id += (error.kind() == io::ErrorKind::AlreadyExists).then_some(1).ok_or(error)?;
        }
        let (directory, time) = (
            self.directory_of(id),
            humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
        );
        let mut unwritten = Lines::default();
        unwritten.push(&First::Start { version: FORMAT_VERSION, time: time.clone(), undoes, summary: None });
        let start =
            |journal: File| journal.lock().and_then(|()| unwritten.write_to(&journal)).map(|()| journal);
        let journal =
            store::make_file(&directory.join(JOURNAL)).and_then(start).inspect_err(|_| self.remove(id))?;
        Ok(Draft {
            id,
            directory,
            summary: Summary { time, undoes, is_complete: true, ..Summary::default() },
            journal,
            unwritten,
            has_gaps: false,
            has_lost_rows: false,
        })
    }

    /// Stores a command's net change. `None`, and no record, if there is none.
    ///
    /// If it cannot be stored, the record that is returned has the id 0, and names everything as not kept.
    pub(super) fn finish(
        &self,
        draft: Result<Draft, NotKeptReason>,
        net: NetChange,
        command: Option<impl FnOnce() -> String>,
    ) -> Option<Record> {
        Aliases::add(&self.directory, &net.aliases);
        let mut record = Record { entries: net.entries, ..Record::default() };
        let stored = draft.and_then(|draft| {
            if record.entries.is_empty() {
                self.remove(draft.id);
                return Ok(());
            }
            let is_complete = draft.summary.is_complete && record.not_kept().next().is_none();
            let changes = record.changes().count();
            record.summary = Summary {
                command: command.map(|command| command()),
                is_complete,
                changes,
                entries: record.entries.len(),
                bytes: net.bytes,
                ..draft.summary.clone()
            };
            match draft.replace_journal(&record, &net.pack) {
                Ok(()) => record.is_stored = true,
                Err(error) if draft.has_lost_rows => {
                    self.remove(draft.id);
                    return Err(NotKeptReason::of(&error));
                }
                // The log is whole, so the record can be finished once there is room.
                // It does not say which changes were someone else's, so with any of those it counts as cut short.
                Err(_)
                    if record.summary.command.is_none() || record.entries.iter().any(|it| it.is_shared) => {}
                Err(_) => draft.mark_as_ended(),
            }
            (record.id, record.directory) = (draft.id, draft.directory);
            Ok(())
        });
        if let Err(reason) = stored {
            record.summary.is_complete = false;
            let is_destroyed = |entry: &&mut Entry| {
                matches!(entry.was, Was::File { .. } | Was::StartOfFile { .. } | Was::Link(_))
            };
            record.entries.iter_mut().filter(is_destroyed).for_each(|entry| entry.lost = Some(reason));
        }
        (!record.entries.is_empty()).then_some(record)
    }

    pub(crate) fn remove(&self, id: u64) {
        // The journal goes first, so that no record is left that lacks images.
        let _ = std::fs::remove_file(self.directory_of(id).join(JOURNAL));
        let _ = std::fs::remove_dir_all(self.directory_of(id));
    }

    /// The records of commands and jobs that are still running, newest first.
    pub(crate) fn still_open(&self) -> Vec<u64> {
        let is_open = |id: &u64| {
            File::open(self.directory_of(*id).join(JOURNAL))
                .is_ok_and(|journal| journal.try_lock_shared().is_err())
        };
        self.ids().into_iter().filter(is_open).collect()
    }

    /// Whether this record was removed to free room.
    pub(super) fn was_evicted(&self, id: u64) -> bool {
        self.directory_of(id).join(EVICTED).exists()
    }

    /// Removes the oldest records that are past the limits, or that the disk has no room for. The record
    /// `spared` stays. Does nothing while an undo runs. Returns the ids that went for lack of room.
    pub(crate) fn prune(&self, limits: &Undo, spared: u64) -> Vec<u64> {
        let mut evicted = Vec::new();
        let Some(_lock) = Lock::try_for(&self.store) else { return evicted };
        let (space, mut total) = (Space::at(&self.store), 0);
        let ids = self.ids();
        // A job's record has a low id, and is as young as the job's end.
        let finished_at =
            |id: &u64| self.directory_of(*id).metadata().and_then(|status| status.modified()).ok();
        let count_limit = ids.get(MAX_RECORDS / 2).filter(|_| ids.len() > MAX_RECORDS).and_then(finished_at);
        for (index, id) in ids.into_iter().enumerate() {
            let bytes = self.summary(id).map_or(0, |summary| summary.bytes);
            total += bytes;
            let directory = self.directory_of(id);
            let age = || finished_at(&id)?.elapsed().ok();
            let is_old = index >= MAX_RECORDS && (finished_at(&id) <= count_limit || self.was_evicted(id))
                || limits.max_age.0.is_some_and(|most| age().is_some_and(|age| age > most));
            let is_past = is_old || limits.max_size.0.is_some_and(|most| total > most);
            let is_in_use = || {
                File::open(directory.join(JOURNAL))
                    .map_or(id > spared, |journal| journal.try_lock_shared().is_err())
            };
            let lacks_room = bytes > LARGEST_SPARED && !space.allows(total, 0);
            if id != spared && (is_past || lacks_room) && !is_in_use() {
                self.remove(id);
                total -= bytes;
                evicted.extend((!is_past).then_some(id));
                // An empty directory keeps the newest id from being given out again.
                if index == 0 || !is_old {
                    let _ = store::make_directory(&directory);
                }
                if !is_old {
                    let _ = store::make_file(&directory.join(EVICTED));
                }
            }
        }
        evicted
    }
}

impl Draft {
    /// Appends rows. They matter only if wardsh is killed, so a failure stops nothing.
    pub(super) fn write(&mut self, rows: impl Iterator<Item = Row>) {
        for row in rows {
            self.unwritten.push(&row);
        }
        if self.unwritten.write_to(&self.journal).is_err() {
            self.has_lost_rows = true;
            self.mark_as_incomplete();
        }
    }

    /// Marks the journal as one that may lack rows, in case wardsh is killed.
    pub(super) fn mark_as_incomplete(&mut self) {
        if !std::mem::replace(&mut self.has_gaps, true) {
            let _ = self.journal.set_permissions(PermissionsExt::from_mode(libc::S_IRUSR));
        }
    }

    /// Marks the journal as that of a command which ended now, unless it is so marked.
    fn mark_as_ended(&self) {
        if let Some(mode) = self.journal.metadata().ok().map(|it| it.mode()).filter(|it| it & HAS_ENDED == 0)
        {
            let _ = self.journal.set_modified(std::time::SystemTime::now());
            let _ = self.journal.set_permissions(PermissionsExt::from_mode(mode | HAS_ENDED));
        }
    }

    fn replace_journal(&self, record: &Record, pack: &[u8]) -> io::Result<()> {
        let create = |name: &str| {
            let _ = std::fs::remove_file(self.directory.join(name));
            store::make_file(&self.directory.join(name))
        };
        if pack.len() as u64 > Space::largest_file() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        create(PACK)?.write_all(pack)?;
        let (summary, mut lines) = (record.summary.clone(), Lines::default());
        let (time, undoes) = (summary.time.clone(), summary.undoes);
        lines.push(&First::Start { version: FORMAT_VERSION, time, undoes, summary: Some(summary) });
        record.entries.iter().for_each(|entry| lines.push(entry));
        lines.write_to(&create("finished")?)?;
        // Renaming over a file would make some file systems write the new one to the disk first.
        let [finished, journal] = ["finished", JOURNAL].map(|name| self.directory.join(name));
        match renameat2(AT_FDCWD, &finished, AT_FDCWD, &journal, RenameFlags::RENAME_EXCHANGE) {
            Ok(()) => std::fs::remove_file(finished),
            Err(_) => std::fs::rename(finished, journal),
        }
    }
}
