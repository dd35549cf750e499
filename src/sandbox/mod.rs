//! Turns a profile into the confinement of one process tree.
//!
//! Everything is prepared here, before the fork. What runs after it (`Plan::enter_namespaces` and
//! `Plan::confine`) only makes system calls, so no lock that another thread held can deadlock it.
#![allow(unsafe_code)]

mod caches;
mod carving;
mod environment;
mod explain;
mod fault;
mod fences;
mod globs;
mod grants;
mod identity;
mod landlock;
mod limits;
mod mode;
mod namespaces;
mod plan;
mod programs;
mod protection;
mod seal;
mod seccomp;
mod store;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use environment::Variables;
pub(crate) use explain::Explainer;
pub(crate) use fault::{AtStep, Fault, Step};
pub(crate) use identity::Owner;
pub(crate) use mode::Mode;
pub(crate) use namespaces::CLONE_FLAGS;
pub(crate) use plan::Plan;
pub(crate) use protection::Watch;
pub(crate) use seal::Seal;
pub(crate) use seccomp::calls;
pub(crate) use store::records_directory;

use crate::error::{Error, Result};
use crate::profile::{Profile, Site, Tier, TierChoice};

/// What is the same for every way of confining one command.
pub(crate) struct Sandbox<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) site: &'a Site,
    pub(crate) landlock_abi: i32,
    /// Set where root works in another user's workspace, and so acts as that user.
    pub(crate) owner: Option<Owner>,
    pub(crate) store: store::Store,
    grants: grants::Grants<'a>,
    fences: fences::Fences,
    seal: Option<Arc<Seal>>,
    /// The directory that a linked worktree or submodule shares with its repository.
    shared_git_directory: Option<PathBuf>,
}

impl<'a> Sandbox<'a> {
    /// Also finishes the check of protected paths that an earlier run was killed in; what that
    /// puts back is added to `restored`.
    pub(crate) fn prepare(
        profile: &'a Profile,
        site: &'a Site,
        restored: &mut crate::denial::Denials,
    ) -> Result<Self> {
        let settings = &profile.settings;
        let landlock_abi = landlock::abi()?;
        if std::fs::read_link("/proc/self").ok() != Some(std::process::id().to_string().into()) {
            return Err(Error::new("/proc is not mounted for this process namespace; mount it"));
        }
        let owner = Owner::of(&site.workspace)?;
        let store = store::Store::open(site, owner)?;
        restored.extend(protection::recover(&store.records)?);
        let shared_git_directory = protection::shared_git_directory(site);
        let grants = grants::Grants::resolve(&settings.files, site, shared_git_directory.clone());
        let fences = fences::Fences::find(settings, site, &grants, &store, shared_git_directory.as_deref())?;
        let seal = Seal::new(&settings.files.seal, site, &grants, &fences.hidden)?.map(Arc::new);
        Ok(Self { profile, site, landlock_abi, owner, store, grants, fences, seal, shared_git_directory })
    }

    pub(crate) fn hidden(&self) -> &[PathBuf] {
        &self.fences.hidden
    }

    pub(crate) fn runs_as_root(&self) -> bool {
        nix::unistd::geteuid().is_root() && self.owner.is_none()
    }

    /// The strongest way to try first.
    pub(crate) fn best_mode(&self) -> Mode {
        let tier = match self.profile.settings.sandbox.tier {
            TierChoice::Auto | TierChoice::Full => Tier::Full,
            TierChoice::Basic => Tier::Basic,
        };
        Mode {
            tier,
            landlock_abi: self.landlock_abi,
            is_brokered: true,
            wants_gate: self.profile.settings.sandbox.exec_gate,
            lists_programs: self.profile.settings.sandbox.only_listed_programs,
            has_seal: self.seal.is_some(),
            wants_noexec: !self.profile.settings.sandbox.keeps_execute_bits,
            // Not by the site, to which a front end may have added a file of its own.
            is_read_only: self.profile.settings.files.write.is_empty(),
        }
    }

    /// The next way to try after `fault`, if it shows that this machine lacks something. A fault
    /// that an earlier command could have caused never buys a weaker sandbox.
    pub(crate) fn weaker_mode(&self, mode: Mode, fault: Fault) -> Option<Mode> {
        match fault.step {
            Step::Namespaces
                if self.profile.settings.sandbox.tier == TierChoice::Auto && mode.tier == Tier::Full =>
            {
                // A guardian that has already failed also looks like one that a broker cannot read.
                Some(Mode { tier: Tier::Basic, is_brokered: true, ..mode })
            }
            Step::Seccomp if mode.is_brokered => Some(Mode { is_brokered: false, ..mode }),
            _ => None,
        }
    }
}
