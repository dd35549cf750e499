//! The `[login]` section: what an SSH account may ask for.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The `[login]` section.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Login {
    /// Whether the account may run commands and use the prompt.
    pub(crate) commands: bool,
    /// The file transfers that the account may use.
    pub(crate) services: Vec<Service>,
}

impl Default for Login {
    fn default() -> Self {
        Self { commands: true, services: Vec::new() }
    }
}

/// A file transfer protocol that a client can use over SSH.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Service {
    Sftp,
    Scp,
    Rsync,
    Git,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
