//! Commands piped to stdin, which are judged and run one complete command at a time.

use std::os::fd::BorrowedFd;

use super::lines::Lines;
use super::options::Origin;
use super::run::{How, explain};
use crate::delivery::Delivery;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::persistent::{self, Client, Order};
use crate::pipeline::Ward;
use crate::policy::calls::Call;
use crate::policy::calls::approval::{self, Approver};
use crate::request::Request;
use crate::supervisor::{Listener, interrupt};
use crate::syntax::{self, Completeness};

struct Script<'a> {
    lines: Lines,
    origin: &'a Origin,
    /// The lines that were read and are not yet part of a command.
    text: Vec<u8>,
    /// The next command, once it is complete.
    command: Option<Vec<u8>>,
    may_ask: bool,
}

pub(super) fn main(how: &How, shell_options: &[String]) -> Result<u8> {
    let command = (!shell_options.is_empty()).then(|| format!("set {}", shell_options.join(" ")).into());
    let script = Script { command, may_ask: true, ..Script::new(&how.origin) };
    script.run(&how.options.ward()?, how.channel.open()?.as_deref())
}

/// With nobody to ask, so that a `review` is a refusal.
pub(super) fn serve(ward: &Ward, origin: &Origin) -> Result<u8> {
    Script::new(origin).run(ward, None)
}

impl<'a> Script<'a> {
    fn new(origin: &'a Origin) -> Self {
        Self { lines: Lines::new(), origin, text: Vec::new(), command: None, may_ask: false }
    }

    fn run(mut self, ward: &Ward, approver: Option<&dyn Approver>) -> Result<u8> {
        let status = persistent::serve(ward, Delivery::Streamed, approver, &mut self)?;
        Ok(interrupt::status_or(status))
    }
}

impl Listener for Script<'_> {
    fn source(&self) -> Option<BorrowedFd<'_>> {
        // Reading no further than the next command keeps an endless script out of memory.
        self.lines.source().filter(|_| self.command.is_none())
    }

    fn receive(&mut self) {
        self.lines.receive();
        while let Some(line) = self.lines.next_line() {
            self.text.extend(line);
        }
        self.has_order();
    }

    fn takes_back(&mut self) -> bool {
        false
    }
}

impl Client for Script<'_> {
    fn has_order(&mut self) -> bool {
        while self.command.is_none() && !self.text.is_empty() {
            match syntax::first_command(&self.text) {
                (Completeness::Blank, end) => drop(self.text.drain(..end)),
                (Completeness::Finished, end) => self.command = Some(self.text.drain(..end).collect()),
                (Completeness::Unfinished, _) if self.lines.source().is_some() => break,
                // At the end of the input, what is unfinished is judged as it is.
                (Completeness::Unfinished, _) => {
                    let last = std::mem::take(&mut self.text);
                    let is_blank = syntax::completeness(&[&last[..], b"\n"].concat()) == Completeness::Blank;
                    self.command = (!is_blank).then_some(last);
                }
                // Its remaining lines, such as a here-document's, must not be taken for commands.
                (Completeness::Broken, end) => {
                    self.text.truncate(end);
                    self.command = Some(std::mem::take(&mut self.text));
                    self.lines.give_up();
                }
            }
        }
        self.command.is_some()
    }

    fn take_order(&mut self) -> Option<Order> {
        self.has_order();
        Some(Order::Run(self.origin.of(Request::new(self.command.take()?)), None))
    }

    fn answer(&mut self, call: Option<&Call>, outcome: Result<Outcome>) -> Result<()> {
        let outcome = outcome?;
        // The exit status matters more than a note that nobody reads.
        let _ = call.map(|call| explain(call, &outcome));
        Ok(())
    }

    fn approver<'a>(&self, call: &Call<'a>) -> Result<Option<Box<dyn Approver + 'a>>> {
        if self.may_ask { approval::configured(call, false) } else { Ok(None) }
    }
}
