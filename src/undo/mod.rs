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
#[non_exhaustive]
pub struct FileChange {
    /// Relative to the workspace.
    pub path: String,
    /// `created`, `modified` or `deleted`.
    pub kind: &'static str,
}
