//! Stands between a step and GitHub's runner, which acts on what the step prints and writes.
//!
//! The step never sees the runner's own files. It gets stand-ins, and `relay` passes on what is safe.

mod artifacts;
mod entries;
mod log;
mod profile_age;
mod relay;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use log::{Log, Masks};
pub(super) use log::{annotate, harmless};

use super::audit::Waivers;
use super::carried::{self, Carried};
use super::credentials::{self, SetAside};
use super::job::Job;
use super::notes::Notes;
use super::runner::{Runner, forbid_writing};
use super::step_file::StepFile;
use super::variable;
use crate::delivery::Filters;
use crate::error::{Doing, Error, Result};
use crate::paths::{give_to_owner_of, open_exact, reclaim_directory};
use crate::pipeline::Ward;
use crate::policy::calls::Call;
use crate::profile::Tmp;
use crate::request::Request;
use crate::sandbox::Variables;

/// Below the runner's temporary folder, which it empties for each job: the steps' own, and ours.
const STEPS_FOLDER: &str = "wardsh";
const JOB_FOLDER: &str = "wardsh-job";
/// In the steps' folder, for `git config --global`.
const GIT_SETTINGS: &str = ".gitconfig";

const FILE_COMMANDS: [&str; 6] =
    ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "GITHUB_ARTIFACTS"];

pub(super) struct GitHub {
    temporary: PathBuf,
    carried: Carried,
    /// Each with the runner's own file.
    files: Vec<(StepFile, PathBuf)>,
    /// Bash reads a trap from here, which overwrites it with the line at which the script fails.
    tracer: Option<StepFile>,
    masks: RefCell<Masks>,
    is_within_line: Cell<bool>,
    /// A token is in the repository's own settings, where nothing can hide it.
    has_open_token: bool,
    _credentials: Option<SetAside>,
}

/// Whether a runner reads our output.
pub(super) fn is_listening() -> bool {
    variable("GITHUB_ACTIONS").is_some() || variable("GITHUB_ENV").is_some()
}

impl GitHub {
    pub(super) fn find(job: &mut Job, request: &Request) -> Result<Option<Self>> {
        if !is_listening() {
            return Ok(None);
        }
        let named = variable("RUNNER_TEMP").ok_or_else(|| {
            Error::new("this looks like a GitHub job, but RUNNER_TEMP is not set; pass it on, or unset GITHUB_ACTIONS and GITHUB_ENV")
        })?;
        let temporary =
            Path::new(&named).canonicalize().doing(format_args!("use {named:?} as RUNNER_TEMP"))?;
        let real = FILE_COMMANDS.map(|name| Some((name, PathBuf::from(variable(name)?))));
        let (site, folder) = (&mut job.ward.site, temporary.join(JOB_FOLDER));
        for path in real.iter().flatten().map(|(_, path)| path).chain([&folder.join(carried::FILE_NAME)]) {
            forbid_writing(site, path)?;
        }
        let make = |name| -> Result<PathBuf> {
            let path = temporary.join(name);
            reclaim_directory(&path).doing(format_args!("make {path:?}")).map(|_| path)
        };
        let (steps, folder) = (make(STEPS_FOLDER)?, make(JOB_FOLDER)?);
        // Root's commands act as the workspace's owner.
        let workspace = File::open(&site.workspace).doing("open the workspace")?;
        give_to_owner_of(&workspace, &open_exact(&steps).doing(format_args!("open {steps:?}"))?);
        let stand_in =
            |name| StepFile::new(name, &folder, &workspace).doing(format_args!("make a file in {folder:?}"));

        let files = real.into_iter().flatten().map(|(name, real)| Ok((stand_in(name)?, real)));
        let files: Vec<_> = files.collect::<Result<_>>()?;
        let tracer = request.is_script.then(|| stand_in("BASH_ENV")).transpose()?;
        tracer.iter().try_for_each(StepFile::fill_with_trap).doing("prepare bash")?;
        let written = files.iter().map(|(file, _)| file).chain(&tracer).map(|file| file.path.clone());
        start_git_settings(&steps.join(GIT_SETTINGS), &workspace);
        site.writable.extend(written.chain([steps]));
        let granted = &mut job.ward.profile.settings.files;
        granted.guards_tmp = granted.tmp == Tmp::PreferPrivate;

        if let Some(list) = variable(artifacts::LIST) {
            job.grant_reading(Path::new(&list));
        }
        profile_age::check(job, &folder)?;

        let (carried, has_open_token) = (Carried::read(&folder)?, !job.secrets.is_empty());
        job.secrets.extend(carried.secrets());
        Ok(Some(Self {
            _credentials: credentials::guard(job, &temporary, &folder, holds_token)
                .doing("set git's credentials aside")?,
            masks: Masks::new(carried.masks.clone()).into(),
            is_within_line: Cell::new(false),
            has_open_token,
            temporary,
            carried,
            files,
            tracer,
        }))
    }

    pub(super) fn filters(&self) -> Filters<'_> {
        [(); 2].map(|()| Some(Box::new(Log::new(&self.masks, &self.is_within_line)) as _))
    }

    /// Whether the step's output ends without a newline.
    pub(super) fn is_within_line(&self) -> bool {
        self.is_within_line.get()
    }

    pub(super) fn failed_line(&self) -> Option<usize> {
        self.tracer.as_ref()?.read().ok()?.trim().parse().ok()
    }
}

impl Runner for GitHub {
    fn temporary(&self) -> &Path {
        &self.temporary
    }

    fn carried(&self) -> &Carried {
        &self.carried
    }

    fn redirect(&self, variables: &mut Variables) {
        let files = self.files.iter().map(|(file, _)| file).chain(&self.tracer);
        variables.extend(files.map(|file| (file.variable.into(), file.path.clone().into())));
        let steps = self.temporary.join(STEPS_FOLDER);
        if variable("GIT_CONFIG_GLOBAL").is_none() {
            variables.insert("GIT_CONFIG_GLOBAL".into(), steps.join(GIT_SETTINGS).into());
        }
        variables.insert("RUNNER_TEMP".into(), steps.into());
    }

    fn relay(
        &self,
        ward: &Ward,
        call: &Call,
        waivers: &mut Option<Waivers>,
        notes: &mut Notes,
    ) -> Result<()> {
        self.relay_files(ward, call, waivers, notes)
    }
}

/// Where an earlier step has made the file, or left something else there, that stays.
fn start_git_settings(path: &Path, workspace: &File) {
    if let Ok(mut file) = File::create_new(path) {
        give_to_owner_of(workspace, &file);
        let _ = file.write_all(b"[include]\n\tpath = ~/.config/git/config\n\tpath = ~/.gitconfig\n");
    }
}

/// Whether `actions/checkout` keeps its token in a file of this name.
fn holds_token(name: &str) -> bool {
    name.starts_with("git-credentials-") && name.ends_with(".config")
}
