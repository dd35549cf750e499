//! Runs one command for `wardsh run` and its kin, and reports the result.

use super::approver_socket::ApproverOption;
use super::options::{Options, Origin};
use super::report;
use crate::admission::approval::Approver;
use crate::call::Call;
use crate::delivery::Delivery;
use crate::error::{Doing, Result};
use crate::session::{Caller, Session};
use crate::supervisor::interrupt;

// The options that `run` shares with the shell forms. A doc comment would become the help text of `run`.
#[derive(clap::Args, Default)]
pub(crate) struct RunOptions {
    #[command(flatten)]
    pub(crate) options: Options,
    #[command(flatten)]
    pub(crate) origin: Origin,
    #[command(flatten)]
    pub(crate) approver: ApproverOption,
    /// Capture the output, and print the result as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl RunOptions {
    /// Runs the call, prints its result, and returns wardsh's exit status.
    pub(crate) fn run(&self, call: &Call, approver: Option<&dyn Approver>) -> Result<u8> {
        let delivery = if self.json { Delivery::Captured } else { Delivery::Streamed };
        let outcome = Session::new(call.config, delivery).run(call, Caller::asking(approver))?;
        if !self.json {
            report::outcome(call, &outcome);
        } else if let (Err(error), None) = (report::json(&outcome), interrupt::received()) {
            return Err(error).doing("print the result");
        }
        Ok(interrupt::status_or(outcome.exit_status()))
    }
}
