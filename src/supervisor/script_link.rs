//! Gives a script that runs from a sealed memfd its own name in `BASH_SOURCE`, by which scripts find their
//! directory.
//!
//! Bash sets that variable only to a name that it opened. So bash opens the script's relative name
//! in a directory of ours, where it leads to the sealed copy, and changes back before anything runs.

use std::ffi::CString;
use std::io;
use std::os::fd::RawFd;
use std::path::{Component, Path, PathBuf};

pub(super) struct ScriptLink {
    root: PathBuf,
    /// The directory from which `name` leads to the sealed copy.
    pub(super) directory: CString,
    /// The relative path that bash opens. From the command's real directory, it leads to the real script.
    pub(super) name: PathBuf,
}

impl ScriptLink {
    pub(super) fn new(script: &Path, directory: &Path, parent: &Path, sealed: RawFd) -> io::Result<Self> {
        let name = match script.strip_prefix("/") {
            Ok(absolute) => directory.iter().skip(1).map(|_| Path::new("..")).chain([absolute]).collect(),
            Err(_) => script.to_owned(),
        };
        let root = parent.join(nix::unistd::gettid().to_string());
        let _ = std::fs::remove_dir_all(&root);
        let depth = name.components().filter(|part| *part == Component::ParentDir).count();
        let start = root.join("d/".repeat(depth));
        let link = start.join(&name);
        let script_link = Self { directory: crate::paths::c_path(&start)?, root, name };
        link.parent().map_or(Ok(()), |parent| std::fs::create_dir_all(parent.components().as_path()))?;
        std::os::unix::fs::symlink(format!("/proc/self/fd/{sealed}"), link)?;
        Ok(script_link)
    }
}

impl Drop for ScriptLink {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.root);
    }
}
