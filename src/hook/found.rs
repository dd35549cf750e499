//! Finds the agents that the user has, and that lack wardsh's hook.

use std::path::Path;

use clap::ValueEnum;

use super::agent::Agent;
use super::{HookOptions, install};
use crate::error::Result;
use crate::frontend::options::Options;

pub(crate) struct UnhookedAgent(Agent);

impl UnhookedAgent {
    /// The agents that are on PATH or have settings. None of them is started.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let is_present = |agent: &Agent| {
            let path = std::env::var_os("PATH").unwrap_or_default();
            std::env::split_paths(&path).any(|directory| directory.join(agent.name()).is_file())
                || agent.settings_file().is_ok_and(|file| file.parent().is_some_and(Path::is_dir))
        };
        let agents = Agent::value_variants().iter().copied().filter(is_present);
        agents.filter(|agent| !install::is_installed(*agent)).map(Self)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.0.name()
    }

    /// Does what `wardsh hook install AGENT` does.
    pub(crate) fn install_hook(&self) -> Result<()> {
        let hook = HookOptions { check_only: false, skip_prompts: false, options: Options::default() };
        install::install(&install::Target::of_user(self.0), &hook)
    }
}
