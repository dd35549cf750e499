//! The `[prompt]` section.

use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Prompt {
    /// Ends the prompt when it has waited this long for a key.
    pub(crate) idle_timeout: Time,
    /// Takes the place of the profile's `timeout`, which would end an editor in mid-sentence.
    pub(crate) command_timeout: Time,
    /// How many lines are kept for the next time.
    pub(crate) history: usize,
}

impl Default for Prompt {
    fn default() -> Self {
        Self { idle_timeout: Time(None), command_timeout: Time(None), history: 1000 }
    }
}
