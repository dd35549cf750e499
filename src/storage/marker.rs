//! The file that says which workspace a directory belongs to. Runs also lock it, to show that they use it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::FlockArg;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use super::locks::{Lock, lock};
use crate::paths::{descriptor_path, give_to_owner_of, open_exact, read_small};
use crate::profile::Time;

pub(super) const FILE_NAME: &str = "workspace.json";
const FORMAT_VERSION: u64 = 1;
/// Room for two paths of the greatest length, with every byte escaped.
const MAX_BYTES: u64 = 32 << 10;
/// A cleaner holds the lock only while it renames.
const MAX_WAIT_FOR_CLEANER: Duration = Duration::from_secs(2);

#[derive(Deserialize, Serialize)]
pub(crate) struct Marker {
    version: u64,
    /// Percent-encoded like `caches`, since a path need not be UTF-8.
    workspace: String,
    /// Where the caches are. For root's commands in another user's workspace, that is not root's cache.
    caches: String,
    /// The `[undo] max_age` of the last run, so that a run with another profile does not prune sooner.
    pub(super) max_age: Time,
}

impl Marker {
    pub(crate) fn new(workspace: &Path, caches: &Path, max_age: Time) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        let [workspace, caches] =
            [workspace, caches].map(|path| percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string());
        Self { version: FORMAT_VERSION, workspace, caches, max_age }
    }

    /// The marker in `directory`. `None` if it is missing, damaged, newer, or from another directory.
    pub(super) fn read(directory: &Path) -> Option<Self> {
        let marker: Self = serde_json::from_slice(&read_small(&directory.join(FILE_NAME))?).ok()?;
        let name = super::directory_name(&marker.workspace());
        let is_valid = directory.ends_with(&name) && marker.caches().ends_with(&name);
        (marker.version == FORMAT_VERSION && is_valid).then_some(marker)
    }

    pub(super) fn workspace(&self) -> PathBuf {
        decoded(&self.workspace)
    }

    pub(super) fn caches(&self) -> PathBuf {
        decoded(&self.caches)
    }

    /// Marks `directory` unless it is marked so already, and keeps cleaners out until the lock is dropped.
    /// Fails with `NotFound` if a cleaner took the directory first.
    pub(crate) fn hold(&self, directory: &Path) -> io::Result<Lock> {
        let file = lock(open(directory)?, FlockArg::LockSharedNonblock, MAX_WAIT_FOR_CLEANER)?;
        if directory.join(FILE_NAME).symlink_metadata()?.ino() != file.metadata()?.ino() {
            return Err(io::ErrorKind::NotFound.into());
        }
        // On a full disk the directory stays unmarked, and the lock still holds.
        let _ = self.write_if_changed(&file);
        Ok(file)
    }

    /// Writes in place, as a rename would part the file from other runs' locks. A torn marker counts as none.
    fn write_if_changed(&self, file: &File) -> io::Result<()> {
        let wanted = serde_json::to_vec(self)?;
        let mut stored = Vec::with_capacity(wanted.len() + 1);
        file.take(MAX_BYTES).read_to_end(&mut stored)?;
        let is_newer = |stored: serde_json::Value| stored["version"].as_u64() > Some(FORMAT_VERSION);
        if stored == wanted || serde_json::from_slice(&stored).is_ok_and(is_newer) {
            return Ok(());
        }
        file.write_all_at(&wanted, 0)?;
        file.set_len(wanted.len() as u64)
    }
}

fn decoded(path: &str) -> PathBuf {
    OsString::from_vec(percent_decode_str(path).collect()).into()
}

/// Opens the marker, or makes an empty one. Root does this in other users' directories, so no link is accepted.
pub(super) fn open(directory: &Path) -> io::Result<File> {
    let directory = open_exact(directory)?;
    let (path, mut options) = (descriptor_path(&directory).join(FILE_NAME), File::options());
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = match options.open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let made = options.clone().create_new(true).open(&path);
            // Another run may have made it meanwhile.
            made.inspect(|made| give_to_owner_of(&directory, made)).or_else(|_| options.open(&path))?
        }
        opened => opened?,
    };
    match file.metadata()? {
        status if status.is_file() && status.nlink() <= 1 => Ok(file),
        _ => Err(io::Error::other(format!("its {FILE_NAME} is a link or a special file"))),
    }
}
