//! `wardsh shell`: a persistent shell for a program, in JSON Lines.

use std::collections::VecDeque;
use std::io::Stdout;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use serde::Deserialize;

use super::approver::Channel;
use super::lines::Lines;
use super::options::{Options, Origin};
use super::print_json;
use crate::delivery::Delivery;
use crate::error::{Doing, Result};
use crate::outcome::Outcome;
use crate::persistent::{self, Client, Order};
use crate::policy::Verdict;
use crate::policy::calls::Call;
use crate::request::Request;
use crate::supervisor::{Listener, interrupt};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    channel: Channel,
    /// Answers are JSON with or without this
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Message {
    command: Option<String>,
    timeout_ms: Option<u32>,
    tool: Option<String>,
    prompt: Option<String>,
    restart: bool,
    cancel: bool,
}

struct Program<'a> {
    lines: Lines,
    /// Our stdout, if it is a pipe, which reports an error when its reader is gone.
    answer_pipe: Option<Stdout>,
    origin: &'a Origin,
    /// A line that is no order waits its turn for its refusal.
    queue: VecDeque<std::result::Result<Message, String>>,
}

pub(super) fn main(Arguments { options, origin, channel, .. }: Arguments) -> Result<u8> {
    let is_pipe = |stdout: &Stdout| {
        nix::sys::stat::fstat(stdout).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFIFO)
    };
    let answer_pipe = Some(std::io::stdout()).filter(is_pipe);
    let mut program = Program { lines: Lines::new(), answer_pipe, origin: &origin, queue: VecDeque::new() };
    loop {
        while !program.has_order() && program.source().is_some() && interrupt::received().is_none() {
            program.receive();
        }
        if let Some(signal) = interrupt::received() {
            return Ok(128 + signal as u8);
        } else if !program.has_order() {
            return Ok(0);
        }
        let served = options.ward().and_then(|ward| {
            persistent::serve(&ward, Delivery::Captured, channel.open()?.as_deref(), &mut program)
        });
        if let Err(error) = served {
            program.take_order();
            program.answer(None, Err(error))?;
        }
    }
}

impl Listener for Program<'_> {
    fn source(&self) -> Option<BorrowedFd<'_>> {
        self.lines.source()
    }

    fn receive(&mut self) {
        self.lines.receive();
        while let Some(line) = self.lines.next_line() {
            let message = serde_json::from_slice::<Message>(&line).map_err(|error| error.to_string());
            self.queue.push_back(message.and_then(|message| {
                let purposes = [message.command.is_some(), message.restart, message.cancel];
                let is_one = purposes.iter().filter(|is_asked| **is_asked).count() == 1;
                is_one
                    .then_some(message)
                    .ok_or_else(|| "it must have one of `command`, `restart` and `cancel`".into())
            }));
        }
    }

    fn lifeline(&self) -> Option<BorrowedFd<'_>> {
        self.answer_pipe.as_ref().map(AsFd::as_fd)
    }

    fn takes_back(&mut self) -> bool {
        self.queue.pop_front_if(|message| message.as_ref().is_ok_and(|message| message.cancel)).is_some()
    }
}

impl Client for Program<'_> {
    fn has_order(&mut self) -> bool {
        // A cancellation that gets here came after its command had ended.
        while let Some(other) =
            self.queue.pop_front_if(|message| message.as_ref().map_or(true, |message| message.cancel))
        {
            if let Err(why) = other {
                let verdict = Verdict::unjudged(
                    "bad-request",
                    format!("the line is no request: {why}"),
                    r#"Send one {"command": "..."} object per line."#,
                );
                let _ = print_json(&Outcome::not_run(verdict));
            }
        }
        !self.queue.is_empty()
    }

    fn take_order(&mut self) -> Option<Order> {
        let Message { command, timeout_ms, tool, prompt, .. } = self.queue.pop_front()?.ok()?;
        let timeout = timeout_ms.map(|milliseconds| Duration::from_millis(milliseconds.into()));
        Some(command.map_or(Order::Restart, |text| {
            Order::Run(self.origin.of(Request { tool, prompt, ..Request::new(text) }), timeout)
        }))
    }

    fn answer(&mut self, _: Option<&Call>, outcome: Result<Outcome>) -> Result<()> {
        print_json(&outcome.unwrap_or_else(|error| Outcome::not_run(Verdict::failed(&error))))
            .doing("print the result")
    }
}
