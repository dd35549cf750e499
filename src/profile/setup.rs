//! A profile bound to a workspace, with whatever a front end adds to them.

use std::path::Path;

use super::{Profile, Workspace};
use crate::error::{ErrorKind, Result};

/// Everything that decides how commands are judged and confined.
///
/// A front end changes it as it needs, and then makes a `Config` of it, which cannot change.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) profile: Profile,
    pub(crate) workspace: Workspace,
    pub(crate) overrides: Overrides,
    /// Values to redact, whatever they look like.
    pub(crate) secrets: Vec<String>,
}

/// Switches that only a front end can set. No profile has keys for them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overrides {
    /// For `wardsh ci --audit`: report what the rules and the host list would refuse, and let it pass.
    pub(crate) is_auditing: bool,
    /// In the host's `/tmp`, write only regular files. GitHub's runner has a debugger on FIFOs there.
    pub(crate) guards_tmp: bool,
    /// Use no `noexec` mounts, under which git would take a hook for switched off and accept any push.
    pub(crate) keeps_execute_bits: bool,
    /// Nobody but commands writes in the workspace, so every change to a protected path is put back.
    pub(crate) is_only_writer: bool,
}

impl Setup {
    /// With no `workspace`, the current directory is used, unless it holds the home directory.
    pub(crate) fn new(profile: Profile, workspace: Option<&Path>) -> Result<Self> {
        let workspace =
            Workspace::new(&profile, workspace).map_err(|error| error.of_kind(ErrorKind::Workspace))?;
        Ok(Self { profile, workspace, overrides: Overrides::default(), secrets: Vec::new() })
    }

    /// For a report on a profile, where nothing runs: the workspace is a directory that always exists.
    pub(crate) fn without_workspace(profile: Profile) -> Result<Self> {
        Self::new(profile, Some(Path::new("/usr")))
    }
}
