//! One start of git: which repository it will work in, and which settings it will have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::config::{self, Setting};
use crate::paths::View;

/// git's own limit on includes within includes.
const DEEPEST_INCLUDE: usize = 10;
const MAX_SETTINGS: usize = 10_000;
/// The options before the subcommand that take the next word as their value.
const VALUED_OPTIONS: &[&str] =
    &["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

pub(crate) struct Invocation<'a> {
    view: &'a View,
    variables: &'a BTreeMap<String, String>,
    /// The options before the subcommand, each with its value.
    options: Vec<(&'a str, &'a str)>,
    pub(crate) subcommand: &'a str,
    /// The words after the subcommand.
    pub(super) arguments: &'a [String],
    /// Where git starts to look for the repository.
    directory: PathBuf,
}

/// The directories of a repository, with links resolved.
pub(crate) struct Repository {
    /// Holds the checked-out files. For a bare repository it is the git directory.
    pub(crate) work_tree: PathBuf,
    git_directory: PathBuf,
    /// Holds the refs and the config. A linked worktree shares it with its main repository.
    pub(crate) common_directory: PathBuf,
}

impl<'a> Invocation<'a> {
    /// `words` start with the program: `git`, or one such as `git-push`.
    pub(crate) fn new(
        words: &'a [String],
        directory: &Path,
        variables: &'a BTreeMap<String, String>,
        view: &'a View,
    ) -> Self {
        let (mut rest, mut options) = (words.iter(), Vec::new());
        let mut subcommand = rest.next().and_then(|program| program.rsplit('/').next()?.strip_prefix("git-"));
        while subcommand.is_none()
            && let Some(word) = rest.next()
        {
            let value = VALUED_OPTIONS.contains(&word.as_str()).then(|| rest.next()).flatten();
            options.extend(value.map(|value| (word.as_str(), value.as_str())).or(word.split_once('=')));
            subcommand = Some(word.as_str()).filter(|word| !word.starts_with('-'));
        }
        let mut directory = directory.to_owned();
        directory.extend(options.iter().filter(|(option, _)| *option == "-C").map(|(_, value)| value));
        Self {
            view,
            variables,
            options,
            subcommand: subcommand.unwrap_or_default(),
            arguments: rest.as_slice(),
            directory,
        }
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// `Ok(None)` if there is no repository, and an error if its files cannot be read.
    pub(crate) fn repository(&self) -> nix::Result<Option<Repository>> {
        let start = self.view.real_path(&self.directory)?;
        let found = match self.chosen("--git-dir", "GIT_DIR") {
            Some(named) => Some((start, self.git_directory_at(&named)?)),
            None => self.discover(&start)?,
        };
        let Some((top, git_directory)) = found else { return Ok(None) };
        let common_directory = match self.chosen("", "GIT_COMMON_DIR") {
            Some(named) => self.view.real_path(&named)?,
            None => self.common_directory_of(&git_directory)?,
        };
        let mut repository = Repository { work_tree: top, git_directory, common_directory };
        let own = self.read_settings(repository.config_files())?;
        let configured = own.iter().rfind(|setting| setting.is("core", "worktree"));
        let configured = configured.map(|setting| repository.git_directory.join(setting.path()));
        if let Some(named) = self.chosen("--work-tree", "GIT_WORK_TREE").or(configured) {
            repository.work_tree = self.view.real_path(&named)?;
        }
        Ok(Some(repository))
    }

    /// The path that an option names, or else a variable.
    fn chosen(&self, option: &str, variable: &str) -> Option<PathBuf> {
        let given = self.options.iter().rfind(|(name, _)| *name == option).map(|(_, value)| *value);
        Some(self.directory.join(given.or(self.variables.get(variable).map(String::as_str))?))
    }

    /// The work tree and the git directory that git finds from `start` upwards.
    fn discover(&self, start: &Path) -> nix::Result<Option<(PathBuf, PathBuf)>> {
        for directory in start.ancestors() {
            for candidate in [directory.join(".git"), directory.to_owned()] {
                match self.git_directory_at(&candidate) {
                    Err(Errno::ENOENT) => {}
                    found => return Ok(Some((directory.to_owned(), found?))),
                }
            }
        }
        Ok(None)
    }

    /// The git directory that `path` is, or that it points to if it is a `.git` file.
    pub(super) fn git_directory_at(&self, path: &Path) -> nix::Result<PathBuf> {
        let directory = match self.view.read(path) {
            Err(Errno::EISDIR) => path.to_owned(),
            text => {
                path.with_file_name("").join(line(&text?)?.strip_prefix("gitdir: ").ok_or(Errno::EINVAL)?)
            }
        };
        self.view.real_path(&directory.join("HEAD"))?;
        self.view.real_path(&self.common_directory_of(&directory)?.join("objects"))?;
        self.view.real_path(&directory)
    }

    pub(super) fn common_directory_of(&self, git_directory: &Path) -> nix::Result<PathBuf> {
        match self.view.read(&git_directory.join("commondir")) {
            Err(Errno::ENOENT) => Ok(git_directory.to_owned()),
            text => self.view.real_path(&git_directory.join(line(&text?)?)),
        }
    }

    /// The settings of the system, the user and the repository. Every conditional include counts.
    pub(super) fn settings(&self, repository: &Repository) -> nix::Result<Vec<Setting>> {
        let variable = |name: &str| self.variables.get(name).map(PathBuf::from);
        let system = variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
        let base = variable("XDG_CONFIG_HOME").unwrap_or_else(|| self.home().join(".config"));
        let user = variable("GIT_CONFIG_GLOBAL")
            .map_or_else(|| vec![base.join("git/config"), self.home().join(".gitconfig")], |file| vec![file]);
        self.read_settings([system].into_iter().chain(user).chain(repository.config_files()))
    }

    /// Where `core.hooksPath` leads, if it is set.
    pub(crate) fn hooks_path(&self) -> Option<PathBuf> {
        let repository = self.repository().ok()??;
        let settings = self.settings(&repository).ok()?;
        let path = settings.iter().rfind(|setting| setting.is("core", "hookspath"))?.path();
        let path = path
            .strip_prefix("~")
            .map_or_else(|_| repository.work_tree.join(path), |rest| self.home().join(rest));
        Some(crate::paths::normalized(&path)).filter(|path| *path != repository.work_tree)
    }

    /// The names of the settings that come from options and variables, in no exact form.
    pub(super) fn overrides(&self) -> impl Iterator<Item = &str> {
        let options = self.options.iter().filter(|(option, _)| ["-c", "--config-env"].contains(option));
        let variables = (self.variables.iter())
            .filter(|(name, _)| *name == "GIT_CONFIG_PARAMETERS" || name.starts_with("GIT_CONFIG_KEY_"));
        options
            .filter_map(|(_, setting)| setting.split('=').next())
            .chain(variables.map(|(_, value)| value.as_str()))
    }

    fn home(&self) -> PathBuf {
        self.variables.get("HOME").map_or("/".into(), PathBuf::from)
    }

    fn read_settings(&self, files: impl IntoIterator<Item = PathBuf>) -> nix::Result<Vec<Setting>> {
        let mut all = Vec::new();
        files.into_iter().try_for_each(|file| self.add_settings(&self.directory.join(file), 0, &mut all))?;
        Ok(all)
    }

    fn add_settings(&self, file: &Path, depth: usize, all: &mut Vec<Setting>) -> nix::Result<()> {
        if depth > DEEPEST_INCLUDE || all.len() > MAX_SETTINGS {
            return Err(Errno::E2BIG);
        }
        let text = match self.view.read(file) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => return Ok(()),
            Err(_) if file == Path::new("/dev/null") => return Ok(()),
            text => text?,
        };
        for setting in config::parse(&text).ok_or(Errno::EINVAL)? {
            all.push(setting.clone());
            if setting.is("include", "path") || setting.is("includeif", "path") {
                let included = match setting.path().strip_prefix("~") {
                    Ok(rest) => self.home().join(rest),
                    Err(_) if setting.path().to_string_lossy().starts_with(['~', '%']) => {
                        return Err(Errno::EINVAL);
                    }
                    Err(_) => file.with_file_name("").join(setting.path()),
                };
                self.add_settings(&included, depth + 1, all)?;
            }
        }
        Ok(())
    }
}

impl Repository {
    fn config_files(&self) -> [PathBuf; 2] {
        [self.common_directory.join("config"), self.git_directory.join("config.worktree")]
    }
}

fn line(bytes: &[u8]) -> nix::Result<&str> {
    str::from_utf8(bytes.trim_ascii_end()).or(Err(Errno::EINVAL))
}
