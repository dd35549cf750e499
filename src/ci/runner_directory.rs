//! Removes the runner's own directory from what a step may read.
//!
//! A self-hosted runner often lies below `/opt`, with its keys and each job's tokens.

use std::path::{Path, PathBuf};

use super::job::Job;
use crate::paths::takes_link_in;

/// The file that GitHub's runner keeps at the top of its installation.
const MARK: &str = ".runner";

/// Replaces each read grant that contains the runner's directory by grants of everything around it.
pub(super) fn exclude_from_grants(job: &mut Job, temporary: &Path) {
    // An earlier step's link to `/` must not pass for the operator's grant of it.
    let mut kept = std::mem::take(&mut job.setup.profile.settings.files.read);
    kept.retain(|entry| {
        !takes_link_in(&job.setup.workspace.resolve(entry), |directory| job.is_in_reach(directory))
    });
    job.setup.profile.settings.files.read = kept;

    let (workspace, read) = (&job.setup.workspace, &mut job.setup.profile.settings.files.read);
    // On GitHub, `temporary` is usually `_work/_temp` in the installation. Elsewhere, only `temporary` is
    // closed.
    let root = temporary.ancestors().find(|above| above.join(MARK).exists()).unwrap_or(temporary);
    let real = |entry: &str| workspace.resolve(entry).canonicalize().ok();
    let wide: Vec<String> =
        read.extract_if(.., |entry| real(entry).is_some_and(|tree| temporary.starts_with(tree))).collect();
    let is_granted = |directory: &&Path| {
        wide.iter().filter_map(|entry| real(entry)).any(|tree| directory.starts_with(tree))
    };
    let entries = root
        .ancestors()
        .skip(1)
        .filter(is_granted)
        .flat_map(|directory| directory.read_dir())
        .flatten()
        .flatten();
    let is_open = |path: &PathBuf| !root.starts_with(path) && !path.is_symlink() && !path.join(MARK).exists();
    read.extend(
        entries.map(|entry| entry.path()).filter(is_open).filter_map(|path| path.to_str().map(String::from)),
    );
}
