//! The `[prompt]` section: settings of the interactive prompt.

use serde::{Deserialize, Serialize};

use super::Time;

/// The `[prompt]` section.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Prompt {
    /// How long the prompt waits for a key before it exits.
    pub(crate) idle_timeout: Time,
    /// How long a command typed at the prompt may run. It replaces `timeout`, which would end a long editing
    /// session.
    pub(crate) command_timeout: Time,
    /// How many lines of history are saved.
    pub(crate) history: usize,
}

impl Default for Prompt {
    fn default() -> Self {
        Self { idle_timeout: Time(None), command_timeout: Time(None), history: 1000 }
    }
}
