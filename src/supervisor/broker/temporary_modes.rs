//! Answers `chmod` under a read-only profile in the `basic` tier, where only temporary files may change their mode.
//!
//! Landlock does not see these calls, so the broker makes each change itself, through a descriptor.

use std::os::unix::fs::PermissionsExt;

use libc::{S_ISGID, S_ISUID};
use nix::errno::Errno;
use nix::sys::stat::fstat;

use super::caller::{Reply, SystemCall, errno_of};
use super::set_id;
use crate::paths::{descriptor_path, is_within_any};
use crate::sandbox::calls::MODE_CHANGES;

/// `None` for another call, or under a profile that can write.
pub(super) fn change(call: &SystemCall) -> Option<nix::Result<Reply>> {
    let (_, position) = MODE_CHANGES.iter().find(|(number, _)| *number == call.number)?;
    let mode = call.int(usize::from(*position)) as libc::mode_t & 0o7777;
    let change = || {
        let target = set_id::target(call)?;
        call.confirm()?;
        let (status, path) = (fstat(&target)?, descriptor_path(&target));
        let is_temporary = is_within_any(&path.read_link().map_err(errno_of)?, &call.context.temporary);
        let has_one_name = status.st_nlink <= 1 || status.st_mode & libc::S_IFMT == libc::S_IFDIR;
        if !is_temporary
            || !has_one_name
            || mode & (S_ISUID | S_ISGID) != 0
            || !set_id::is_owner(call, &status)
        {
            return Err(Errno::EPERM);
        }
        let changed = call.as_owner(|| std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)));
        changed.map(|()| Reply::Success).map_err(errno_of)
    };
    call.context.mode.broker_changes_modes().then(change)
}
