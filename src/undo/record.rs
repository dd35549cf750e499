//! A finished record: for each path that a command changed, what was there and what it left.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::scope::inside_git_directory;
use super::{FileChange, FileChangeKind, NotKept, NotKeptReason};
use crate::store::journal::StoredPath;

/// What one command changed. Paths are relative to the workspace, or absolute in a git directory outside it.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) id: u64,
    pub(crate) summary: Summary,
    pub(super) entries: Vec<Entry>,
    /// Holds the journal and the images.
    pub(super) directory: PathBuf,
    /// False while only the log is on the disk.
    pub(super) is_stored: bool,
}

/// What a list of records shows.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Summary {
    pub(crate) time: String,
    /// Redacted. `None` if wardsh was killed before the command ended.
    pub(crate) command: Option<String>,
    /// False if something was destroyed and not kept.
    pub(crate) is_complete: bool,
    /// How many changes `Record::changes` gives.
    pub(crate) changes: usize,
    /// For the record of an undo, the oldest record that it took back.
    pub(super) undoes: Option<u64>,
    pub(super) entries: usize,
    /// The disk space of the images.
    pub(crate) bytes: u64,
}

/// One name in one directory.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Entry {
    /// Its path before the command.
    pub(super) path: StoredPath,
    /// Where to look for it afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) later: Later,
    pub(super) was: Was,
    pub(super) left: Left,
    /// Someone else wrote to it while the command ran, or that cannot be ruled out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_shared: bool,
    /// The path is made up, for the first version of a file whose own path gets someone else's version back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_spare: bool,
    /// Why the old content was not kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lost: Option<NotKeptReason>,
}

/// What became of the directory that holds an entry.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Later {
    #[default]
    SamePath,
    /// It was renamed, and the entry now has this path.
    At(StoredPath),
    /// It was removed, and another has its path.
    Nowhere,
}

/// What was at a path before the command.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Was {
    Nothing,
    Directory(Attributes),
    /// `image` names the kept content in the record's directory.
    File {
        attributes: Attributes,
        image: String,
        /// Where the content starts, if the image holds several.
        #[serde(default, skip_serializing_if = "is_default")]
        offset: Option<u64>,
        content: Fingerprint,
        /// Set if the file has other hard links. They changed too, so the content goes back into this inode.
        #[serde(default, skip_serializing_if = "is_default")]
        inode: Option<u64>,
    },
    /// A large file that the command only appended to. `sample` is a digest of its old start and end.
    StartOfFile {
        attributes: Attributes,
        content: Fingerprint,
        sample: String,
    },
    Link(StoredPath),
    /// It still exists, and only has to be renamed from this path.
    Moved {
        to: StoredPath,
        mode: u32,
    },
    /// It is still there, with another mode.
    Mode(u32),
    /// Something that was not kept, and cannot be put back.
    Lost,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct Attributes {
    pub(super) mode: u32,
    /// The user and group. Only records of format 1 lack them.
    pub(super) owner: Option<(u32, u32)>,
}

/// What the command left at a path.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Left {
    Nothing,
    Directory,
    File {
        mode: u32,
        content: Fingerprint,
    },
    Link(StoredPath),
    /// A FIFO or socket.
    Special,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entry {
    /// Its path after the command.
    pub(super) fn later_path(&self) -> Option<&Path> {
        match &self.later {
            Later::SamePath => Some(&self.path),
            Later::At(path) => Some(path),
            Later::Nowhere => None,
        }
    }
}

impl Record {
    /// The changes as a user sees them. A renamed directory is one deletion and one creation, and what
    /// changed inside git's directories is left out.
    pub(crate) fn changes(&self) -> impl Iterator<Item = FileChange> {
        let shown = self
            .entries
            .iter()
            .filter(|entry| !entry.is_spare && inside_git_directory(&entry.path).is_none());
        shown.map(|entry| match (&entry.was, &entry.left, entry.later_path()) {
            (_, Left::Nothing, _) | (_, _, None) => FileChange::new(&entry.path, FileChangeKind::Deleted),
            (Was::Nothing, _, Some(path)) => FileChange::new(path, FileChangeKind::Created),
            (_, _, Some(path)) => FileChange::new(path, FileChangeKind::Modified),
        })
    }

    /// What was destroyed and cannot be brought back.
    pub(crate) fn not_kept(&self) -> impl Iterator<Item = NotKept> {
        self.entries.iter().filter_map(|entry| Some(NotKept::new(&entry.path, entry.lost?)))
    }
}
