//! The one error type of the public API.

use std::fmt::{self, Display};

/// wardsh itself failed. The message says why and what to do.
///
/// A refused command is no error: it is a [`Verdict`](crate::Verdict).
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about. More kinds may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The profile cannot be read, or has a mistake.
    Profile,
    /// The workspace does not exist, or cannot be used.
    Workspace,
    /// The sandbox cannot be set up as the profile requires, so nothing ran.
    Sandbox,
    /// An undo was refused or failed, as when a file has been edited since.
    Undo,
    /// Anything else.
    Other,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Other, message: message.into() }
    }

    /// Says that `what` needs a Cargo feature that this build lacks.
    pub(crate) fn missing_feature(what: &str, feature: &str) -> Self {
        Self::new(format!("{what} needs the Cargo feature `{feature}`, and this wardsh was built without it"))
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// The same error with its message changed, as by redacting it.
    pub(crate) fn map_message(self, change: impl FnOnce(&str) -> String) -> Self {
        Self { message: change(&self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a lower-level error into one that says what was being done.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Doing<T> for std::result::Result<T, E> {
    fn doing(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(format!("cannot {what}: {cause}")))
    }
}
