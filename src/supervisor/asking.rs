//! Has the observer rule on a host that a connection waits for. The command's time does not run meanwhile.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use super::channel::{PAUSE_CLOCK, RESUME_CLOCK};
use super::launch::Started;
use super::{Observer, interrupt, session, tree};
use crate::egress::{HostRuling, Inbox};

/// How long a question waits for earlier output to be written, which would otherwise land on top of it.
const OUTPUT_WAIT: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS_MS: u8 = 10;

/// The questions of the running command.
pub(super) struct Asking {
    inbox: Inbox,
    /// Whether the command is stopped during a question. One that has the user's terminal as its stdin could
    /// otherwise read the answer, or write over the question. A named session's command gets only a copy of it.
    stops_command: bool,
    waited: Duration,
}

/// How a command is connected to wardsh's stdin.
#[derive(PartialEq)]
pub(super) enum Stdin {
    Shared,
    Separate,
}

impl AsFd for Asking {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inbox.as_fd()
    }
}

impl Started {
    /// Takes questions until `end_asking`, if the observer has someone to ask.
    pub(super) fn begin_asking(&mut self, observer: &dyn Observer, stdin: Stdin) -> io::Result<()> {
        let inbox = observer.asks_about_hosts().then(|| self.egress.open_inbox()).transpose()?;
        let stops_command = stdin == Stdin::Shared && self.session.is_none();
        self.asking = inbox.map(|inbox| Asking { inbox, stops_command, waited: Duration::ZERO });
        Ok(())
    }

    pub(super) fn end_asking(&mut self) {
        self.asking = None;
    }

    /// Moves a deadline of the running command back by the time that its questions have taken.
    pub(super) fn extended(&self, deadline: Option<Instant>) -> Option<Instant> {
        deadline?.checked_add(self.asking.as_ref().map_or(Duration::ZERO, |asking| asking.waited))
    }

    pub(super) fn ask(&mut self, observer: &mut dyn Observer) {
        let Some(mut asking) = self.asking.take() else { return };
        let asked_at = Instant::now();
        let (guardian, stops_command) = (self.guardian.id.as_raw(), asking.stops_command);
        let signal_all = |signal| {
            if stops_command {
                tree::for_each_descendant(guardian, |process| process.signal(signal));
            }
        };
        self.order(PAUSE_CLOCK);
        // Twice, for a process that was forked during the first pass.
        [libc::SIGSTOP; 2].into_iter().for_each(signal_all);
        self.await_output(observer);
        let _input = self.input_relay.is_some().then(session::hold_input);
        asking.inbox.answer_next(|wanted| match interrupt::received() {
            None => observer.decide_host(wanted),
            Some(_) => HostRuling::Unanswered("wardsh was interrupted".into()),
        });
        signal_all(libc::SIGCONT);
        self.order(RESUME_CLOCK);
        asking.waited += asked_at.elapsed();
        self.asking = Some(asking);
    }

    fn await_output(&mut self, observer: &mut dyn Observer) {
        let give_up_at = Instant::now() + OUTPUT_WAIT;
        while let Some(backlog) = observer.backlog().filter(|_| Instant::now() < give_up_at) {
            let _ = poll(&mut [PollFd::new(backlog.progress, PollFlags::POLLIN)], BETWEEN_LOOKS_MS);
            self.close_unread_pipes(observer);
        }
    }
}
