//! In `basic`, keeps signals, priorities and limits from reaching processes outside the command.

use nix::errno::Errno;

use super::caller::{Reply, SystemCall};
use crate::sandbox::calls;
use crate::supervisor::tree::{self, Process};

/// Lets a call through if the process that it targets is the command's own. There is no race: the target is a
/// number in a register, which the caller cannot change while it waits.
pub(super) fn check_target(call: &SystemCall) -> nix::Result<Reply> {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    let target = match call.number {
        libc::SYS_prlimit64 => call.int(0),
        libc::SYS_fcntl => call.int(2),
        libc::SYS_setpriority if call.int(0) == libc::PRIO_PROCESS as i32 => call.int(1),
        libc::SYS_ioprio_set if call.int(0) == IOPRIO_WHO_PROCESS => call.int(1),
        number if calls::SIGNALS.contains(&number) || calls::SCHEDULING.contains(&number) => call.int(0),
        _ => return Err(Errno::EPERM),
    };
    let is_inside = match target {
        // The caller or its group, which is in the command's own session.
        0 => true,
        -1 => false,
        1.. => {
            target == call.thread
                || Process::find(target).ok_or(Errno::ESRCH)?.descends_from(call.context.outermost())
        }
        _ => {
            let mut has_member = false;
            tree::for_each_descendant(call.context.outermost(), |process| {
                has_member |= process.group == target.wrapping_neg()
            });
            has_member.then_some(true).ok_or(Errno::ESRCH)?
        }
    };
    is_inside.then_some(Reply::Continue).ok_or(Errno::EPERM)
}
