//! Commands piped to stdin, which are judged and run one complete command at a time.

use std::os::fd::BorrowedFd;

use super::lines::Lines;
use super::options::Origin;
use super::run::{How, explain};
use crate::delivery::Delivery;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::persistent::{self, Client, Order};
use crate::policy::calls::Call;
use crate::request::Request;
use crate::supervisor::{Listener, interrupt};
use crate::syntax::{self, Completeness};

struct Script<'a> {
    lines: Lines,
    origin: &'a Origin,
    /// The lines of the command that is being read.
    text: Vec<u8>,
    is_complete: bool,
}

pub(super) fn main(how: &How, shell_options: &[String]) -> Result<u8> {
    let text =
        if shell_options.is_empty() { Vec::new() } else { format!("set {}", shell_options.join(" ")).into() };
    let mut script = Script { lines: Lines::new(), origin: &how.origin, is_complete: !text.is_empty(), text };
    let status = persistent::serve(
        &how.options.ward()?,
        Delivery::Streamed,
        how.channel.open()?.as_deref(),
        &mut script,
    )?;
    Ok(interrupt::received().map_or(status, |signal| 128 + signal as u8))
}

impl Listener for Script<'_> {
    fn source(&self) -> Option<BorrowedFd<'_>> {
        // Reading no further than the next command keeps an endless script out of memory.
        self.lines.source().filter(|_| !self.lines.has_line())
    }

    fn receive(&mut self) {
        self.lines.receive();
    }

    fn takes_back(&mut self) -> bool {
        false
    }
}

impl Client for Script<'_> {
    fn has_order(&mut self) -> bool {
        while !self.is_complete {
            let Some(line) = self.lines.next_line() else {
                // At the end of the input, what is unfinished is judged as it is.
                return self.lines.source().is_none() && !self.text.is_empty();
            };
            self.text.extend(line);
            match syntax::completeness(&self.text) {
                Completeness::Blank => self.text.clear(),
                Completeness::Unfinished => {}
                Completeness::Finished => self.is_complete = true,
                // Its remaining lines, such as a here-document's, must not be taken for commands.
                Completeness::Broken => {
                    self.is_complete = true;
                    self.lines.give_up();
                }
            }
        }
        true
    }

    fn take_order(&mut self) -> Option<Order> {
        self.has_order().then(|| {
            self.is_complete = false;
            Order::Run(self.origin.of(Request::new(std::mem::take(&mut self.text))), None)
        })
    }

    fn answer(&mut self, call: Option<&Call>, outcome: Result<Outcome>) -> Result<()> {
        let outcome = outcome?;
        // The exit status matters more than a note that nobody reads.
        let _ = call.map(|call| explain(call, &outcome));
        Ok(())
    }
}
