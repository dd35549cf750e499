//! What is written down while a command runs: the first state of every name that it touches.
//!
//! A name is known by its directory's inode, and not by its path. So renaming a directory changes one
//! name, however much lies below it, and it does not matter whether a call then failed.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::NotKeptReason;
use super::fingerprint::Stamp;
use super::record::{Attributes, is_default};
use crate::store::journal::StoredPath;

pub(super) const TICK: std::time::Duration = std::time::Duration::from_millis(250);

/// A file's device and inode. The workspace's own device is 0, since its number can change at a reboot.
pub(super) type FileId = (u64, u64);

/// The three tables. Their rows refer to each other by position.
#[derive(Default)]
pub(super) struct Log {
    pub(super) directories: Vec<Directory>,
    pub(super) names: Vec<Name>,
    pub(super) originals: Vec<Original>,
}

/// A directory in which, or below which, a name was touched.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Directory {
    pub(super) id: FileId,
    /// Its path before the command, or where it was first seen if the command made it.
    pub(super) path: StoredPath,
    /// The workspace, or the git directory outside it.
    pub(super) is_root: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Name {
    pub(super) directory: usize,
    pub(super) name: StoredPath,
    /// What the name led to at first. `None` if it did not exist.
    pub(super) original: Option<usize>,
    /// False for a directory that is only on the way to a change.
    pub(super) is_touched: bool,
    /// When the command last touched it, in `TICK`s since 1970.
    #[serde(default)]
    pub(super) last_touched: u64,
    /// Someone else changed it between two of the command's changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_shared: bool,
    /// What it led to before that. `original` is then the other's version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) superseded: Option<usize>,
}

/// Something that was there before the command touched it.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Original {
    pub(super) id: FileId,
    pub(super) attributes: Attributes,
    pub(super) kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) other_names: OtherNames,
}

/// Whether a file had other hard links before the command.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OtherNames {
    #[default]
    None,
    Unchanged,
    /// The file was opened for writing, so they may have changed too.
    Written,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// `has_lost_content` is set if a tool rebuilds it, and something in it was destroyed.
    Directory {
        has_lost_content: bool,
    },
    File {
        stamp: Stamp,
        /// Its ctime, which a program cannot set back as it can the time in `stamp`.
        changed: (i64, i64),
        content: Content,
    },
    Link(StoredPath),
    Special,
}

/// Where a file's old content is. An image is named by its original's position.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    /// Still in the file.
    InPlace,
    /// Still in the file, which is too large to copy just in case, and is open for update.
    AtRisk,
    /// At the start of the file, which is open for appending. With a digest of a sample.
    AtStart(String),
    /// Right here, which for a small file is quicker than an image.
    Small(Bytes),
    /// The image is a second name of the file.
    Linked,
    /// The image is a copy, unless making it failed.
    Copied,
    NotKept(NotKeptReason),
}

/// A file's content. The journal has it in base64.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Bytes(pub(super) Rc<[u8]>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(|bytes| Self(bytes.into()))
    }
}

/// A line of the journal: a new row, or a new value for the row at a position.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Row {
    Directory(Directory),
    Name(usize, Name),
    Original(usize, Original),
}

impl Log {
    /// Returns false if the row does not fit the rows so far.
    pub(super) fn apply(&mut self, row: Row) -> bool {
        fn set<T>(table: &mut Vec<T>, position: usize, value: T) -> bool {
            match position.cmp(&table.len()) {
                std::cmp::Ordering::Less => table[position] = value,
                std::cmp::Ordering::Equal => table.push(value),
                std::cmp::Ordering::Greater => return false,
            }
            true
        }
        match row {
            Row::Directory(directory) => {
                self.directories.push(directory);
                true
            }
            Row::Original(position, original) => set(&mut self.originals, position, original),
            Row::Name(position, name) => {
                name.directory < self.directories.len()
                    && name
                        .original
                        .max(name.superseded)
                        .is_none_or(|original| original < self.originals.len())
                    && set(&mut self.names, position, name)
            }
        }
    }
}

pub(super) fn file_id(status: &libc::stat, own_device: u64) -> FileId {
    (if status.st_dev == own_device { 0 } else { status.st_dev }, status.st_ino)
}

pub(super) fn change_time(status: &libc::stat) -> (i64, i64) {
    (status.st_ctime, status.st_ctime_nsec)
}
