//! The trees that a command may read and write, resolved to real paths.

use std::cell::OnceCell;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use crate::paths::{is_at_or_below, is_within_any, open_trusted};
use crate::profile::{Files, Workspace};

pub(super) const HOST_TMP: &str = "/tmp";
pub(super) const HOST_SHARED_MEMORY: &str = "/dev/shm";

/// A granted file or directory: its real path, and a handle on it.
pub(super) struct Tree {
    pub(super) path: PathBuf,
    pub(super) handle: OwnedFd,
}

pub(super) struct Grants<'a> {
    pub(super) writable: Vec<Tree>,
    /// The read-only trees. Resolved late, so that `basic` can do it while the new process installs its
    /// filter.
    readable: OnceCell<Vec<Tree>>,
    files: &'a Files,
    workspace: &'a Workspace,
    shared_git_directory: Option<PathBuf>,
}

impl<'a> Grants<'a> {
    pub(super) fn resolve(
        files: &'a Files,
        workspace: &'a Workspace,
        shared_git_directory: Option<PathBuf>,
    ) -> Self {
        let git = shared_git_directory.iter().filter(|_| is_within_any(&workspace.root, &workspace.writable));
        let writable = open_all(workspace.writable.iter().chain(git).cloned(), workspace, &[]);
        Self { writable, readable: OnceCell::new(), files, workspace, shared_git_directory }
    }

    pub(super) fn readable(&self) -> &[Tree] {
        self.readable.get_or_init(|| {
            let named = self.files.read.iter().flat_map(|entry| self.workspace.resolve_all(entry));
            let repository = self.workspace.open_repository().map(Path::to_owned);
            open_all(named.chain(repository).chain(self.shared_git_directory.clone()), self.workspace, &self.writable)
        })
    }

    pub(super) fn can_write(&self, path: &Path) -> bool {
        covers(&self.writable, path)
    }

    pub(super) fn can_read(&self, path: &Path) -> bool {
        self.can_write(path) || covers(self.readable(), path)
    }
}

/// Opens each path as a tree. Leaves out what does not exist, and what another tree covers.
fn open_all(paths: impl Iterator<Item = PathBuf>, workspace: &Workspace, already: &[Tree]) -> Vec<Tree> {
    // A link where commands can write may have been planted to widen the next command's grants.
    let is_trusted = |link: &Path| {
        let directory = link.parent().unwrap_or(link);
        let is_temporary = link.starts_with(HOST_TMP) || link.starts_with(HOST_SHARED_MEMORY);
        let is_writable =
            is_within_any(directory, &workspace.writable) || directory.starts_with(&workspace.root);
        !is_writable && (!is_temporary || link.starts_with(&workspace.home))
    };
    let mut trees: Vec<Tree> = Vec::new();
    for (path, handle) in paths.filter_map(|path| open_trusted(&path, is_trusted)) {
        if !covers(already, &path) && !covers(&trees, &path) {
            trees.retain(|tree| !is_at_or_below(&tree.path, &path));
            trees.push(Tree { path, handle });
        }
    }
    trees
}

impl Tree {
    pub(super) fn open(path: &Path) -> Option<Self> {
        open_trusted(path, |_| true).map(|(path, handle)| Self { path, handle })
    }
}

fn covers(trees: &[Tree], path: &Path) -> bool {
    trees.iter().any(|tree| is_at_or_below(path, &tree.path))
}
