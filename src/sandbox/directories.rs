//! What wardsh keeps for one workspace between commands.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Owner;
use crate::error::{Doing, Result};
use crate::paths::{is_within, reclaim_directory};
use crate::profile::{Workspace, spare_directory};

pub(crate) struct Directories {
    /// Out of the command's reach.
    pub(crate) records: PathBuf,
    /// Holds the directories below, and is not itself granted, so none of them can be swapped.
    pub(super) scratch: PathBuf,
    pub(super) tmp: PathBuf,
    pub(super) cache: PathBuf,
    /// Not granted either: links to the sealed copies of running scripts.
    pub(crate) scripts: PathBuf,
}

impl Directories {
    pub(super) fn open(workspace: &Workspace, owner: Option<Owner>) -> Result<Self> {
        let (name, records) = (folder_name(workspace), records_directory(workspace)?);
        // Another user cannot get through root's home, and shares nothing with root.
        let preferred = Some(workspace.cache.as_path())
            .filter(|cache| owner.is_none() && !is_within(cache, &workspace.writable));
        let scratch = private_directory(preferred, &name, owner)
            .doing(format_args!("keep temporary files in {:?}", workspace.cache))?;
        let [tmp, cache, scripts] = ["tmp", "cache", "scripts"].map(|name| scratch.join(name));
        for directory in [&tmp, &cache, &scripts] {
            reclaim_directory(directory).doing(format_args!("prepare {directory:?}"))?;
        }
        Ok(Self { records, scratch, tmp, cache, scripts })
    }
}

pub(crate) fn records_directory(workspace: &Workspace) -> Result<PathBuf> {
    private_directory(Some(&workspace.state), &format!("workspaces/{}", folder_name(workspace)), None)
        .doing(format_args!("keep records in {:?}", workspace.state))
}

/// Short, because a socket's path under TMPDIR may have only 107 bytes.
fn folder_name(workspace: &Workspace) -> String {
    format!("{:x}", Sha256::digest(workspace.root.as_os_str().as_bytes()))[..16].to_owned()
}

/// Makes `name` below `preferred`, or below the spare directory where that cannot be written.
fn private_directory(preferred: Option<&Path>, name: &str, owner: Option<Owner>) -> io::Result<PathBuf> {
    let spare = spare_directory(owner.map_or_else(|| nix::unistd::geteuid().as_raw(), |owner| owner.uid));
    let make = |path: &Path| -> io::Result<PathBuf> {
        if crate::paths::open_exact(path).is_ok() {
            return Ok(path.to_owned());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        path.canonicalize()
    };
    if let Some(Ok(made)) =
        preferred.filter(|base| !base.starts_with(&spare)).map(|base| make(&base.join(name)))
    {
        return Ok(made);
    }
    crate::state::claim(&spare, owner.map(|owner| (owner.uid, owner.gid)))?;
    let path = spare.canonicalize()?.join(name);
    reclaim_directory(&path).map(|_| path)
}
