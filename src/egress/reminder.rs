//! Says when a command has gone on running after a network denial, which should then be shown without waiting
//! for its end. A command that fails at once has it shown only with its result.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::locked;
use crate::denial::Denial;

const DELAY: Duration = Duration::from_secs(1);

pub(super) struct Reminder {
    /// Without one, denials are shown at the command's end only.
    timer: Option<TimerFd>,
    unshown: Mutex<Vec<Denial>>,
}

impl Reminder {
    pub(super) fn new() -> Self {
        let timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK);
        Self { timer: timer.ok(), unshown: Mutex::default() }
    }

    /// Readable once `take` has denials that are due.
    pub(super) fn source(&self) -> Option<BorrowedFd<'_>> {
        self.timer.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn add(&self, denial: Denial) {
        let mut unshown = locked(&self.unshown);
        if let Some(timer) = self.timer.as_ref().filter(|_| unshown.is_empty()) {
            let _ = timer.set(Expiration::OneShot(DELAY.into()), TimerSetTimeFlags::empty());
        }
        unshown.push(denial);
    }

    pub(super) fn take(&self) -> Vec<Denial> {
        let mut unshown = locked(&self.unshown);
        if let Some(timer) = self.timer.as_ref().filter(|_| !unshown.is_empty()) {
            let _ = timer.unset();
        }
        std::mem::take(&mut unshown)
    }
}
