//! The `[rules]` section: how commands are judged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A listed name covers the program in each of these.
pub(crate) const SYSTEM_DIRECTORIES: &[&str] = &["/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin"];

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
pub(crate) struct Rules {
    pub(crate) mode: Mode,
    /// In allow-list mode, the programs that may run: names, paths or `*` patterns.
    pub(crate) programs: Vec<String>,
    /// By a rule's id or a category's name. The id wins.
    pub(crate) decisions: BTreeMap<String, Decision>,
    pub(crate) custom: Vec<CustomRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mode {
    /// Any program may run, unless a rule finds harm.
    #[default]
    Open,
    AllowList,
}

/// An operator's own rule, on a program's arguments as the program would get them.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomRule {
    pub(crate) id: String,
    /// A program's name, then a pattern of operands and options.
    pub(crate) command: String,
    pub(crate) decision: Decision,
    pub(crate) message: String,
    #[serde(default)]
    pub(crate) hint: String,
    /// Commands that the rule must fire on, checked when the profile loads.
    pub(crate) refuses: Vec<String>,
    /// Commands that it must not fire on.
    #[serde(default)]
    pub(crate) allows: Vec<String>,
}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}
