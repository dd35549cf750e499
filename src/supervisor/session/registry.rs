//! Tells each command of a session which listening sockets are those of the others.
//!
//! An entry is a symbolic link in the session's directory. Its name is the socket's inode, and its target the address.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use nix::sys::stat::fstat;
use serde::{Deserialize, Serialize};

use super::Keeper;
use crate::supervisor::broker::{takes, tcp_listeners_by_inode};
use crate::supervisor::tree;

pub(in crate::supervisor) struct Registry {
    directory: PathBuf,
    keeper: Keeper,
}

/// Where a socket listens.
#[derive(PartialEq, Deserialize, Serialize)]
pub(in crate::supervisor) enum Address {
    Tcp {
        address: SocketAddr,
        takes_both_families: bool,
    },
    /// A name, and the socket's type.
    Abstract(Vec<u8>, i32),
    /// A socket file's device and inode.
    File(u64, u64),
    /// A port of the host's, from which wardsh relays to the session.
    Published(u16),
}

/// Dropping it removes the entry.
pub(in crate::supervisor) struct Entry(PathBuf);

impl Address {
    pub(in crate::supervisor) fn of_file(file: impl AsFd) -> Option<Self> {
        fstat(file).ok().map(|status| Self::File(status.st_dev, status.st_ino))
    }
}

impl Registry {
    pub(super) fn of(directory: &Path, keeper: Keeper) -> Self {
        Self { directory: directory.to_owned(), keeper }
    }

    pub(in crate::supervisor) fn add(&self, listener: impl AsFd, address: &Address) -> Option<Entry> {
        let path = self.directory.join(fstat(listener).ok()?.st_ino.to_string());
        std::os::unix::fs::symlink(serde_json::to_string(address).ok()?, &path).ok().map(|()| Entry(path))
    }

    pub(in crate::supervisor) fn has_tcp(&self, wanted: SocketAddr) -> bool {
        self.tcp_listeners().any(|(address, takes_both_families)| takes(address, takes_both_families, wanted))
    }

    pub(in crate::supervisor) fn has_unix(&self, wanted: &Address) -> bool {
        self.entries().any(|(inode, address)| address == *wanted && self.is_open(inode))
    }

    /// Whether a process of the session has this socket. The kernel's table of Unix sockets would not do, since
    /// a socket's name can imitate a line of it.
    fn is_open(&self, inode: u64) -> bool {
        let (wanted, mut is_held) = (PathBuf::from(format!("socket:[{inode}]")), false);
        tree::for_each_descendant(self.keeper.id, |process| {
            let mut descriptors =
                std::fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten();
            is_held =
                is_held || descriptors.any(|it| it.path().read_link().is_ok_and(|target| target == wanted));
        });
        is_held
    }

    pub(in crate::supervisor) fn has_published(&self, port: u16) -> bool {
        self.entries().any(|(_, address)| address == Address::Published(port))
    }

    /// Each TCP listener that is still open, with whether it takes both families.
    pub(super) fn tcp_listeners(&self) -> impl Iterator<Item = (SocketAddr, bool)> {
        let open = std::cell::LazyCell::new(|| tcp_listeners_by_inode(&self.keeper.proc()));
        self.entries().filter_map(move |(inode, address)| match address {
            Address::Tcp { address, takes_both_families } if open.contains(&(inode, address)) => {
                Some((address, takes_both_families))
            }
            _ => None,
        })
    }

    /// An entry outlasts its socket for a while, and for good if its wardsh is killed.
    fn entries(&self) -> impl Iterator<Item = (u64, Address)> {
        self.directory.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
            let inode = entry.file_name().to_str()?.parse().ok()?;
            Some((inode, serde_json::from_str(entry.path().read_link().ok()?.to_str()?).ok()?))
        })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
