//! The client's side of stdin and stdout: its queue of messages, its cancellations and its approvals.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, Stdin, Stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, ppoll};
use serde_json::{Value, json};

use super::message::{Message, Reply};
use crate::admission::approval::{Answer, Approver, Question};
use crate::admission::hosts::{HostAnswer, HostApprover, HostQuestion, NoAnswer};
use crate::frontend::lines::Lines;
use crate::frontend::report;
use crate::supervisor::CallerInput;

/// The longest line. It is far above a command's limit, since a text to redact may be long.
const MAX_LINE_BYTES: usize = 256 << 20;

/// A shared reference serves as both the session's input and its approver.
pub(super) struct Connection {
    stdin: Stdin,
    /// Our stdout, if it is a pipe. Such a one reports an error when its reader is gone.
    answer_pipe: Option<Stdout>,
    lines: RefCell<Lines>,
    queue: RefCell<VecDeque<Message>>,
    /// Nobody writes requests or reads answers any more.
    is_client_gone: Cell<bool>,
    last_question_id: Cell<u64>,
}

impl Connection {
    pub(super) fn new() -> Self {
        let is_pipe = |stdout: &Stdout| {
            nix::sys::stat::fstat(stdout).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFIFO)
        };
        Self {
            stdin: io::stdin(),
            answer_pipe: Some(io::stdout()).filter(is_pipe),
            lines: Lines::new(MAX_LINE_BYTES).into(),
            queue: RefCell::default(),
            is_client_gone: false.into(),
            last_question_id: 0.into(),
        }
    }

    pub(super) fn take_message(&self) -> Option<Message> {
        self.queue.borrow_mut().pop_front()
    }

    pub(super) fn has_input_ended(&self) -> bool {
        self.lines.borrow().source().is_none()
    }

    fn read(&self) {
        let mut lines = self.lines.borrow_mut();
        lines.receive();
        let parse = |line: Vec<u8>| match line.len() < MAX_LINE_BYTES {
            true => Message::parse(&line),
            false => Message::Invalid("it is over 256 MiB".into()),
        };
        self.queue.borrow_mut().extend(std::iter::from_fn(|| lines.next_line()).map(parse));
    }

    /// Whether a cancellation is next in the queue. One behind another request is meant for that request.
    fn is_cancelled(&self) -> bool {
        let queue = self.queue.borrow();
        matches!(
            queue.iter().find(|message| !matches!(message, Message::Reply { .. })),
            Some(Message::Cancel)
        )
    }

    fn take_cancellation(&self) -> bool {
        let mut queue = self.queue.borrow_mut();
        while queue.pop_front_if(|message| matches!(message, Message::Reply { .. })).is_some() {}
        queue.pop_front_if(|message| matches!(message, Message::Cancel)).is_some()
    }

    /// Sends a question, and waits for its reply. `None` if a cancellation comes, which stays in the queue.
    fn await_reply(&self, mut question: Value, deadline: Option<Instant>) -> Result<Option<Reply>, NoAnswer> {
        let asked = self.last_question_id.get() + 1;
        self.last_question_id.set(asked);
        question["id"] = asked.into();
        report::json(&question)?;
        loop {
            // A reply with another id came too late for an earlier question.
            let reply = self.queue.borrow().iter().find_map(|message| match message {
                Message::Reply { id, reply } if *id == asked => Some(*reply),
                _ => None,
            });
            match reply {
                _ if self.is_cancelled() => return Ok(None),
                Some(reply) => return Ok(Some(reply)),
                None if self.has_input_ended() => return Err(NoAnswer::Failed("the input ended".into())),
                None => {}
            }
            let longest = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
            let input = PollFd::new(self.stdin.as_fd(), PollFlags::POLLIN);
            if ppoll(&mut [input], longest, None).map_err(io::Error::from)? == 0 {
                return Err(NoAnswer::Timeout);
            }
            self.read();
        }
    }
}

impl CallerInput for &Connection {
    /// After the input has ended, a command still runs for as long as someone waits for its answer.
    fn source(&self) -> Option<BorrowedFd<'_>> {
        match self.has_input_ended() {
            false => Some(self.stdin.as_fd()),
            true => self.answer_pipe.as_ref().map(AsFd::as_fd),
        }
    }

    fn receive(&mut self) {
        if self.has_input_ended() { self.is_client_gone.set(true) } else { self.read() }
    }

    fn wants_cancel(&mut self) -> bool {
        self.take_cancellation() || self.is_client_gone.get()
    }
}

impl Approver for Connection {
    fn name(&self) -> &'static str {
        "caller"
    }

    fn ask(&self, question: &Question, deadline: Option<Instant>) -> Answer {
        let reply = self.await_reply(json!({"id": null, "question": question}), deadline);
        reply.map(|reply| !self.take_cancellation() && matches!(reply, Some(Reply::Approve(true)))).into()
    }
}

impl HostApprover for Connection {
    fn name(&self) -> &'static str {
        "caller"
    }

    fn ask_about_host(
        &self,
        question: &HostQuestion,
        deadline: Option<Instant>,
    ) -> Result<HostAnswer, NoAnswer> {
        match self.await_reply(json!({"id": null, "host_question": question}), deadline)? {
            Some(Reply::Grant(answer)) => Ok(answer),
            Some(Reply::Approve(_)) => {
                Err(NoAnswer::Failed("it replied with `approve`, and not `grant`".into()))
            }
            None => Ok(HostAnswer::Deny),
        }
    }
}
