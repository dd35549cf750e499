//! The one error type of the public API.

use std::fmt::Display;

/// wardsh itself failed. The message says why and what to do.
///
/// A refused command is no error: it is a [`Verdict`](crate::Verdict).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Says what was being done when a lower-level error happened.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Doing<T> for std::result::Result<T, E> {
    fn doing(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {what}: {cause}")))
    }
}
