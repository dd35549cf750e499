//! The store: a private directory for each workspace, in which undo and the protection of paths keep
//! what files held before. This room has what the two share: the lock, journals, and copying.

mod copy;
pub(crate) mod journal;
mod space;

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub(crate) use copy::{are_equal, clone_file, copy_file, has_writer};
pub(crate) use space::Space;

/// The one lock of a workspace's store. It is held to undo, to prune, and to put protected paths back.
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn wait_for(store: &Path) -> io::Result<Self> {
        let directory = File::open(store)?;
        directory.lock().map(|()| Self(directory))
    }

    /// `None` if another process has it.
    pub(crate) fn try_for(store: &Path) -> Option<Self> {
        File::open(store).ok().filter(|directory| directory.try_lock().is_ok()).map(Self)
    }
}

impl Drop for Lock {
    /// Closing is not enough, since a fork in another thread may briefly hold a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Makes a directory that only we can use, whatever the umask is. Fails if it exists.
pub(crate) fn make_directory(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o700))
}

/// Like `make_directory`, but one that exists is no error.
pub(crate) fn ensure_directory(path: &Path) -> io::Result<()> {
    make_directory(path)
        .or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

/// Makes a file that only we can read and write, whatever the umask is. Fails if it exists.
pub(crate) fn make_file(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
}
