//! `wardsh run`.

use std::io::{self, Write};

use super::approver::Channel;
use super::command_input::{CommandInput, check_script};
use super::hook::Hooked;
use super::options::{Options, Origin};
use super::print_json;
use super::refusal::{self, printable};
use crate::delivery::Delivery;
use crate::error::{Doing, Result};
use crate::outcome::Outcome;
use crate::pipeline::Ward;
use crate::policy::calls::Call;
use crate::policy::calls::approval::{self, Approver};
use crate::request::Request;
use crate::state::is_in_reach;
use crate::supervisor::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    how: How,
    #[command(flatten)]
    hooked: Hooked,
    #[command(flatten)]
    input: CommandInput,
}

// What `run` shares with the shell forms. A doc comment would become the help text of `run`.
#[derive(clap::Args, Default)]
pub(super) struct How {
    #[command(flatten)]
    pub(super) options: Options,
    #[command(flatten)]
    pub(super) origin: Origin,
    #[command(flatten)]
    pub(super) channel: Channel,
    /// Capture the output, and print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let request = arguments.input.request()?;
    match arguments.hooked.is_from_hook() {
        true => arguments.hooked.run(request, &arguments.how),
        false => run(request, &arguments.how),
    }
}

pub(super) fn run(request: Request, how: &How) -> Result<u8> {
    let ward = how.options.ward()?;
    check_script(&request, &ward, |path| is_in_reach(path, &ward.site))?;
    let (request, screen) = (how.origin.of(request), ward.screen()?);
    let call = ward.call(&request, &screen);
    let approver = match how.channel.open()? {
        None => approval::configured(&call, !how.json && crate::stdio::stderr().is_terminal())?,
        caller => caller,
    };
    execute(&ward, &call, approver.as_deref(), how)
}

pub(super) fn execute(ward: &Ward, call: &Call, approver: Option<&dyn Approver>, how: &How) -> Result<u8> {
    let delivery = if how.json { Delivery::Captured } else { Delivery::Streamed };
    let outcome = ward.execute(call, delivery, approver)?;
    if how.json {
        let printed = print_json(&outcome);
        if interrupt::received().is_none() {
            printed.doing("print the result")?;
        }
    } else {
        // The exit status matters more than a note that nobody reads.
        let _ = explain(call, &outcome);
    }
    Ok(exit_status(&outcome))
}

pub(super) fn explain(call: &Call, outcome: &Outcome) -> io::Result<()> {
    let mut stderr = crate::stdio::stderr();
    if outcome.tier.is_none() {
        refusal::print(&mut stderr, call, &outcome.verdict)?;
    }
    if let Some(approval) = outcome.approval.as_ref().filter(|approval| !approval.is_granted()) {
        writeln!(stderr, "wardsh: not run: {}", printable(&approval.message))?;
    }
    if let Some(error) = &outcome.audit_error {
        writeln!(stderr, "wardsh: {}", printable(error))?;
    }
    for denial in &outcome.denials {
        let certainty = if denial.certain { "denied" } else { "likely denied" };
        writeln!(
            stderr,
            "wardsh: {certainty} [{}]: {}\n  hint: {}",
            denial.kind,
            printable(&denial.target),
            printable(&denial.hint)
        )?;
    }
    for (message, hint) in asides(call, outcome) {
        writeln!(stderr, "wardsh: {message}\n  hint: {hint}")?;
    }
    Ok(())
}

/// What else there is to say about a command that ran, each with its hint.
pub(super) fn asides(call: &Call, outcome: &Outcome) -> Vec<(String, &'static str)> {
    let mut asides = Vec::new();
    if outcome.undo_id.is_some() && !outcome.fully_recorded {
        let hint = "It keeps no nested `.git`, and no more than `max_size` under `[undo]`.";
        asides.push(("not every change was kept for undo".into(), hint));
    }
    if outcome.ended_background_jobs {
        let hint = "Start a server and use it in the same command, or end with `wait`.";
        asides.push(("background jobs were ended with the command".into(), hint));
    }
    if outcome.timed_out {
        let hint = "Do less in one command, or raise --timeout.";
        asides.push((format!("timed out after {}", call.profile.settings.timeout), hint));
    }
    asides
}

/// The signal counts even if the command caught it and exited with 0.
pub(super) fn exit_status(outcome: &Outcome) -> u8 {
    interrupt::status_or(outcome.exit_status())
}
