//! Stands between a step and GitHub's runner, which acts on what the step prints and writes.
//!
//! The step never sees the runner's own files. It gets stand-ins, and `relay` passes on what is safe.

mod carried;
mod credentials;
mod entries;
mod installation;
mod log;
mod profile_age;
mod relay;
mod stand_in;

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use carried::Carried;
use credentials::SetAside;
use log::{Log, Masks};
pub(super) use log::{annotate, harmless};
use stand_in::StandIn;

use super::job::Job;
use super::variable;
use crate::delivery::Filters;
use crate::error::{Doing, Error, Result};
use crate::paths::{give_to_owner_of, is_within, open_exact, reclaim_directory};
use crate::profile::{Site, Tmp};
use crate::request::Request;
use crate::sandbox::Variables;

/// Below the runner's temporary folder, which it empties for each job: the steps' own, and ours.
const STEPS_FOLDER: &str = "wardsh";
const JOB_FOLDER: &str = "wardsh-job";
/// In the steps' folder, for `git config --global`.
const GIT_SETTINGS: &str = ".gitconfig";

const FILE_COMMANDS: [&str; 5] =
    ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];

pub(super) struct Runner {
    temporary: PathBuf,
    carried: Carried,
    /// Each with the runner's own file.
    files: Vec<(StandIn, PathBuf)>,
    /// Bash reads a trap from here, which overwrites it with the line at which the script fails.
    tracer: Option<StandIn>,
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

impl Runner {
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
            close(site, path)?;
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
            |name| StandIn::new(name, &folder, &workspace).doing(format_args!("make a file in {folder:?}"));

        let files = real.into_iter().flatten().map(|(name, real)| Ok((stand_in(name)?, real)));
        let files: Vec<_> = files.collect::<Result<_>>()?;
        let tracer = request.is_script.then(|| stand_in("BASH_ENV")).transpose()?;
        tracer.iter().try_for_each(StandIn::fill_with_trap).doing("prepare bash")?;
        let written = files.iter().map(|(file, _)| file).chain(&tracer).map(|file| file.path.clone());
        start_git_settings(&steps.join(GIT_SETTINGS), &workspace);
        site.writable.extend(written.chain([steps]));
        let granted = &mut job.ward.profile.settings.files;
        granted.guards_tmp = granted.tmp == Tmp::PreferPrivate;

        profile_age::check(job, &folder)?;

        let (carried, has_open_token) = (Carried::read(&folder)?, !job.secrets.is_empty());
        job.secrets.extend(carried.secrets());
        Ok(Some(Self {
            _credentials: credentials::guard(job, &temporary, &folder)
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

    /// What earlier steps wrote to GITHUB_ENV and GITHUB_PATH.
    pub(super) fn carried_variables(&self, inherited: &Variables) -> Variables {
        self.carried.variables(inherited)
    }

    pub(super) fn stand_ins(&self) -> impl Iterator<Item = (String, OsString)> {
        let files = self.files.iter().map(|(file, _)| file).chain(&self.tracer);
        let steps = self.temporary.join(STEPS_FOLDER);
        let git = variable("GIT_CONFIG_GLOBAL").is_none().then(|| steps.join(GIT_SETTINGS));
        (files.map(|file| (file.variable.into(), file.path.clone().into())))
            .chain(git.map(|path| ("GIT_CONFIG_GLOBAL".into(), path.into())))
            .chain([("RUNNER_TEMP".into(), steps.into())])
    }

    pub(super) fn close_own_folder(&self, job: &mut Job) {
        installation::leave_out(job, &self.temporary);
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

/// Where an earlier step has made the file, or left something else there, that stays.
fn start_git_settings(path: &Path, workspace: &File) {
    if let Ok(mut file) = File::create_new(path) {
        give_to_owner_of(workspace, &file);
        let _ = file.write_all(b"[include]\n\tpath = ~/.config/git/config\n\tpath = ~/.gitconfig\n");
    }
}

/// Makes sure that the step cannot write to one of the runner's paths.
fn close(site: &mut Site, path: &Path) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let granted: Vec<PathBuf> = site.writable.iter().filter_map(|tree| tree.canonicalize().ok()).collect();
    if is_within(path, &site.writable) || is_within(&real, &granted) {
        return Err(Error::new(format!(
            "the step could write to the runner's {path:?}, and so take over later steps; \
             leave it out of the workspace and of `write` under `[files]`"
        )));
    }
    // A /tmp that holds one of these is not shared.
    site.own_files.push(real);
    Ok(())
}
