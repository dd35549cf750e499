//! The `[session]` section.

use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Session {
    /// Whether commands may share a named session, in which their background jobs go on.
    pub(crate) enabled: bool,
    /// A session and its jobs end this long after its last command.
    pub(crate) max_idle: Time,
}
