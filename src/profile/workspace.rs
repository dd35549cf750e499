//! `Workspace`: the directories and variables that a profile comes to for one project and one user.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Profile;
use crate::error::{Doing, Error, Result};
use crate::paths::{normalized, resolution_steps};

/// The directories in which commands run, and the variables that they get. All paths are absolute.
#[derive(Clone, Debug)]
pub(crate) struct Workspace {
    /// The directory that commands may change, with links resolved.
    pub(crate) root: PathBuf,
    /// Where a command starts: the workspace, or a directory inside it.
    pub(crate) directory: PathBuf,
    pub(crate) home: PathBuf,
    /// The variables that a command inherits.
    pub(crate) environment: BTreeMap<String, OsString>,
    /// The profile's writable paths, apart from temporary directories and caches.
    pub(crate) writable: Vec<PathBuf>,
    /// The directory for logs and other records, which commands must not reach.
    pub(crate) state: PathBuf,
    /// The directory that holds each workspace's temporary files and caches.
    pub(crate) cache: PathBuf,
    /// wardsh's own settings, state and profile files.
    pub(crate) own_files: Vec<PathBuf>,
}

impl Workspace {
    /// Resolves a profile's paths and variables. The default workspace is the current directory, unless it
    /// contains the home directory.
    pub(crate) fn new(profile: &Profile, workspace: Option<&Path>) -> Result<Self> {
        let home = home().ok_or_else(|| Error::new("cannot tell the home directory; set HOME"))?;
        let current = std::env::current_dir();
        let workspace = match workspace {
            Some(named) => existing_directory(named)?,
            None => default_workspace(current.as_ref().doing("find the current directory")?, &home)?,
        };
        let directory = current.ok().filter(|current| current.starts_with(&workspace));
        let outside_workspace = |base: Option<PathBuf>| {
            base.filter(|base| !base.starts_with(&workspace))
                .unwrap_or_else(|| spare_directory(nix::unistd::geteuid().as_raw()))
        };
        let state = outside_workspace(base_directory("XDG_STATE_HOME", ".local/state"));
        let cache = outside_workspace(base_directory("XDG_CACHE_HOME", ".cache"));
        let mut own_files = [&profile.sources[..], &profile.links].concat();
        own_files.extend(base_directory("XDG_CONFIG_HOME", ".config"));
        own_files.push(state.clone());
        let mut workspace = Self {
            directory: directory.unwrap_or_else(|| workspace.clone()),
            root: workspace,
            home,
            environment: profile.settings.environment.passed(std::env::vars_os()),
            writable: Vec::new(),
            state,
            cache,
            own_files,
        };
        workspace.writable = profile.settings.files.write.iter().map(|p| workspace.resolve(p)).collect();
        Ok(workspace)
    }

    /// Makes a profile's path absolute. A relative one starts at the workspace.
    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        normalized(&self.joined(&self.root, path))
    }

    /// Makes a path absolute. `~` is the home directory, and a relative path starts at `base`.
    fn joined(&self, base: &Path, path: &str) -> PathBuf {
        match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => base.join(path),
        }
    }

    /// Each path to judge a command in when a caller names its starting directory. There is at least one.
    ///
    /// Links are followed in both ways, since `chdir` takes `link/..` to the parent of the link's target and
    /// `cd` takes it to the link's own. The path as written counts too, as rules know `~/.ssh` by that name.
    pub(crate) fn starting_directories(&self, named: &str) -> Vec<PathBuf> {
        let written = self.joined(&self.directory, named);
        let mut directories = vec![normalized(&written)];
        for real in [&written, &directories[0]].map(|path| self.through_links(path)).into_iter().flatten() {
            if !directories.contains(&real) {
                directories.push(real);
            }
        }
        directories
    }

    /// Where `path` leads, also if its end does not exist yet. `None` if it is too long for the kernel.
    fn through_links(&self, path: &Path) -> Option<PathBuf> {
        let path = Some(path).filter(|path| path.as_os_str().len() < libc::PATH_MAX as usize)?;
        let real = normalized(&resolution_steps(path).last()?.path);
        // Rules know the home directory by `$HOME`, which may itself be behind a link.
        let real_home = self.home.canonicalize().ok().filter(|_| !real.starts_with(&self.root));
        let in_home =
            real_home.and_then(|home| Some(normalized(&self.home.join(real.strip_prefix(home).ok()?))));
        Some(in_home.unwrap_or(real))
    }

    /// Like `resolve`, but `$NAME/rest` stands for `rest` below each directory in that variable.
    pub(crate) fn resolve_all(&self, entry: &str) -> Vec<PathBuf> {
        let Some(named) = entry.strip_prefix('$') else { return vec![self.resolve(entry)] };
        let (name, rest) = named.split_once('/').unwrap_or((named, ""));
        let directories = self.environment.get(name).into_iter().flat_map(std::env::split_paths);
        let paths = directories.map(|directory| directory.join(rest).components().collect::<PathBuf>());
        // `PATH=$HOME:...` must not open the whole home directory.
        paths
            .filter(|path| {
                path.is_absolute() && !self.home.starts_with(path) && !path.iter().any(|part| part == "..")
            })
            .collect()
    }
}

/// The directory for state and caches when those in the home directory cannot be used.
pub(crate) fn spare_directory(uid: u32) -> PathBuf {
    format!("/var/tmp/wardsh-{uid}").into()
}

fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// wardsh's directory inside an XDG base directory: the one in `variable`, or else `below_home`.
pub(super) fn base_directory(variable: &str, below_home: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(home()?.join(below_home)))?.join("wardsh"))
}

fn existing_directory(path: &Path) -> Result<PathBuf> {
    // A command that shares /tmp can move its workspace away, and leave a link to anywhere.
    if std::path::absolute(path).is_ok_and(|path| {
        path.ancestors().any(|part| part.starts_with("/tmp") && part != "/tmp" && part.is_symlink())
    }) {
        return Err(Error::new(format!(
            "the workspace {path:?} is behind a link in /tmp; name its real path"
        )));
    }
    // The trailing `.` makes the kernel reject anything but a directory.
    (path.metadata().and_then(|_| path.join(".").metadata()))
        .and_then(|_| path.canonicalize())
        .doing(format_args!("use {path:?} as the workspace"))
}

fn default_workspace(current: &Path, home: &Path) -> Result<PathBuf> {
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    if home.starts_with(current) {
        return Err(Error::new(format!(
            "the current directory, {current:?}, holds your whole home directory, which is too \
             wide for a default workspace; change to a project, or name one with --workspace DIR"
        )));
    }
    Ok(current.to_owned())
}
