//! Loads, layers and validates profiles. Every other room imports this one.

pub(crate) mod calls;
pub(crate) mod ci;
mod confinement;
mod editing;
mod environment;
mod hosts;
mod layers;
pub(crate) mod login;
mod mistakes;
pub(crate) mod output;
pub(crate) mod oversight;
pub(crate) mod prompt;
pub(crate) mod rules;
mod setup;
pub(crate) mod undo;
mod units;
mod workspace;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use confinement::Tier;
pub(crate) use confinement::{Files, Guarantee, Limits, Sandbox, TierChoice, Tmp};
pub(crate) use editing::allow_hosts;
pub(crate) use environment::{Environment, is_secret_name};
pub(crate) use hosts::{Host, HostGrant, Network, PROXY_ADDRESS};
pub(crate) use mistakes::{InRules, nearest};
pub use rules::Decision;
pub(crate) use setup::{Overrides, Setup};
pub(crate) use units::{Bytes, Time};
pub(crate) use workspace::{Workspace, spare_directory};

use crate::error::{Doing, ErrorKind, Result};

/// The operator's choices: what is refused, what the sandbox grants and what is redacted.
#[derive(Clone)]
pub struct Profile {
    /// A built-in name, or the path of the outermost file.
    pub(crate) name: String,
    /// Every file that was read, so that the sandbox can protect them.
    pub(crate) sources: Vec<PathBuf>,
    /// The links through which those were reached, each of which could be pointed at another.
    pub(crate) links: Vec<PathBuf>,
    pub(crate) settings: Settings,
    /// Chosen because no profile was named.
    is_default: bool,
}

/// One TOML layer, or all of them merged.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    extends: Option<toml::Spanned<String>>,
    /// Lists that this layer replaces instead of adding to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replace: Vec<toml::Spanned<String>>,
    pub(crate) timeout: Time,
    /// Between SIGTERM and SIGKILL.
    pub(crate) grace: Time,
    pub(crate) sandbox: Sandbox,
    pub(crate) files: Files,
    pub(crate) network: Network,
    pub(crate) environment: Environment,
    pub(crate) limits: Limits,
    pub(crate) rules: rules::Rules,
    pub(crate) output: output::Output,
    pub(crate) undo: undo::Undo,
    pub(crate) calls: calls::Calls,
    pub(crate) approval: oversight::Approval,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) judge: Option<oversight::Judge>,
    pub(crate) audit: oversight::Audit,
    pub(crate) ci: ci::Ci,
    pub(crate) login: login::Login,
    pub(crate) prompt: prompt::Prompt,
}

impl Settings {
    /// The time between SIGTERM and SIGKILL.
    pub(crate) fn grace(&self) -> std::time::Duration {
        self.grace.0.unwrap_or_default()
    }
}

/// Where records go for every workspace that does not itself hold that directory.
pub(crate) fn usual_state_directory() -> Option<PathBuf> {
    workspace::base_directory("XDG_STATE_HOME", ".local/state")
}

/// Leaves out the settings, which may hold canaries and the values of variables.
impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Profile").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Profile {
    /// Loads a built-in profile by name, or a TOML file by a path that contains `/` or ends in
    /// `.toml`.
    pub fn load(name_or_path: &str) -> Result<Self> {
        layers::load(name_or_path).map_err(|error| error.of_kind(ErrorKind::Profile))
    }

    /// Anything else names a built-in profile.
    pub(crate) fn is_file_name(name: &str) -> bool {
        name.contains('/') || name.ends_with(".toml")
    }

    /// The user's own profile if there is one, else `agent`.
    pub(crate) fn for_user() -> Result<Self> {
        let profile = match layers::user_profile_path() {
            Some(path) if path.symlink_metadata().is_ok() => layers::load_file(&path),
            _ => Self::load(layers::ROOT),
        };
        Ok(Self { is_default: true, ..profile? })
    }

    /// The effective settings, as a file that loads to the same settings.
    pub(crate) fn to_toml(&self) -> Result<String> {
        layers::flattened(&self.settings).doing("print the profile")
    }
}
