//! Holds connections to a host that is not granted, while a running command's approver is asked about it.
//!
//! The proxy's thread only queues a question. The thread that supervises the command asks it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use nix::sys::eventfd::{EfdFlags, EventFd};
use tokio::sync::watch;

use super::locked;
use crate::profile::{Host, HostGrant};

/// How many hosts one command may ask about. Further ones are refused.
const MAX_QUESTIONS: usize = 20;

/// A host that a connection waits for.
#[derive(Clone)]
pub(crate) struct WantedHost {
    pub(crate) host: Host,
    pub(crate) port: u16,
    /// For a private address: the granted name that leads to it.
    pub(crate) resolved_from: Option<Host>,
}

/// What becomes of the connections to a [`WantedHost`].
#[derive(Clone)]
pub(crate) enum HostRuling {
    /// They pass until the command ends.
    ForCommand,
    /// They pass for as long as the proxy runs.
    Lasting,
    /// The approver said no.
    Declined,
    /// There is no answer, for this reason.
    Unanswered(String),
}

/// One proxy's questions and their answers.
#[derive(Default)]
pub(super) struct Questions(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// One for each running command that has an approver.
    queues: Vec<Queue>,
    lasting: Vec<HostGrant>,
}

struct Queue {
    /// Counts the questions that have not been taken.
    waiting: Arc<EventFd>,
    questions: Vec<Question>,
}

struct Question {
    wanted: WantedHost,
    ruling: watch::Sender<Option<HostRuling>>,
}

/// One command's end of the questions. It is readable while one waits. Dropping it refuses those that wait,
/// and ends the grants that were for this command.
pub(crate) struct Inbox {
    state: Arc<Mutex<State>>,
    waiting: Arc<EventFd>,
}

impl WantedHost {
    pub(crate) fn grant(&self) -> HostGrant {
        HostGrant::of(&self.host, self.port)
    }
}

impl State {
    fn question_about(&self, host: &Host, port: u16) -> Option<&Question> {
        let mut all = self.queues.iter().flat_map(|queue| &queue.questions);
        all.find(|question| question.wanted.grant().covers(host, port))
    }
}

impl Questions {
    pub(super) fn open_inbox(&self) -> io::Result<Inbox> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_SEMAPHORE;
        let waiting = Arc::new(EventFd::from_flags(flags)?);
        locked(&self.0).queues.push(Queue { waiting: Arc::clone(&waiting), questions: Vec::new() });
        Ok(Inbox { state: Arc::clone(&self.0), waiting })
    }

    pub(super) fn has_inbox(&self) -> bool {
        !locked(&self.0).queues.is_empty()
    }

    /// Whether an answer has granted this host.
    pub(super) fn grants(&self, host: &Host, port: u16) -> bool {
        let state = locked(&self.0);
        let is_granted =
            |question: &Question| matches!(*question.ruling.borrow(), Some(HostRuling::ForCommand));
        state.lasting.iter().any(|grant| grant.covers(host, port))
            || state.question_about(host, port).is_some_and(is_granted)
    }

    /// Waits for the ruling on a host. All connections to it share one question. `None` if nobody is asked.
    pub(super) async fn ask(&self, wanted: WantedHost) -> Option<HostRuling> {
        let mut ruling = self.enqueue(wanted)?;
        ruling.wait_for(Option::is_some).await.ok()?.clone()
    }

    fn enqueue(&self, wanted: WantedHost) -> Option<watch::Receiver<Option<HostRuling>>> {
        let mut state = locked(&self.0);
        if let Some(question) = state.question_about(&wanted.host, wanted.port) {
            return Some(question.ruling.subscribe());
        }
        // Where commands share the proxy, the newest is the likeliest to have made the connection.
        let queue = state.queues.last_mut().filter(|queue| queue.questions.len() < MAX_QUESTIONS)?;
        queue.waiting.write(1).ok()?;
        let (ruling, receiver) = watch::channel(None);
        queue.questions.push(Question { wanted, ruling });
        Some(receiver)
    }
}

impl Inbox {
    /// Has `decide` rule on the oldest question that waits.
    pub(crate) fn answer_next(&self, decide: impl FnOnce(&WantedHost) -> HostRuling) {
        let Some((wanted, sender)) = self.waiting.read().ok().and_then(|_| self.next()) else { return };
        let ruling = decide(&wanted);
        if matches!(ruling, HostRuling::Lasting) {
            locked(&self.state).lasting.push(wanted.grant());
        }
        sender.send_replace(Some(ruling));
    }

    fn next(&self) -> Option<(WantedHost, watch::Sender<Option<HostRuling>>)> {
        let state = locked(&self.state);
        let queue = state.queues.iter().find(|queue| Arc::ptr_eq(&queue.waiting, &self.waiting))?;
        let question = queue.questions.iter().find(|question| question.ruling.borrow().is_none())?;
        Some((question.wanted.clone(), question.ruling.clone()))
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiting.as_fd()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        locked(&self.state).queues.retain(|queue| !Arc::ptr_eq(&queue.waiting, &self.waiting));
    }
}
