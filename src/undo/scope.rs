//! Which paths undo leaves alone: directories that a tool rebuilds, and what git manages by itself.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::paths::is_at_or_below;

/// Directories that hold only what a tool has installed or cached.
const REBUILT_NAMES: &[&str] = &[
    "node_modules",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
];
/// Files with which a tool marks such a directory.
const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// Names that may as well hold source or data. They count only beside one of these files.
const BESIDE_PROJECT: &[(&str, &[&str])] = &[
    ("target", &["Cargo.toml", "pom.xml", "build.sbt", "project.clj"]),
    ("build", &["build.gradle", "build.gradle.kts"]),
    ("_build", &["mix.exs", "dune-project"]),
];
/// Programs that change files on request, and rebuild nothing.
pub(super) const FILE_TOOLS: &[&str] = &[
    "rm", "unlink", "find", "mv", "cp", "tee", "truncate", "dd", "shred", "rsync", "sed", "perl", "patch",
    "git", "bash", "sh", "dash",
];
/// What git, or an editor that runs it, rewrites all the time. None of it is work.
const GIT_BOOKKEEPING: &[&str] = &[
    "FETCH_HEAD",
    "COMMIT_EDITMSG",
    "gc.log",
    "gc.pid",
    "objects",
    "refs/remotes",
    "logs/refs/remotes",
    "lfs/tmp",
];

/// Whether a tool can make this directory's content again, so that deleting it loses no work.
pub(crate) fn is_rebuildable(directory: &Path) -> bool {
    let has = |path: PathBuf| path.symlink_metadata().is_ok();
    let is_named = |name: &str| directory.ends_with(name);
    REBUILT_NAMES.iter().any(|name| is_named(name))
        || MARKERS.iter().any(|marker| has(directory.join(marker))) && !has(directory.join(".git"))
        || BESIDE_PROJECT.iter().any(|(name, files)| {
            is_named(name) && files.iter().any(|file| has(directory.with_file_name(file)))
        })
}

pub(super) fn is_marker(path: &Path) -> bool {
    MARKERS.iter().any(|marker| path.ends_with(marker))
}

/// Whether a path lies inside a `.git`.
pub(super) fn is_in_git_directory(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.iter().any(|part| part == ".git"))
}

/// Whether git's own changes to this path, relative to the git directory, need no undoing. Objects only
/// ever come and go with the history that names them.
pub(super) fn is_git_bookkeeping(inside: &Path) -> bool {
    let in_worktree = inside.strip_prefix("worktrees").map(|rest| rest.iter().skip(1).collect::<PathBuf>());
    GIT_BOOKKEEPING.iter().any(|name| {
        inside.starts_with(name) || in_worktree.as_ref().is_ok_and(|rest| rest == Path::new(name))
    })
}

/// Remembers which directories are rebuilt, as they were when first seen: `rm -r` may take a marker first.
#[derive(Default)]
pub(super) struct Rebuilt(HashMap<PathBuf, bool>);

impl Rebuilt {
    /// The outermost rebuilt directory below `root` that `directory` is, or lies in.
    pub(super) fn holding<'p>(&mut self, root: &Path, directory: &'p Path) -> Option<&'p Path> {
        let below_root =
            directory.ancestors().take_while(|above| above.as_os_str().len() > root.as_os_str().len());
        Vec::from_iter(below_root).into_iter().rev().find(|above| match self.0.get(*above) {
            Some(is_rebuilt) => *is_rebuilt,
            None => *self.0.entry(above.to_path_buf()).or_insert(is_rebuildable(above)),
        })
    }

    pub(super) fn mark(&mut self, directory: &Path) {
        self.0.insert(directory.to_owned(), true);
    }

    pub(super) fn forget(&mut self, tree: &Path) {
        self.0.retain(|path, _| !is_at_or_below(path, tree));
    }
}
