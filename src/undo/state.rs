//! What is at one path. No link is followed on the way to it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::paths::{open_exact_with, open_for_reading};

/// A larger file is hashed only when it is kept. Otherwise its size and time stand for its content.
pub(super) const LARGE_FILE_BYTES: u64 = 64 << 20;

/// Identifies a file's content. It is also the file name of a before-image.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub(super) enum Digest {
    Sha256(String),
    /// Written as `size@seconds.nanoseconds`. Two different files can have the same one.
    SizeAndTime(String),
}

impl From<String> for Digest {
    fn from(text: String) -> Self {
        if text.contains('@') { Self::SizeAndTime(text) } else { Self::Sha256(text) }
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        let (Digest::Sha256(text) | Digest::SizeAndTime(text)) = digest;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Absent,
    File {
        mode: u32,
        digest: Digest,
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

    /// The state, without reading a large file.
    pub(super) fn state(&self) -> io::Result<State> {
        self.state_with(if self.status.len() > LARGE_FILE_BYTES { Self::size_and_time } else { Self::sha256 })
    }

    /// The state, with a file of any size hashed.
    pub(super) fn exact_state(&self) -> io::Result<State> {
        self.state_with(Self::sha256)
    }

    fn state_with(&self, digest: fn(&Self) -> io::Result<Digest>) -> io::Result<State> {
        let (status, mode) = (&self.status, self.status.mode() & 0o7777);
        Ok(if status.is_dir() {
            State::Directory { mode }
        } else if status.is_symlink() {
            State::Link(nix::fcntl::readlinkat(&self.handle, "")?)
        } else if status.is_file() {
            State::File { mode, digest: digest(self)? }
        } else {
            State::Special
        })
    }

    fn sha256(&self) -> io::Result<Digest> {
        let mut hasher = Sha256::new();
        io::copy(&mut self.content()?, &mut hasher)?;
        Ok(Digest::Sha256(format!("{:x}", hasher.finalize())))
    }

    fn size_and_time(&self) -> io::Result<Digest> {
        let status = &self.status;
        Ok(Digest::SizeAndTime(format!("{}@{}.{}", status.len(), status.mtime(), status.mtime_nsec())))
    }
}

impl State {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        Found::at(path)?.map_or(Ok(Self::Absent), |found| found.state())
    }

    /// Whether `path` is in this state now.
    pub(super) fn is_at(&self, path: &Path) -> io::Result<bool> {
        let Some(found) = Found::at(path)? else { return Ok(*self == Self::Absent) };
        let digest = match self {
            Self::File { digest: Digest::Sha256(_), .. } => Found::sha256,
            _ => Found::size_and_time,
        };
        Ok(found.state_with(digest)? == *self)
    }

    pub(super) fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }
}
