//! Grants that the user adds to a profile, and where they are saved.

use std::path::{Path, PathBuf};

use super::editing::{self, Addition};
use super::layers::{load_file, user_profile_path};
use super::{HostGrant, Profile, workspace_grants};
use crate::error::{Doing, Error, Result};

const NEW_PROFILE: &str = "version = 1\nextends = \"agent\"\n";

/// How the user can add to a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Granting {
    /// With `wardsh profile allow-…`, or by answering a question.
    ByUser,
    /// Under a hook: also by approving such a command when the agent proposes it.
    ByProposal,
    /// In CI and logins: nobody is asked, and grants for one workspace do not apply.
    Off,
}

/// Where a grant holds.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// In the workspace with this real path.
    Workspace(&'a Path),
    Everywhere,
}

/// Entries for the profile's lists of the same names.
#[derive(Default)]
pub(crate) struct Grants {
    pub(crate) hosts: Vec<HostGrant>,
    pub(crate) read: Vec<String>,
    pub(crate) write: Vec<String>,
    pub(crate) protect: Vec<String>,
    pub(crate) hide: Vec<String>,
}

impl Profile {
    /// What `--profile` takes to choose this profile from any directory. `None` for the default one.
    pub(crate) fn option(&self) -> Option<String> {
        let file = self.sources.first().map(|file| file.to_string_lossy().into_owned());
        (!self.is_default).then(|| file.unwrap_or_else(|| self.name.clone()))
    }

    /// The file that holds grants of this scope.
    pub(crate) fn grants_file(&self, scope: Scope) -> Result<PathBuf> {
        let file = match scope {
            Scope::Workspace(root) => workspace_grants::path(self, root),
            Scope::Everywhere if self.is_default => user_profile_path(),
            Scope::Everywhere => Some(self.sources.first().cloned().ok_or_else(|| {
                let name = &self.name;
                Error::new(format!("the profile `{name}` is built in, so it takes grants only with --here"))
            })?),
        };
        file.ok_or_else(|| Error::new("cannot tell the home directory; set HOME"))
    }

    /// Saves grants for later commands, and returns the file that holds them.
    pub(crate) fn save(&self, scope: Scope, grants: &Grants) -> Result<PathBuf> {
        let (path, known) = (self.grants_file(scope)?, self.saved_hosts(scope)?);
        let hosts = grants.hosts.iter().filter(|host| !known.contains(host)).map(ToString::to_string);
        let files = |key, entries: &[String]| Addition { section: "files", key, entries: entries.to_vec() };
        let additions = [
            Addition { section: "network", key: "allow_hosts", entries: hosts.collect() },
            files("read", &grants.read),
            files("write", &grants.write),
            files("protect", &grants.protect),
            files("hide", &grants.hide),
        ];
        let empty = match scope {
            Scope::Workspace(root) => workspace_grants::empty_file(self, root),
            Scope::Everywhere => NEW_PROFILE.into(),
        };
        editing::add(&path, &empty, &additions).doing(format_args!("write {path:?}"))?;
        Ok(path)
    }

    /// Reads the hosts of one scope as they are saved now, which may be more than when this profile was loaded.
    pub(crate) fn saved_hosts(&self, scope: Scope) -> Result<Vec<HostGrant>> {
        let path = self.grants_file(scope)?;
        Ok(match scope {
            Scope::Workspace(_) => workspace_grants::read(&path)?.hosts,
            Scope::Everywhere if self.is_default && path.symlink_metadata().is_err() => Vec::new(),
            Scope::Everywhere => load_file(&path)?.settings.network.allow_hosts,
        })
    }
}
