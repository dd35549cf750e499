//! A job: the background task that serves one tool call.
//!
//! It can outlive the MCP request, to wait for an approval that comes in a later request or to clean up
//! after a cancellation.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result};

/// The handle to a job, which the MCP request holds. Dropping it cancels the command.
pub(super) struct Job {
    events: mpsc::UnboundedReceiver<Event>,
    _cancel_on_drop: DropGuard,
}

pub(super) enum Event {
    /// The worker's line with a question, and where the filled-in form goes. Dropping the sender says no.
    Question(Value, oneshot::Sender<Value>),
    Done(Result<Value>),
}

/// The task's link to the MCP request: it sends questions there, and learns of a cancellation.
pub(super) struct Caller {
    events: mpsc::UnboundedSender<Event>,
    cancellation: CancellationToken,
}

impl Job {
    /// Runs `work` as a task. Cancelling `scope` ends the command too.
    pub(super) fn start<Work>(scope: &CancellationToken, work: impl FnOnce(Caller) -> Work) -> Self
    where
        Work: Future<Output = Result<Value>> + Send + 'static,
    {
        let ((sender, events), cancellation) = (mpsc::unbounded_channel(), scope.child_token());
        let work = work(Caller { events: sender.clone(), cancellation: cancellation.clone() });
        tokio::spawn(async move { drop(sender.send(Event::Done(work.await))) });
        Self { events, _cancel_on_drop: cancellation.drop_guard() }
    }

    pub(super) async fn next(&mut self) -> Event {
        let lost = || Event::Done(Err(Error::new("internal error; please report it as a bug")));
        self.events.recv().await.unwrap_or_else(lost)
    }
}

impl Caller {
    /// A caller that never cancels, and says no to every question.
    pub(super) fn uncancellable() -> Self {
        Self { events: mpsc::unbounded_channel().0, cancellation: CancellationToken::new() }
    }

    pub(super) async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Waits for something that a command needs, unless the command is no longer wanted.
    pub(super) async fn wait_for<T>(&self, turn: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::new("the call was ended before its command ran")),
            value = turn => Ok(value),
        }
    }

    /// Has the user asked, and returns the client's result. It is null if there is none.
    pub(super) async fn ask(&self, question: &Value) -> Value {
        let (reply, answer) = oneshot::channel();
        drop(self.events.send(Event::Question(question.clone(), reply)));
        self.wait_for(answer).await.ok().and_then(std::result::Result::ok).unwrap_or_default()
    }
}
