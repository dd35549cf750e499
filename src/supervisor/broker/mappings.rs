//! Does the work of a `noexec` mount where there is none: a file that a command could have written is not
//! loaded as a library.

use std::path::Path;

use nix::errno::Errno;

use super::caller::{Reply, SystemCall};
use crate::paths::is_within_any;

/// Answers an `mmap` that asks for executable memory.
pub(super) fn judge(call: &SystemCall) -> nix::Result<Reply> {
    if call.int(3) & libc::MAP_ANONYMOUS != 0 {
        return Ok(Reply::Continue);
    }
    match is_within_any(&call.absolute(call.int(4), Path::new(""))?, &call.context.without_code) {
        true => Err(Errno::EPERM),
        false => Ok(Reply::Continue),
    }
}
