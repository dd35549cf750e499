//! Keeps what a command destroys in the workspace, and puts it back.
//!
//! While a command runs, `recorder` hears of its changes. `scope` says which count, `tracker` writes them in a
//! `log`, and `images` keeps old contents. When it ends, `net_change` turns that into a `record`, which `history` stores. `restore` undoes
//! one, with `check` and `apply`.

mod apply;
mod check;
mod diff;
mod fingerprint;
mod format_1;
mod git_safety;
mod history;
mod images;
mod log;
mod net_change;
mod own_writes;
mod record;
mod recorder;
mod restore;
mod scope;
mod tracker;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use diff::diff;
pub(crate) use history::History;
pub(crate) use recorder::{Next, Permanence, Recorder, StillOpen};
pub(crate) use restore::undo;
pub(crate) use scope::is_rebuildable;

/// The most paths that a result lists.
pub(crate) const MAX_LISTED: usize = 1000;

/// A workspace path that a command left different.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FileChange {
    /// Relative to the workspace.
    pub path: String,
    /// `created`, `modified` or `deleted`. [`FileChange::kind`] gives it as an enum.
    pub kind: &'static str,
    #[serde(skip)]
    typed_kind: FileChangeKind,
}

/// What happened to the path of a [`FileChange`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileChangeKind {
    /// Nothing was there before.
    Created,
    /// Its content, mode or type changed.
    Modified,
    /// Nothing is there now.
    Deleted,
}

impl FileChange {
    fn new(path: &std::path::Path, kind: FileChangeKind) -> Self {
        let name = match kind {
            FileChangeKind::Created => "created",
            FileChangeKind::Modified => "modified",
            FileChangeKind::Deleted => "deleted",
        };
        Self { path: path.to_string_lossy().into_owned(), kind: name, typed_kind: kind }
    }

    /// What happened to the path.
    pub fn kind(&self) -> FileChangeKind {
        self.typed_kind
    }
}

/// Something in the workspace that a command destroyed, and that undo cannot bring back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NotKept {
    /// Relative to the workspace.
    pub path: String,
    /// Why it was not kept.
    pub reason: NotKeptReason,
}

/// Why something was not kept for undo. More reasons may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NotKeptReason {
    /// It is a directory that a tool rebuilds, such as `node_modules`.
    Rebuilt,
    /// It would have passed the profile's `max_size`.
    TooLarge,
    /// The disk has no room to spare.
    DiskFull,
    /// It is a large file that was changed in place, such as a database.
    WrittenInPlace,
    /// It was written and then moved or deleted. It comes back, but its other hard links keep the new content.
    HardLinks,
    /// It could not be read, or its copy could not be written.
    Failed,
}

impl NotKept {
    fn new(path: &std::path::Path, reason: NotKeptReason) -> Self {
        Self { path: path.to_string_lossy().into_owned(), reason }
    }
}

impl NotKeptReason {
    fn of(error: &std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        if matches!(error.kind(), StorageFull | QuotaExceeded) { Self::DiskFull } else { Self::Failed }
    }
}

impl fmt::Display for NotKeptReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Rebuilt => "a tool rebuilds it",
            Self::TooLarge => "past `max_size` under `[undo]`",
            Self::DiskFull => "the disk is nearly full",
            Self::WrittenInPlace => "a large file that was changed in place",
            Self::HardLinks => "its other hard links changed too",
            Self::Failed => "no copy could be made",
        })
    }
}

/// Says which commands [`Ward::undo`](crate::Ward::undo) takes back.
#[derive(Clone, Debug)]
pub struct Undo {
    extent: Extent,
    is_forced: bool,
}

#[derive(Clone, Debug)]
enum Extent {
    Last,
    One(String),
    BackTo(String),
}

impl Undo {
    /// The newest command that changed the workspace.
    pub fn last() -> Self {
        Self { extent: Extent::Last, is_forced: false }
    }

    /// The command whose outcome had this `undo_id`.
    pub fn of(undo_id: impl Into<String>) -> Self {
        Self { extent: Extent::One(undo_id.into()), is_forced: false }
    }

    /// That command and all later ones: all of them, or none.
    pub fn back_to(undo_id: impl Into<String>) -> Self {
        Self { extent: Extent::BackTo(undo_id.into()), is_forced: false }
    }

    /// Also overwrites what was edited since. That can be undone too.
    #[must_use]
    pub fn force(self) -> Self {
        Self { is_forced: true, ..self }
    }
}

/// The result of an undo, and the object that `undo --json` prints.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Undone {
    /// The `undo_id` of the command that was taken back.
    pub id: String,
    /// The paths that were put back or removed, relative to the workspace.
    pub restored: Vec<String>,
    /// Takes this undo back. `None` if nothing needed putting back.
    pub undo_id: Option<String>,
    /// False if some of the command's changes had not been recorded, and so may remain.
    pub complete: bool,
    /// What the command destroyed for good.
    pub not_kept: Vec<NotKept>,
    #[serde(skip)]
    pub(crate) changes: Vec<FileChange>,
    /// The command that was taken back. `None` if it was cut short.
    #[serde(skip)]
    pub(crate) command: Option<String>,
}
