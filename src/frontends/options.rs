//! The options that choose a profile and a workspace.

use std::path::PathBuf;

use crate::error::Result;
use crate::pipeline::Ward;
use crate::profile::{HostGrant, Profile, TierChoice, Time};
use crate::request::Request;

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

// What the host knows about a call, beside its command.
#[derive(clap::Args, Clone, Default)]
pub(super) struct Origin {
    /// The name of the tool that the agent called [default: run_shell]
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// The user's own request, for the judge and the approver
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
}

impl Origin {
    /// Fills in what the request does not say itself.
    pub(super) fn of(&self, request: Request) -> Request {
        let Self { tool, prompt } = self.clone();
        Request { tool: request.tool.or(tool), prompt: request.prompt.or(prompt), ..request }
    }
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
