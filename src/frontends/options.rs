//! The options that choose a profile and a workspace.

use std::path::PathBuf;

use crate::error::Result;
use crate::pipeline::Ward;
use crate::profile::{HostGrant, Profile, TierChoice, Time};

#[derive(clap::Args, Default)]
pub(super) struct Options {
    /// A built-in profile (agent, read-only, container, ci) or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// The directory that commands may change [default: the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// End the command after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// Let the command reach this host; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostGrant>,
    /// How to confine the command [default: the profile's choice]
    #[arg(long)]
    tier: Option<TierChoice>,
}

impl Options {
    /// The chosen profile, with the flags applied.
    pub(super) fn profile(&self) -> Result<Profile> {
        let mut profile = self.profile.as_deref().map_or_else(Profile::for_user, Profile::load)?;
        let settings = &mut profile.settings;
        settings.timeout = self.timeout.unwrap_or(settings.timeout);
        settings.sandbox.tier = self.tier.unwrap_or(settings.sandbox.tier);
        settings.network.allow_hosts.extend_from_slice(&self.allow_host);
        Ok(profile)
    }

    pub(super) fn names_workspace(&self) -> bool {
        self.workspace.is_some()
    }

    pub(super) fn ward(&self) -> Result<Ward> {
        Ward::at(self.profile()?, self.workspace.as_deref())
    }
}
