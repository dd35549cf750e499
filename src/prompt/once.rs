//! Runs one command on a pty, as for `ssh -t host less file`.

use super::console::{Console, JobControl, report};
use crate::call::Call;
use crate::config::Config;
use crate::error::Result;
use crate::request::Request;
use crate::session::Caller;

/// Runs the command, and returns wardsh's exit status. Nobody is asked, so one that needs review is refused.
pub(crate) fn once(config: &Config, request: Request) -> Result<u8> {
    // Nobody could continue a stopped job.
    let mut console = Console::open(JobControl::Off)?;
    let mut session = super::start(config, &console)?;
    let request = Request { timeout: Some(config.profile.settings.prompt.command_timeout), ..request };
    let call = Call::new(config, &request)?;
    console.prepare_for_command();
    let outcome = session.run(&call, Caller { approver: None, input: Some(&mut console) });
    console.take_keys_back();
    report(&call, outcome?);
    super::close(config, session)
}
