//! Keeps what a workspace file held before a command first changed it, and puts that back.

mod diff;
mod history;
mod recorder;
mod restore;
mod state;

use serde::Serialize;

pub(crate) use diff::diff;
pub(crate) use history::{History, Record};
pub(crate) use recorder::Recorder;
pub(crate) use restore::undo;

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

/// Says which command [`Ward::undo`](crate::Ward::undo) takes back.
#[derive(Clone, Debug)]
pub struct Undo {
    /// `None` for the newest record.
    id: Option<String>,
    is_forced: bool,
}

impl Undo {
    /// The newest command that changed the workspace.
    pub fn last() -> Self {
        Self { id: None, is_forced: false }
    }

    /// The command whose outcome had this `undo_id`.
    pub fn of(undo_id: impl Into<String>) -> Self {
        Self { id: Some(undo_id.into()), ..Self::last() }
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
    #[serde(skip)]
    pub(crate) changes: Vec<FileChange>,
    /// The command that was taken back. `None` if it was cut short.
    #[serde(skip)]
    pub(crate) command: Option<String>,
}
