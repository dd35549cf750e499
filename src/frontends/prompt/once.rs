//! One command on a pty, as for `ssh -t host less file`.

use std::os::fd::BorrowedFd;

use super::console::{Console, explain};
use crate::error::Result;
use crate::outcome::Outcome;
use crate::persistent::{Client, Order, Seat};
use crate::policy::calls::Call;
use crate::policy::calls::approval::Approver;
use crate::request::Request;
use crate::supervisor::Listener;

pub(super) struct Once {
    console: Console,
    request: Option<Request>,
}

impl Once {
    /// Without job control, since nobody could continue a stopped job.
    pub(super) fn new(request: Request) -> Result<Self> {
        Ok(Self { console: Console::open(false)?, request: Some(request) })
    }
}

impl Listener for Once {
    fn source(&self) -> Option<BorrowedFd<'_>> {
        self.console.source()
    }

    fn receive(&mut self) {
        self.console.receive();
    }

    fn takes_back(&mut self) -> bool {
        self.console.has_hung_up
    }

    fn has_begun(&mut self) {
        self.console.hand_keys_to_command();
    }
}

impl Client for Once {
    fn has_order(&mut self) -> bool {
        true
    }

    fn take_order(&mut self) -> Option<Order> {
        let request = self.request.take()?;
        self.console.prepare_for_command();
        Some(Order::Run(request, None))
    }

    fn answer(&mut self, call: Option<&Call>, outcome: Result<Outcome>) -> Result<()> {
        self.console.take_keys_back();
        let outcome = outcome?;
        call.into_iter().zip([outcome]).for_each(|(call, outcome)| explain(call, outcome));
        Ok(())
    }

    fn approver<'a>(&self, _: &Call<'a>) -> Result<Option<Box<dyn Approver + 'a>>> {
        Ok(None)
    }

    fn seat(&self) -> Option<Seat> {
        Some(self.console.seat())
    }
}
