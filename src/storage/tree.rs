//! Measures and removes trees that commands wrote. It follows no link, and enters no other mount.
//!
//! `std::fs::remove_dir_all` would stop at a read-only directory, cross mounts, and know no deadline.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use crate::paths::{descriptor_path, open_exact};

/// Each level takes two descriptors, and a command can nest directories without end.
const MAX_LEVELS: usize = 64;

fn open_directory(parent: &OwnedFd, name: &OsStr) -> nix::Result<OwnedFd> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC);
    openat2(parent, name, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS | ResolveFlag::RESOLVE_NO_XDEV))
}

fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((open_exact(parent)?, name))
}

/// The bytes that a tree takes on disk, leaving out what is unreadable or deeper than `MAX_LEVELS`.
pub(crate) fn size(path: &Path) -> u64 {
    open_parent(path).map_or(0, |(parent, name)| size_of_entry(&parent, name, 0, &mut HashSet::new()))
}

fn size_of_entry(parent: &OwnedFd, name: &OsStr, level: usize, hard_links: &mut HashSet<u64>) -> u64 {
    let Ok(status) = descriptor_path(parent).join(name).symlink_metadata() else { return 0 };
    if !status.is_dir() && status.nlink() > 1 && !hard_links.insert(status.ino()) {
        return 0;
    }
    let mut bytes = status.blocks() * 512;
    if status.is_dir()
        && level < MAX_LEVELS
        && let Ok(directory) = open_directory(parent, name)
    {
        for entry in descriptor_path(&directory).read_dir().into_iter().flatten().flatten() {
            bytes += size_of_entry(&directory, &entry.file_name(), level + 1, hard_links);
        }
    }
    bytes
}

/// Removes a tree. Past the `deadline` it fails with `TimedOut`, and a later call goes on from there.
pub(crate) fn remove(path: &Path, deadline: Option<Instant>) -> io::Result<()> {
    let (parent, name) = open_parent(path)?;
    loop {
        let mut removal = Removal { deadline, has_moved_up: false };
        match removal.remove_entry(&parent, name, None, 0) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty && removal.has_moved_up => {}
            result => return result,
        }
    }
}

/// One pass over a tree. What lies deeper than `MAX_LEVELS` is moved to the top, for the next pass.
struct Removal {
    deadline: Option<Instant>,
    has_moved_up: bool,
}

impl Removal {
    fn remove_entry(
        &mut self,
        parent: &OwnedFd,
        name: &OsStr,
        top: Option<&OwnedFd>,
        level: usize,
    ) -> io::Result<()> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let path = descriptor_path(parent).join(name);
        let removed = match open_directory(parent, name) {
            Err(Errno::ENOTDIR | Errno::ELOOP) => std::fs::remove_file(&path),
            Err(Errno::EXDEV) => Err(io::Error::other(format!("something is mounted on {name:?}"))),
            Err(errno) => Err(errno.into()),
            Ok(directory) => {
                // Go makes its module cache read-only. If this fails, what follows says why.
                let _ = std::fs::set_permissions(descriptor_path(&directory), Permissions::from_mode(0o700));
                match top {
                    Some(top) if level >= MAX_LEVELS => {
                        self.has_moved_up = true;
                        std::fs::rename(&path, descriptor_path(top).join(uuid::Uuid::new_v4().to_string()))
                    }
                    _ => self
                        .empty(&directory, top.unwrap_or(&directory), level)
                        .and_then(|()| std::fs::remove_dir(&path)),
                }
            }
        };
        // Another cleaner may be at work in the same tree.
        removed.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// Goes on past an entry that cannot be removed, and returns the first error.
    fn empty(&mut self, directory: &OwnedFd, top: &OwnedFd, level: usize) -> io::Result<()> {
        let mut result = Ok(());
        for entry in descriptor_path(directory).read_dir()? {
            match self.remove_entry(directory, &entry?.file_name(), Some(top), level + 1) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
                removed => result = result.and(removed),
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_stops_at_its_deadline_and_can_be_taken_up_again() {
        let scratch = tempfile::tempdir().unwrap();
        let tree = scratch.path().canonicalize().unwrap().join("tree");
        std::fs::create_dir_all(tree.join("a/b")).unwrap();
        if open_exact(&tree).err() == Some(Errno::ENOSYS) {
            let note = b"NOT RUN: removing a tree, which needs the `openat2` that a sandbox around the tests refuses\n";
            return io::Write::write_all(&mut io::stderr(), note).unwrap();
        }
        let past = Instant::now() - std::time::Duration::from_secs(1);
        assert_eq!(remove(&tree, Some(past)).unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert!(tree.exists());
        remove(&tree, None).unwrap();
        assert!(!tree.exists());
    }
}
