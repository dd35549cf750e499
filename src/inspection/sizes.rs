//! Measures what a delete takes, leaving out the directories that a tool rebuilds.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::analysis::paths::{below, names};
use crate::undo::is_rebuildable;

/// The paths below `root` that the glob `pattern` matches, as far as they are found in time.
pub(super) fn matches(pattern: &str, root: &Path, deadline: Instant) -> Vec<PathBuf> {
    let Some(inside) = below(pattern, &root.to_string_lossy()) else { return Vec::new() };
    inside.split('/').fold(vec![root.to_owned()], |directories, part| {
        let entries =
            directories.iter().filter_map(|directory| directory.read_dir().ok()).flatten().flatten();
        (entries.take_while(|_| Instant::now() < deadline))
            .filter(|entry| names(part, true, &entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect()
    })
}

/// The bytes of the files at or below `path`, as far as they are counted in time. Holes do not count.
pub(super) fn bytes_at(path: &Path, status: &Metadata, deadline: Instant) -> u64 {
    let size = |status: &Metadata| status.len().min(status.blocks() * 512);
    if !status.is_dir() {
        return size(status);
    }
    let mut bytes = 0;
    visit_files(path, deadline, |status| {
        bytes += size(status);
        true
    });
    bytes
}

/// Whether deleting `path` surely takes only empty directories and rebuilt ones.
pub(super) fn holds_nothing(path: &Path, deadline: Instant) -> bool {
    path.symlink_metadata().is_ok_and(|status| status.is_dir()) && visit_files(path, deadline, |_| false)
}

/// Visits the files below `directory` for as long as `visit` returns true. Returns whether it saw them all.
fn visit_files(directory: &Path, deadline: Instant, mut visit: impl FnMut(&Metadata) -> bool) -> bool {
    let (mut pending, mut is_complete) = (vec![directory.to_owned()], true);
    while let Some(directory) = pending.pop() {
        if is_rebuildable(&directory) {
            continue;
        }
        let entries = directory.read_dir();
        is_complete &= entries.is_ok();
        for entry in entries.into_iter().flatten().flatten() {
            match entry.metadata() {
                _ if Instant::now() > deadline => return false,
                Ok(status) if status.is_dir() => pending.push(entry.path()),
                Ok(status) if !visit(&status) => return false,
                status => is_complete &= status.is_ok(),
            }
        }
    }
    is_complete
}
