//! The `[undo]` section.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Bytes, Time};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Undo {
    /// Whether changes to the workspace are recorded.
    pub(crate) enabled: bool,
    /// For all of one workspace's records together.
    pub(crate) max_size: Bytes,
    /// How long a record is kept.
    pub(crate) max_age: Time,
}

impl Default for Undo {
    fn default() -> Self {
        Self {
            enabled: true,
            max_size: Bytes(Some(1 << 30)),
            max_age: Time(Some(Duration::from_secs(7 * 24 * 3600))),
        }
    }
}
