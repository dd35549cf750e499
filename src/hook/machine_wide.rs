//! Keeps a hook that an administrator installs usable by every user of the machine.
//!
//! An agent skips a settings file that it cannot read, and then runs commands unconfined.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::paths::{replace_file, resolution_steps};

/// A settings file in one of these belongs to one user or one project.
const PERSONAL_DIRECTORIES: [&str; 5] = [".claude", ".codex", ".gemini", ".copilot", ".github"];

/// The permission bits that other users need.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Read = 0o004,
    Execute = 0o001,
}

/// Whether the settings file at the absolute `path` is meant for other users too.
pub(super) fn is_machine_wide(path: &Path) -> bool {
    let is_in_home =
        std::env::home_dir().is_some_and(|home| home != Path::new("/") && path.starts_with(home));
    !is_in_home && !path.iter().any(|part| PERSONAL_DIRECTORIES.iter().any(|name| part == *name))
}

/// Writes the file. If it or its directories are new, all users can read them, whatever the umask.
pub(super) fn write(path: &Path, text: &str) -> io::Result<()> {
    let new: Vec<&Path> = path.ancestors().take_while(|part| !part.exists()).collect();
    replace_file(path, text)?;
    let mode = |part: &Path| Permissions::from_mode(if part == path { 0o644 } else { 0o755 });
    new.into_iter().try_for_each(|part| fs::set_permissions(part, mode(part)))
}

/// The first file or directory on the way to `path` whose mode shuts other users out.
pub(super) fn closed_part(path: &Path, access: Access) -> Option<PathBuf> {
    resolution_steps(path).map(|step| step.path).find(|part| {
        part.metadata().is_ok_and(|status| {
            let needed = if status.is_dir() { Access::Execute } else { access };
            status.permissions().mode() & needed as u32 == 0
        })
    })
}
