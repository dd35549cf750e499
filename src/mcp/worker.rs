//! A client of the JSON Lines protocol, with one child wardsh as its server.

use std::io;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::elicitation;
use super::job::Caller;
use crate::error::{Doing, Error, Result};
use crate::protocol;

/// A `wardsh shell` process. It ends its commands and exits when its pipes close, as when we are killed.
pub(super) struct Worker {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    pub(super) fn start(mut command: Command) -> Result<Self> {
        let mut spawn = || {
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
            io::Result::Ok(Self { child, answers: BufReader::new(stdout).lines() })
        };
        spawn().doing("start a worker")
    }

    /// Sends a request and returns its answer. Meanwhile it relays questions and a cancellation.
    pub(super) async fn request(&mut self, mut request: Value, caller: &Caller) -> Result<Value> {
        request["version"] = protocol::VERSION.into();
        self.send(request).await;
        let (mut question, mut is_cancelled) = (None::<Value>, false);
        loop {
            // The answer can come while a question is open, if that times out.
            let reply = async {
                match &question {
                    Some(asked) => elicitation::reply(asked, &caller.ask(asked).await),
                    None => std::future::pending().await,
                }
            };
            let message = tokio::select! {
                biased;
                line = self.answers.next_line() => match parse_answer(line)? {
                    asked if elicitation::is_question(&asked) => {
                        question = Some(asked);
                        continue;
                    }
                    answer => return Ok(answer),
                },
                reply = reply => reply,
                () = caller.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    json!({"cancel": true})
                }
            };
            question = None;
            self.send(message).await;
        }
    }

    /// Closes its input, and waits for it to end.
    pub(super) async fn finish(&mut self) {
        let _ = self.child.wait().await;
    }

    /// Writes one line. An error is ignored: a worker that stops reading says why in its answer.
    async fn send(&mut self, message: Value) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
        }
    }
}

fn parse_answer(line: io::Result<Option<String>>) -> Result<Value> {
    let line = line.doing("read the worker's answer")?;
    let line = line
        .ok_or_else(|| Error::new("the worker ended without an answer; the command may have run in part"))?;
    serde_json::from_str(&line).map(Value::Object).doing("understand the worker's answer")
}
