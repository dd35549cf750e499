//! Which paths `wardsh profile allow-read` and `allow-write` refuse. Hints never advise those commands for one.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::{Access, is_secret_path, runs_later};
use crate::printable::is_unprintable;
use crate::profile::{Files, Workspace, settings_directory};

const KERNEL_DIRECTORIES: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];

/// Why this path is never granted by a command. `hide` is the profile's list of that name. `real_path` follows
/// links, where the caller may look at files.
pub(crate) fn objection_to_grant(
    path: &Path,
    access: Access,
    hide: &[String],
    workspace: &Workspace,
    real_path: fn(&Path) -> PathBuf,
) -> Option<&'static str> {
    let own = [Some(workspace.state.clone()), Some(workspace.cache.clone()), settings_directory()];
    let overlaps = |own: PathBuf| own.starts_with(path) || path.starts_with(own);
    Some(if real_path(&workspace.home).starts_with(path) {
        "it holds the whole home directory"
    } else if KERNEL_DIRECTORIES.iter().any(|directory| path == Path::new(directory)) {
        "it is too wide"
    } else if is_secret_path(path) {
        "it is a secret"
    } else if hide.iter().any(|entry| hides(entry, path, workspace, real_path)) {
        "the profile hides it"
    } else if own.iter().flatten().map(|own| real_path(own)).any(overlaps) {
        "wardsh's own files are there"
    } else if access == Access::Write && path.ancestors().any(runs_later) {
        "what is written there is run or trusted outside the sandbox"
    } else {
        return None;
    })
}

/// Whether an entry of `files.hide` covers `path`.
fn hides(entry: &str, path: &Path, workspace: &Workspace, real_path: fn(&Path) -> PathBuf) -> bool {
    let hidden = workspace.resolve(entry);
    if !entry.contains(Files::WILDCARDS) {
        return path.starts_with(real_path(&hidden));
    }
    let glob = GlobBuilder::new(&hidden.to_string_lossy()).literal_separator(true).build();
    glob.map(|glob| glob.compile_matcher()).is_ok_and(|glob| path.ancestors().any(|part| glob.is_match(part)))
}

/// A path as an entry of `[files]`, in which some characters have a meaning.
pub(crate) fn entry_for(path: &Path) -> Result<String, String> {
    let is_special = |c| Files::WILDCARDS.contains(&c) || c == '\\' || is_unprintable(c);
    let text = path.to_str().filter(|text| !text.contains(is_special));
    text.map(str::to_owned).ok_or_else(|| format!("a profile cannot spell {path:?}"))
}
