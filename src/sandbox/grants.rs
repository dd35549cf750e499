//! The trees that a command may read and write, resolved to real paths.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use super::paths::{is_at_or_below, is_within, open_trusted};
use crate::profile::{Files, Site};

pub(super) const HOST_TMP: &str = "/tmp";
pub(super) const HOST_SHARED_MEMORY: &str = "/dev/shm";

pub(super) struct Tree {
    pub(super) path: PathBuf,
    pub(super) handle: OwnedFd,
}

pub(super) struct Grants {
    pub(super) writable: Vec<Tree>,
    pub(super) readable: Vec<Tree>,
}

impl Grants {
    pub(super) fn resolve(files: &Files, site: &Site, shared_git_directory: Option<&Path>) -> Self {
        // A link in one of these may have been planted to widen the next command's grants.
        let mut untrusted = site.writable.clone();
        untrusted.push(site.workspace.clone());
        let is_trusted = |link: &Path| {
            let directory = link.parent().unwrap_or(link);
            let is_temporary = link.starts_with(HOST_TMP) || link.starts_with(HOST_SHARED_MEMORY);
            !is_within(directory, &untrusted) && (!is_temporary || link.starts_with(&site.home))
        };
        let open_all = |paths: Vec<PathBuf>, already: &[Tree]| {
            let mut trees: Vec<Tree> = Vec::new();
            for path in &paths {
                let is_new = |path: &Path| !covers(already, path) && !covers(&trees, path);
                if let Some((path, handle)) = open_trusted(path, is_trusted).filter(|(real, _)| is_new(real))
                {
                    trees.retain(|tree| !is_at_or_below(&tree.path, &path));
                    trees.push(Tree { path, handle });
                }
            }
            trees
        };
        let mut write = site.writable.clone();
        let mut read: Vec<PathBuf> = files.read.iter().flat_map(|entry| site.resolve_all(entry)).collect();
        let git_access = if is_within(&site.workspace, &write) { &mut write } else { &mut read };
        git_access.extend(shared_git_directory.map(Path::to_owned));
        let writable = open_all(write, &[]);
        Self { readable: open_all(read, &writable), writable }
    }

    pub(super) fn can_write(&self, path: &Path) -> bool {
        covers(&self.writable, path)
    }

    pub(super) fn can_read(&self, path: &Path) -> bool {
        self.can_write(path) || covers(&self.readable, path)
    }
}

impl Tree {
    pub(super) fn open(path: &Path) -> Option<Self> {
        open_trusted(path, |_| true).map(|(path, handle)| Self { path, handle })
    }
}

fn covers(trees: &[Tree], path: &Path) -> bool {
    trees.iter().any(|tree| is_at_or_below(path, &tree.path))
}
