//! The `[sandbox]`, `[files]` and `[limits]` sections.

mod path_lists;

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Bytes, Time};

/// How strongly a command is confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tier {
    /// Landlock and seccomp, inside private namespaces.
    Full,
    /// Landlock and seccomp, where namespaces cannot be had.
    Basic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TierChoice {
    #[default]
    Auto,
    Full,
    Basic,
}

/// A promise that holds on some machines and not on others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Guarantee {
    Files,
    FileMetadata,
    ProtectedPaths,
    PrivateTmp,
    Network,
    PrivateLoopback,
    HostSockets,
    Signals,
    HiddenProcesses,
    DiesWithWardsh,
    TreeLimits,
    ExecGate,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    pub(crate) tier: TierChoice,
    pub(crate) require: Vec<Guarantee>,
    pub(crate) exec_gate: bool,
    /// The kernel runs only `[rules] programs`, and nothing that a command could have written.
    pub(crate) only_listed_programs: bool,
}

/// Paths are absolute, start with `~/`, or are relative to the workspace.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Files {
    /// `$NAME/rest` is also allowed here.
    #[serde(deserialize_with = "path_lists::readable")]
    pub(crate) read: Vec<String>,
    #[serde(deserialize_with = "path_lists::writable")]
    pub(crate) write: Vec<String>,
    /// Read-only, though inside a writable tree. Globs are allowed.
    #[serde(deserialize_with = "path_lists::with_globs")]
    pub(crate) protect: Vec<String>,
    /// Unreadable, though inside a granted tree. Globs are allowed.
    #[serde(deserialize_with = "path_lists::with_globs")]
    pub(crate) hide: Vec<String>,
    /// Patterns for names at the top of the home directory that can be neither made nor changed.
    #[serde(deserialize_with = "path_lists::names")]
    pub(crate) seal: Vec<String>,
    /// Put back changes to git's control files that would run a program.
    pub(crate) check_git: bool,
    pub(crate) tmp: Tmp,
}

impl Files {
    /// An entry with one of these is a glob.
    pub(crate) const WILDCARDS: [char; 4] = path_lists::WILDCARDS;

    /// The entries of `protect` that name one path inside a project, apart from git's own.
    pub(crate) fn protected_in_projects(&self) -> impl Iterator<Item = &str> {
        self.protect.iter().map(String::as_str).filter(|entry| {
            let first = entry.split('/').next().unwrap_or_default();
            !["", "~", ".", ".git"].contains(&first)
                && !entry.contains("..")
                && !entry.contains(path_lists::WILDCARDS)
        })
    }
}

/// Whose `/tmp` the command sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Tmp {
    /// The workspace's own in `full`; none in `basic`, where only `$TMPDIR` is writable.
    #[default]
    Private,
    /// The workspace's own in `full`; the host's in `basic`.
    PreferPrivate,
    Shared,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Zero is no limit.
    pub(crate) processes: u64,
    pub(crate) memory: Bytes,
    pub(crate) cpu_time: Time,
    pub(crate) file_size: Bytes,
    pub(crate) output: Bytes,
    /// A delegated cgroup v2 directory, under which each command gets one of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cgroup: Option<std::path::PathBuf>,
}

impl Guarantee {
    pub(crate) const ALL: [Self; 12] = [
        Self::Files,
        Self::FileMetadata,
        Self::ProtectedPaths,
        Self::PrivateTmp,
        Self::Network,
        Self::PrivateLoopback,
        Self::HostSockets,
        Self::Signals,
        Self::HiddenProcesses,
        Self::DiesWithWardsh,
        Self::ExecGate,
        Self::TreeLimits,
    ];
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
