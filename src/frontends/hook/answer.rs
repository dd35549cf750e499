//! One event in, one reply out.

use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use super::agent::{Agent, Event, Permission, Reply};
use super::{Choices, EXIT_BLOCKING, hooked, rewrite, ticket};
use crate::error::{Doing, Error, Result};
use crate::frontends::lines::MAX_LINE_BYTES;
use crate::frontends::refusal::printable;
use crate::frontends::{print_json, report};
use crate::pipeline::Ward;
use crate::policy::{Decision, Verdict};
use crate::request::Request;

/// A host runs the command when a hook times out. Copilot is the quickest to, after 30 seconds.
const DEADLINE: Duration = Duration::from_secs(25);

pub(super) fn main(agent: Agent, choices: &Choices) -> Result<u8> {
    let refuse_when_late = move || {
        std::thread::sleep(DEADLINE);
        let error = Error::new(format!("there was no verdict within {DEADLINE:?}"));
        std::process::exit(send(agent, Reply::failed(&error)).into())
    };
    std::thread::Builder::new().spawn(refuse_when_late).doing("start a timer")?;
    let mut text = Vec::new();
    std::io::stdin().take(MAX_LINE_BYTES as u64).read_to_end(&mut text).doing("read the event")?;
    let reply = match agent.event(&text)? {
        Some(event) => decide(agent, choices, event)?,
        None => Reply::of(Permission::Unchanged),
    };
    Ok(send(agent, reply))
}

/// Only the first reply is sent. Returns the exit code.
pub(super) fn send(agent: Agent, reply: Reply) -> u8 {
    static EXIT_CODE: OnceLock<u8> = OnceLock::new();
    *EXIT_CODE.get_or_init(|| {
        let sent = print_json(&agent.reply(reply)).doing("answer the hook");
        sent.inspect_err(report).map_or(EXIT_BLOCKING, |()| 0)
    })
}

fn decide(agent: Agent, choices: &Choices, mut event: Event) -> Result<Reply> {
    let mut ward = ward(agent, choices)?;
    // Refusing a directory that was deleted would refuse the `cd` that leaves it, too.
    if let Some(directory) = event.directory.as_ref().and_then(|directory| directory.canonicalize().ok()) {
        ward.site.directory = directory;
    }
    let (request, screen) = (Request::new(event.command.as_str()), ward.screen()?);
    let call = ward.call(&request, &screen);
    let verdict = if choices.check_only { ward.check_call(&call)? } else { ward.foresee(&call)? };
    let is_approvable = verdict.decision == Decision::Review && verdict.is_approvable();
    let run_will_ask = !choices.check_only && ward.profile.settings.approval.program.is_some();
    let permission = if verdict.decision == Decision::Allow || is_approvable && run_will_ask {
        if choices.skip_prompts { Permission::Allow } else { Permission::Unchanged }
    } else if is_approvable && event.can_ask {
        Permission::Ask(reasons(&verdict))
    } else {
        let advice = if is_approvable { "\nIf it is meant, ask the user to run it." } else { "" };
        return Ok(Reply::of(Permission::Deny(reasons(&verdict) + advice)));
    };
    if choices.check_only {
        return Ok(Reply::of(permission));
    }
    let is_asked = matches!(permission, Permission::Ask(_));
    let ticket = is_asked.then(|| ticket::issue(&call, &verdict.findings)).transpose()?;
    let confined = rewrite::confined(agent, &event.command, &choices.options, &ward.site.workspace, ticket)?;
    event.input.insert("command".into(), confined.into());
    Ok(Reply { permission, input: Some(event.input) })
}

fn ward(agent: Agent, choices: &Choices) -> Result<Ward> {
    let options = &choices.options;
    if let Some(path) = options.relative_path() {
        return Err(Error::new(format!(
            "{path:?} must be absolute, since a hook may start in any directory"
        )));
    }
    if let Some(variable) = agent.project_variable().filter(|_| !options.names_workspace()) {
        let project = std::env::var_os(variable).ok_or_else(|| {
            Error::new(format!("{variable} is not set; name the project with --workspace DIR"))
        })?;
        // As the current directory, it is refused if it holds the whole home directory.
        std::env::set_current_dir(&project).doing(format_args!("use {project:?} as the workspace"))?;
    }
    let mut profile = hooked::profile(options)?;
    if !choices.check_only {
        // `run` will put the call to the model, and once is enough.
        profile.settings.judge = None;
    }
    Ward::at(profile, options.workspace())
}

fn reasons(verdict: &Verdict) -> String {
    let refusals = verdict.findings.iter().filter(|finding| finding.decision != Decision::Allow);
    let lines = refusals.map(|finding| {
        let (message, hint) = (printable(&finding.message), printable(&finding.hint));
        format!("wardsh: {} [{}]: {message}\n  hint: {hint}", finding.decision, finding.rule)
    });
    lines.collect::<Vec<_>>().join("\n")
}
