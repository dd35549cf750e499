//! `wardsh run`: judges one command, and runs it in the sandbox.

use crate::admission::approval::{self, Attendance};
use crate::call::Call;
use crate::error::Result;
use crate::frontend::command_input::{CommandInput, check_script};
use crate::frontend::single_run::RunOptions;
use crate::hook::Hooked;
use crate::request::Request;
use crate::state::is_in_reach;
use crate::stdio;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    how: RunOptions,
    #[command(flatten)]
    hooked: Hooked,
    #[command(flatten)]
    input: CommandInput,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let request = arguments.input.request()?;
    match arguments.hooked.is_from_hook() {
        true => arguments.hooked.run(request, &arguments.how),
        false => run(request, &arguments.how),
    }
}

pub(super) fn run(request: Request, how: &RunOptions) -> Result<u8> {
    let attendance = if !how.json && stdio::stderr().is_terminal() {
        Attendance::Attended
    } else {
        Attendance::Unattended
    };
    let config = how.options.config_for(attendance)?;
    check_script(&request, &config, |path| is_in_reach(path, &config.workspace))?;
    let request = how.origin.of(request);
    let approver = match how.approver.open()? {
        None => approval::configured(&config, attendance)?,
        caller => caller,
    };
    let reported = how.run(&Call::new(&config, &request)?, approver.as_deref())?;
    drop(approver);
    reported.exit(&config)
}
