//! `Setup`: a profile and a workspace, with the adjustments that a front end makes.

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
    /// More values to redact, even if they do not look secret.
    pub(crate) secrets: Vec<String>,
}

/// Switches that only a front end can set. No profile has keys for them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Overrides {
    /// For `wardsh ci --audit`: report what the rules and the host list would refuse, and let it pass.
    pub(crate) is_auditing: bool,
    /// Allow writing only regular files in the host's `/tmp`. GitHub's runner keeps its debugger's FIFOs
    /// there.
    pub(crate) guards_tmp: bool,
    /// Use no `noexec` mounts. On one, git would treat a hook as disabled, and accept any push.
    pub(crate) keeps_execute_bits: bool,
    /// Nobody but commands writes in the workspace, so every change to a protected path is put back.
    pub(crate) is_only_writer: bool,
}

impl Setup {
    /// Binds a profile to a workspace. The default is the current directory, unless it contains the home
    /// directory.
    pub(crate) fn new(profile: Profile, workspace: Option<&Path>) -> Result<Self> {
        let workspace = Workspace::new(&profile, workspace);
        Self::of(profile, workspace)
    }

    /// Binds a profile to the default workspace of a wardsh that starts in `directory`.
    pub(crate) fn started_in(profile: Profile, directory: &Path) -> Result<Self> {
        let workspace = Workspace::started_in(&profile, directory);
        Self::of(profile, workspace)
    }

    fn of(profile: Profile, workspace: Result<Workspace>) -> Result<Self> {
        let workspace = workspace.map_err(|error| error.of_kind(ErrorKind::Workspace))?;
        Ok(Self { profile, workspace, overrides: Overrides::default(), secrets: Vec::new() })
    }

    /// Builds a setup only to report on a profile. Nothing runs, so `/usr` stands in for the workspace.
    pub(crate) fn without_workspace(profile: Profile) -> Result<Self> {
        Self::new(profile, Some(Path::new("/usr")))
    }
}
