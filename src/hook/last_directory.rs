//! Finds the directory in which a command ended, without changing the text that is judged and logged.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::random_name;
use crate::paths::is_within_any;
use crate::profile::Workspace;

/// A temporary file for one run. Bash reads an `EXIT` trap from it through `BASH_ENV`, and the trap
/// overwrites it with the current directory.
pub(super) struct LastDirectory {
    path: String,
    file: File,
}

impl LastDirectory {
    pub(super) fn create() -> io::Result<Self> {
        // Not in /tmp, where another workspace's commands could put code into it.
        let path = format!("/var/tmp/wardsh-cd-{}", random_name()?);
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let created = Self { path: path.clone(), file };
        // Root's commands run as the owner of the files that they work on.
        if nix::unistd::geteuid().is_root() {
            let owner = Path::new(".").metadata()?;
            std::os::unix::fs::fchown(&created.file, Some(owner.uid()), Some(owner.gid()))?;
        }
        writeln!(
            &created.file,
            "unset BASH_ENV; trap '{{ builtin pwd -P >|{path} || :; }} 2>/dev/null' EXIT"
        )?;
        Ok(created)
    }

    /// Makes the file writable and sets `BASH_ENV`. This changes the workspace, since a profile never passes
    /// that variable and may be read-only.
    pub(super) fn grant_to(&self, workspace: &mut Workspace) {
        workspace.writable.push(self.path.clone().into());
        workspace.environment.insert("BASH_ENV".into(), self.path.clone().into());
    }

    /// Reads the directory, if it is in one of `trees`. The command could have written anything here.
    pub(super) fn inside(&self, trees: &[PathBuf]) -> Option<PathBuf> {
        let mut text = [0; libc::PATH_MAX as usize];
        let length = self.file.read_at(&mut text, 0).ok()?;
        let named = Path::new(OsStr::from_bytes(text[..length].strip_suffix(b"\n")?));
        let real = Some(named).filter(|named| named.is_absolute())?.canonicalize().ok()?;
        // The caller's shell would drop a final newline, and so go somewhere else.
        let survives = !real.as_os_str().as_bytes().ends_with(b"\n");
        (survives && real.is_dir() && is_within_any(&real, trees)).then_some(real)
    }
}

impl Drop for LastDirectory {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
