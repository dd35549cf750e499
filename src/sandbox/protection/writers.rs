//! Takes a file away from the processes that have it open for writing.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::change::Place;
use crate::paths::{descriptor_path, open_for_reading};
use crate::store;

/// Replaces the file at `path` by a copy if it has a writer, and returns whether it had.
pub(super) fn cut_off(path: &Path) -> io::Result<bool> {
    let Some(place) = Place::on_host(path).ok().filter(Place::is_file) else { return Ok(false) };
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let handle = File::from(openat(&*place.directory, place.name(), flags, Mode::empty())?);
    let status = handle.metadata()?;
    if !status.is_file() || !store::has_writer(open_for_reading(&handle)?) {
        return Ok(false);
    }
    let directory = descriptor_path(&*place.directory);
    let draft = directory.join(format!(".wardsh-{}", uuid::Uuid::new_v4().simple()));
    let replace = |copy: File| {
        store::copy_file(&open_for_reading(&handle)?, &copy, status.len(), &|| false)?;
        let _ = fchown(&copy, Some(status.uid()), Some(status.gid()));
        copy.set_permissions(status.permissions())?;
        std::fs::rename(&draft, directory.join(place.name()))
    };
    replace(store::make_file(&draft)?).map(|()| true).inspect_err(|_| drop(std::fs::remove_file(&draft)))
}
