//! One child wardsh: an order goes in, questions may come out, and one line answers it.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{MsgFlags, recv};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use super::job::Caller;
use crate::error::{Doing, Error, Result};

pub(super) struct Worker {
    answers: BufReader<ChildStdout>,
    controls: Controls,
}

struct Controls {
    child: Child,
    approval: tokio::net::UnixStream,
}

impl Worker {
    /// If it `asks`, its reviews come to us and not to the profile's approver.
    pub(super) fn start(command: Command, asks: bool) -> Result<Self> {
        Self::spawn(command, asks).doing("start a worker")
    }

    fn spawn(mut command: Command, asks: bool) -> io::Result<Self> {
        let (our_end, workers_end) = UnixStream::pair()?;
        our_end.set_nonblocking(true)?;
        let approval = tokio::net::UnixStream::from_std(our_end)?;
        // A duplicate stays open across exec. No other child starts before it is closed.
        let inheritable = asks.then(|| nix::unistd::dup(&workers_end)).transpose()?;
        command.args(inheritable.iter().map(|socket| format!("--approver-fd={}", socket.as_raw_fd())));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { answers, controls: Controls { child, approval } })
    }

    /// Gives a one-off worker its whole input, and waits for it to end.
    pub(super) async fn answer_once(mut self, input: &str, caller: &Caller) -> Result<Value> {
        self.controls.send(input).await;
        self.controls.child.stdin = None;
        let answer = self.answer(caller).await;
        self.finish().await;
        answer
    }

    /// Gives a persistent shell one order.
    pub(super) async fn order(&mut self, order: &Value, caller: &Caller) -> Result<Value> {
        self.controls.forget_lapsed_question();
        self.controls.send(&format!("{order}\n")).await;
        self.answer(caller).await
    }

    /// Closes its input, and waits for it to end.
    pub(super) async fn finish(&mut self) {
        let _ = self.controls.child.wait().await;
    }

    async fn answer(&mut self, caller: &Caller) -> Result<Value> {
        let mut line = String::new();
        let length = tokio::select! {
            biased;
            read = self.answers.read_line(&mut line) => read.doing("read the worker's answer")?,
            never = self.controls.attend(caller) => match never {},
        };
        if length == 0 {
            return Err(Error::new("the worker ended without an answer; the command may have run in part"));
        }
        serde_json::from_str(&line).map(Value::Object).doing("understand the worker's answer")
    }
}

impl Controls {
    /// A worker that stops reading says why in its answer.
    async fn send(&mut self, text: &str) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(text.as_bytes()).await;
        }
    }

    /// A question that lapsed unread must not be put to the user during the next command.
    fn forget_lapsed_question(&self) {
        while recv(self.approval.as_raw_fd(), &mut [0; 4096], MsgFlags::MSG_DONTWAIT)
            .is_ok_and(|length| length > 0)
        {}
    }

    /// Passes questions up and a cancellation down.
    async fn attend(&mut self, caller: &Caller) -> std::convert::Infallible {
        let (questions, mut replies) = self.approval.split();
        let mut questions = BufReader::new(questions).lines();
        let mut may_run = true;
        loop {
            tokio::select! {
                biased;
                Ok(Some(question)) = questions.next_line() => {
                    let id = question.parse::<Value>().unwrap_or_default()["id"].take();
                    let approve = caller.approves(&question).await;
                    // A refused command ends by itself, and writes its audit record.
                    may_run &= approve;
                    let _ = replies.write_all(format!("{}\n", json!({"id": id, "approve": approve})).as_bytes()).await;
                }
                () = caller.gone(), if may_run => {
                    may_run = false;
                    end_command(&mut self.child).await;
                }
                else => return std::future::pending().await,
            }
        }
    }
}

/// Only a persistent shell still has its input, and it outlives its command.
async fn end_command(child: &mut Child) {
    if let Some(stdin) = &mut child.stdin {
        let _ = stdin.write_all(b"{\"cancel\": true}\n").await;
    } else if let Some(unreaped) = child.id() {
        let _ = kill(Pid::from_raw(unreaped as i32), Signal::SIGTERM);
    }
}
