//! Shows bun the closed directories above the workspace as empty. `bun run` fails if it cannot list one of them.
//!
//! Landlock cannot grant a directory's listing without those of all below it, so bun gets another directory.

use std::fs::File;

use nix::fcntl::ResolveFlag;

use super::caller::{Reply, SystemCall};
use crate::paths::descriptor_path;

/// Any program can take these names, and gains nothing by it. Others keep the denial, which has a remedy.
const PROGRAMS: &[&str] = &["bun", "bunx"];

/// Answers an `openat` that only reads. The kernel judges any but bun's of a closed ancestor.
pub(super) fn open(call: &SystemCall) -> Reply {
    let closes_on_exec = call.int(2) & libc::O_CLOEXEC != 0;
    empty_directory(call)
        .map_or(Reply::Continue, |file| Reply::Descriptor { file: file.into(), closes_on_exec })
}

fn empty_directory(call: &SystemCall) -> Option<File> {
    let (closed, path) = (call.context.closed_ancestors.as_ref()?, call.path(1).ok()?);
    let is_bun =
        || std::fs::read_to_string(call.proc("comm")).is_ok_and(|name| PROGRAMS.contains(&name.trim_end()));
    if !closed.directories.contains(&path) || !is_bun() {
        return None;
    }
    // Through the command's own mounts, so that `..` from there does not lead to the host's.
    let handle = call.as_owner(|| call.open(&closed.empty, ResolveFlag::RESOLVE_NO_SYMLINKS)).ok()?;
    call.as_owner(|| File::open(descriptor_path(&handle))).ok()
}
