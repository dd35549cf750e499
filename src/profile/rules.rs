//! The `[rules]` section: how commands are judged.

use serde::{Deserialize, Serialize};

/// What happens to a command, from mildest to strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// No harm was found.
    Allow,
    /// May be meant, but cannot be taken back or cannot be read: runs only on a person's approval.
    Review,
    /// Never meant.
    Block,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}
