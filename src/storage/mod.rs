//! The directories that wardsh keeps for each workspace: whose they are, how large, and when they go.
//!
//! A workspace has a records directory in the state directory, and a directory of caches and temporary
//! files. Nothing else is ever removed from here, so audit logs are safe.

mod cleaning;
mod inventory;
mod locks;
mod marker;
mod schedule;
mod tree;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

pub(crate) use cleaning::{Selection, discard};
pub(crate) use inventory::{Inventory, Presence, Stored};
pub(crate) use locks::{Exclusive, Lock};
pub(crate) use marker::Marker;
pub(crate) use schedule::Pruning;
pub(crate) use tree::{remove, size};

/// Holds each workspace's records directory, in the state directory.
pub(crate) const WORKSPACES: &str = "workspaces";
/// Short, because a socket's path under TMPDIR may have only 107 bytes.
const NAME_LENGTH: usize = 16;

/// The name of both of a workspace's directories.
pub(crate) fn directory_name(workspace: &Path) -> String {
    format!("{:x}", Sha256::digest(workspace.as_os_str().as_bytes()))[..NAME_LENGTH].to_owned()
}
