//! Chooses how much to advise granting for a denied path: enough for the command, and no secret or other project.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::analysis::{Access, is_secret_path, is_too_wide};
use crate::profile::Workspace;

const MAX_ENTRIES: usize = 1024;
/// Devices that give the user's keys, screen or memory.
const SENSITIVE_DEVICES: &[&str] = &[
    "/dev/input/",
    "/dev/uinput",
    "/dev/pts/",
    "/dev/console",
    "/dev/vcs",
    "/dev/mem",
    "/dev/kmem",
    "/dev/port",
];

/// The path to grant. `None` if every grant that would do is unsafe to advise.
pub(super) fn of_grant(access: Access, path: &Path, workspace: &Workspace) -> Option<PathBuf> {
    if is_secret_path(path) || is_sensitive_device(path) {
        return None;
    }
    // A grant needs a path that exists.
    let directory = path.parent().filter(|_| access == Access::Write && !is_device(path));
    let installation = path.parent().filter(|bin| bin.ends_with("bin") && access == Access::Read);
    let candidates = (store_of(path, workspace).into_iter())
        .chain(installation.and_then(Path::parent))
        .chain(directory.filter(|_| !path.exists()))
        .chain([path]);
    candidates.into_iter().find(|it| !is_too_wide(it, workspace) && !holds_too_much(it)).map(Path::to_owned)
}

/// The directories that hold a store whose folders are named by hashes, if `path` is in one. The widest is first.
pub(super) fn store_of<'a>(path: &'a Path, workspace: &Workspace) -> Vec<&'a Path> {
    let is_hex = |name: &[u8]| name.iter().all(u8::is_ascii_hexdigit);
    let is_hash = |folder: &&Path| {
        // Versions, months and words such as `db` look alike. A name such as `3f` is none of these.
        let is_mixed =
            |name: &[u8]| matches!(name, [a, b] if a.is_ascii_digit() != b.is_ascii_digit()) && is_hex(name);
        let has_mixed_sibling = || {
            let siblings = folder.with_file_name("").read_dir().into_iter().flatten().flatten();
            siblings.take(MAX_ENTRIES).any(|entry| is_mixed(entry.file_name().as_encoded_bytes()))
        };
        let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
        is_hex(name) && (name.len() >= 32 || name.len() == 2 && (is_mixed(name) || has_mixed_sibling()))
    };
    let below_home = path.ancestors().take_while(|folder| !workspace.home.starts_with(folder));
    let Some(fanned_out) = below_home.filter(is_hash).last().and_then(Path::parent) else {
        return Vec::new();
    };
    let is_store = |folder: &&Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.contains("store") || name.contains("cache")
    };
    // A store keeps its index and its temporary files beside those folders.
    let mut stores = Vec::from_iter(fanned_out.ancestors().skip(1).take(3).filter(is_store));
    stores.reverse();
    stores.push(fanned_out);
    stores
}

/// Whether a directory holds a secret file, or several repositories.
fn holds_too_much(directory: &Path) -> bool {
    let entries = directory.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
    let paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.iter().any(|path| is_secret_path(path))
        || paths.iter().filter(|it| it.join(".git").exists()).count() > 1
}

pub(super) fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.file_type().is_char_device() || it.file_type().is_block_device())
}

fn is_sensitive_device(path: &Path) -> bool {
    let name = path.to_string_lossy();
    let is_console = name.strip_prefix("/dev/tty").is_some_and(|number| number.parse::<u8>().is_ok());
    is_console
        || SENSITIVE_DEVICES.iter().any(|start| name.starts_with(start))
        || path.metadata().is_ok_and(|it| it.file_type().is_block_device())
}
