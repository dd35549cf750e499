//! Makes sure that a command's processes are gone before wardsh goes on.

use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Pid;

use super::channel::{Ending, Report};
use super::session;

/// wardsh's handle on the guardian process.
pub(super) struct Child {
    pub(super) id: Pid,
    pub(super) control: OwnedFd,
    pub(super) duty: Duty,
}

/// What must be done before the guardian's processes count as gone.
pub(super) enum Duty {
    None,
    /// Wait for it, since it is our child.
    Reap,
    /// Wait for its last report. It is inside this session, where a command can kill it.
    AwaitReport(session::Keeper),
}

impl Child {
    /// Ends the process tree, and waits for the guardian. It kills what is left when its channel closes.
    pub(super) fn end(&mut self) {
        match std::mem::replace(&mut self.duty, Duty::None) {
            Duty::None => {}
            Duty::Reap => {
                let _ = shutdown(self.control.as_raw_fd(), Shutdown::Both);
                while nix::sys::wait::waitpid(self.id, None) == Err(Errno::EINTR) {}
            }
            Duty::AwaitReport(keeper) => {
                let _ = shutdown(self.control.as_raw_fd(), Shutdown::Write);
                let mut reports = std::iter::from_fn(|| Report::receive(&self.control).ok());
                let is_last = |report| {
                    matches!(report, Report::Failed(_) | Report::Ended(Ending { left_jobs: false, .. }))
                };
                if !reports.any(|(report, _)| is_last(report)) {
                    keeper.end();
                }
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}
