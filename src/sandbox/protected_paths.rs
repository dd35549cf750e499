//! The protected and hidden paths inside the granted trees.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, eaccess};

use super::directories::Directories;
use super::globs::Glob;
use super::grants::Grants;
use crate::error::{Doing, Error, Result};
use crate::paths::if_reachable;
use crate::profile::{Settings, Workspace};

#[derive(Default)]
pub(super) struct ProtectedPaths {
    /// These may not exist yet.
    pub(super) protected: Vec<PathBuf>,
    pub(super) protected_globs: Vec<Glob>,
    /// Real paths, all of which exist. Some may lie outside every grant.
    pub(super) hidden: Vec<PathBuf>,
}

impl ProtectedPaths {
    pub(super) fn find(
        settings: &Settings,
        workspace: &Workspace,
        grants: &Grants,
        directories: &Directories,
        shared_git_directory: Option<&Path>,
    ) -> Result<Self> {
        let (files, hash_key_file) = (&settings.files, &settings.output.hash_key_file);
        let mut protected_paths = Self::default();
        let expand = |entry: &str| -> Result<(Option<Glob>, Vec<PathBuf>)> {
            Ok(match Glob::of(entry, |base| workspace.resolve(base)) {
                Some(glob) => (Some(glob.clone()), glob.matches(&directories.records)?),
                None => (None, vec![workspace.resolve(entry)]),
            })
        };
        for entry in &files.protect {
            let (glob, paths) = expand(entry)?;
            protected_paths.protected_globs.extend(glob.filter(|glob| grants.can_write(&glob.base)));
            protected_paths.protected.extend(paths);
            if let (Some(shared), Some(inside)) = (shared_git_directory, entry.strip_prefix(".git/")) {
                protected_paths.protected.push(shared.join(inside));
            }
        }
        protected_paths.protected.extend(workspace.own_files.iter().cloned());
        protected_paths
            .protected
            .extend(std::env::current_exe().iter().flat_map(|program| installation(program)));
        protected_paths.protected.retain(|path| grants.can_write(path));

        for entry in files.hide.iter().chain(hash_key_file) {
            for path in expand(entry)?.1 {
                protected_paths.hide(&path, grants)?;
            }
        }
        if grants.can_write(&workspace.state) {
            protected_paths.protected.retain(|path| *path != workspace.state);
            protected_paths.hide(&workspace.state, grants)?;
        }
        Ok(protected_paths)
    }

    /// The hidden paths that a grant would otherwise open.
    pub(super) fn hidden_within(&self, grants: &Grants) -> Vec<PathBuf> {
        self.hidden.iter().filter(|path| grants.can_read(path)).cloned().collect()
    }

    fn hide(&mut self, path: &Path, grants: &Grants) -> Result<()> {
        let status = if_reachable(path, path.metadata()).doing(format_args!("hide {path:?}"))?;
        let Some(status) = status else { return Ok(()) };
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_closed =
            status.uid() != nix::unistd::geteuid().as_raw() && eaccess(&real, AccessFlags::R_OK).is_err();
        if is_closed {
            return Ok(());
        }
        if status.is_file() && status.nlink() > 1 && grants.can_read(&real) {
            return Err(Error::new(format!(
                "cannot hide {path:?}: it has another hard link, which would expose it; \
                 find that with `find . -samefile` and remove it"
            )));
        }
        self.hidden.push(real);
        Ok(())
    }
}

/// The program, and its Python package where it was installed into a virtual environment.
fn installation(program: &Path) -> Vec<PathBuf> {
    let environment = program.ancestors().nth(2).filter(|prefix| prefix.join("pyvenv.cfg").exists());
    let libraries = environment.and_then(|prefix| prefix.join("lib").read_dir().ok());
    let packages =
        libraries.into_iter().flatten().flatten().map(|python| python.path().join("site-packages/wardsh"));
    packages.chain([program.to_owned()]).collect()
}
