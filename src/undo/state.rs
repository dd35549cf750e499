//! What is at one path. No link is followed on the way to it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::paths::{open_exact_with, open_for_reading};

/// A larger file is told from another by its size and time.
const LARGEST_HASHED: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Absent,
    File {
        mode: u32,
        digest: String,
    },
    Directory {
        mode: u32,
    },
    Link(OsString),
    /// A FIFO or socket.
    Special,
}

/// An open handle to whatever is at a path.
pub(super) struct Found {
    handle: File,
    pub(super) status: std::fs::Metadata,
}

impl Found {
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        match open_exact_with(path, OFlag::O_PATH | OFlag::O_NOFOLLOW).map(File::from) {
            Ok(handle) => Ok(Some(Self { status: handle.metadata()?, handle })),
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    pub(super) fn content(&self) -> io::Result<File> {
        match self.status.is_file() {
            true => open_for_reading(&self.handle),
            false => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    pub(super) fn state(&self) -> io::Result<State> {
        let (status, mode) = (&self.status, self.status.mode() & 0o7777);
        Ok(if status.is_dir() {
            State::Directory { mode }
        } else if status.is_symlink() {
            State::Link(nix::fcntl::readlinkat(&self.handle, "")?)
        } else if !status.is_file() {
            State::Special
        } else if status.len() > LARGEST_HASHED {
            State::File {
                mode,
                digest: format!("{}@{}.{}", status.len(), status.mtime(), status.mtime_nsec()),
            }
        } else {
            let mut hasher = Sha256::new();
            io::copy(&mut self.content()?, &mut hasher)?;
            State::File { mode, digest: format!("{:x}", hasher.finalize()) }
        })
    }
}

impl State {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        Found::at(path)?.map_or(Ok(Self::Absent), |found| found.state())
    }

    pub(super) fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }
}
