//! Work that runs apart from the request that began it, so that it can wait for a later request
//! and still clean up after a cancelled one.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result};

/// The request's side. Dropping it ends the command.
pub(super) struct Job {
    events: mpsc::UnboundedReceiver<Event>,
    _interest: DropGuard,
}

pub(super) enum Event {
    /// The worker's JSON question. Dropping the sender says no.
    Question(String, oneshot::Sender<bool>),
    Done(Result<Value>),
}

/// The work's side.
pub(super) struct Caller {
    events: mpsc::UnboundedSender<Event>,
    gone: CancellationToken,
}

impl Job {
    /// Cancelling `scope` ends the command too.
    pub(super) fn start<Work>(scope: &CancellationToken, work: impl FnOnce(Caller) -> Work) -> Self
    where
        Work: Future<Output = Result<Value>> + Send + 'static,
    {
        let ((sender, events), gone) = (mpsc::unbounded_channel(), scope.child_token());
        let work = work(Caller { events: sender.clone(), gone: gone.clone() });
        tokio::spawn(async move { drop(sender.send(Event::Done(work.await))) });
        Self { events, _interest: gone.drop_guard() }
    }

    pub(super) async fn next(&mut self) -> Event {
        let lost = || Event::Done(Err(Error::new("internal error; please report it as a bug")));
        self.events.recv().await.unwrap_or_else(lost)
    }
}

impl Caller {
    /// For work that must not be cut short, and asks nothing.
    pub(super) fn patient() -> Self {
        Self { events: mpsc::unbounded_channel().0, gone: CancellationToken::new() }
    }

    pub(super) async fn gone(&self) {
        self.gone.cancelled().await;
    }

    /// Waits for something that a command needs, unless the command is no longer wanted.
    pub(super) async fn wait_for<T>(&self, turn: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.gone() => Err(Error::new("the call was ended before its command ran")),
            value = turn => Ok(value),
        }
    }

    pub(super) async fn approves(&self, question: &str) -> bool {
        let (reply, answer) = oneshot::channel();
        drop(self.events.send(Event::Question(question.into(), reply)));
        matches!(self.wait_for(answer).await, Ok(Ok(true)))
    }
}
