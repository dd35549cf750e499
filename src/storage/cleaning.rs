//! Decides what of a workspace's directories can go, and discards it.
//!
//! Discarding is a rename. So locks are held only briefly, and an interrupted removal never leaves a
//! package manager half a cache.

use std::io;
use std::path::{Path, PathBuf};

use super::inventory::{
    DISCARDED, HIDDEN, JOURNAL, PROMPT_HISTORY, REPLACED, UNDO, WATCHED, entries, is_named,
};
use super::locks::lock_records;
use super::{Exclusive, Presence, Stored, marker};
use crate::paths::{descriptor_path, open_exact};
use crate::profile::Time;

/// What to free of one workspace. The caches of a deleted one, and whatever is past its age, always go.
#[derive(Clone, Copy)]
pub(crate) struct Selection {
    /// The profile's `[undo] max_age`. The workspace's own holds if that is longer.
    pub(crate) max_age: Time,
    pub(crate) caches: bool,
    /// Undo records and replaced files, however recent.
    pub(crate) undo: bool,
}

impl Selection {
    pub(crate) fn only_stale(max_age: Time) -> Self {
        Self { max_age, caches: false, undo: false }
    }

    /// The paths that would go if the workspace is not in use, caches first.
    pub(crate) fn paths(self, stored: &Stored) -> io::Result<Vec<PathBuf>> {
        let is_deleted = stored.presence() == Presence::Deleted;
        let mut paths: Vec<PathBuf> =
            stored.caches.iter().filter(|_| self.caches || is_deleted).cloned().collect();
        let Some(records) = &stored.records else { return Ok(paths) };
        if is_deleted
            && (self.undo || irreplaceable(records)?.iter().all(|path| self.is_expired(stored, path)))
        {
            paths.push(records.clone());
        } else if self.undo {
            paths.extend(undo_data(records)?);
        } else {
            paths.extend(self.expired_replaced(stored)?);
        }
        Ok(paths)
    }

    /// The expired directories in `replaced/`. No command uses one after it ends, so they can go at any time.
    pub(crate) fn expired_replaced(self, stored: &Stored) -> io::Result<Vec<PathBuf>> {
        let Some(records) = &stored.records else { return Ok(Vec::new()) };
        Ok(entries(&records.join(REPLACED))?
            .into_iter()
            .filter(|path| self.is_expired(stored, path))
            .collect())
    }

    /// Nothing expires in an unmarked directory, whose profile may keep records for longer than ours.
    fn is_expired(self, stored: &Stored, path: &Path) -> bool {
        let limits = stored.marker.as_ref().and_then(|marker| marker.max_age.0).zip(self.max_age.0);
        let age = path
            .symlink_metadata()
            .and_then(|status| status.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        limits.zip(age).is_some_and(|((own, ours), age)| age > own.max(ours))
    }
}

/// What a records directory holds that cannot be made again.
fn irreplaceable(records: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = entries(records)?;
    paths.retain(|path| [WATCHED, HIDDEN, PROMPT_HISTORY].iter().any(|name| is_named(path, name)));
    paths.extend(entries(&records.join(REPLACED))?);
    for record in entries(&records.join(UNDO))? {
        paths.push(Some(record.join(JOURNAL)).filter(|journal| journal.exists()).unwrap_or(record));
    }
    Ok(paths)
}

/// The undo records, the replaced files, and the copies of files that they refer to.
fn undo_data(records: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = entries(records)?;
    if paths.iter().any(|path| is_named(path, WATCHED)) {
        return Err(io::Error::other(
            "a command was cut short before its protected paths were checked; run any command there first",
        ));
    }
    paths.retain(|path| ![marker::FILE_NAME, HIDDEN, PROMPT_HISTORY].iter().any(|name| is_named(path, name)));
    // Records go first, so that none outlasts the copies that it needs.
    paths.sort_by_key(|path| !path.ends_with(UNDO));
    Ok(paths)
}

/// Moves what `selection` frees out of use, and returns the new paths, for `remove`. Of a workspace that is in
/// use, only expired replaced files go.
pub(crate) fn discard(stored: &Stored, selection: Selection) -> io::Result<Vec<PathBuf>> {
    if selection.caches || selection.undo || stored.presence() == Presence::Deleted {
        match Exclusive::take(stored) {
            Ok(_exclusive) => return rename_all(stored, &selection.paths(stored)?),
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && !selection.caches && !selection.undo => {}
            Err(error) => return Err(error),
        }
    }
    match (&stored.records, selection.expired_replaced(stored)?) {
        (Some(records), expired) if !expired.is_empty() => {
            let _lock = lock_records(records)?;
            rename_all(stored, &expired)
        }
        _ => Ok(Vec::new()),
    }
}

/// Moves each path to a new name beside the workspace's directory that it is in.
fn rename_all(stored: &Stored, paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let rename = |path: &PathBuf| {
        let beside =
            stored.directories().find(|directory| path.starts_with(directory)).and_then(|it| it.parent());
        let ((from, name), to) =
            path.parent().zip(path.file_name()).zip(beside).ok_or(io::ErrorKind::InvalidInput)?;
        let new_name = format!("{DISCARDED}{}", uuid::Uuid::new_v4().simple());
        let (old_parent, new_parent) = (open_exact(from)?, open_exact(to)?);
        std::fs::rename(
            descriptor_path(&old_parent).join(name),
            descriptor_path(&new_parent).join(&new_name),
        )?;
        Ok(to.join(new_name))
    };
    paths.iter().map(rename).collect()
}
