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
    /// The lines of the command that is being read.
    text: Vec<u8>,
    is_complete: bool,
    may_ask: bool,
}

pub(super) fn main(how: &How, shell_options: &[String]) -> Result<u8> {
    let text =
        if shell_options.is_empty() { Vec::new() } else { format!("set {}", shell_options.join(" ")).into() };
    let script = Script { is_complete: !text.is_empty(), text, may_ask: true, ..Script::new(&how.origin) };
    script.run(&how.options.ward()?, how.channel.open()?.as_deref())
}

/// With nobody to ask, so that a `review` is a refusal.
pub(super) fn serve(ward: &Ward, origin: &Origin) -> Result<u8> {
    Script::new(origin).run(ward, None)
}

impl<'a> Script<'a> {
    fn new(origin: &'a Origin) -> Self {
        Self { lines: Lines::new(), origin, text: Vec::new(), is_complete: false, may_ask: false }
    }

    fn run(mut self, ward: &Ward, approver: Option<&dyn Approver>) -> Result<u8> {
        let status = persistent::serve(ward, Delivery::Streamed, approver, &mut self)?;
        Ok(interrupt::status_or(status))
    }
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

    fn approver<'a>(&self, call: &Call<'a>) -> Result<Option<Box<dyn Approver + 'a>>> {
        if self.may_ask { approval::configured(call, false) } else { Ok(None) }
    }
}
