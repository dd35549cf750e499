//! A grant that the agent proposes: `wardsh profile allow-host`, `allow-read` or `allow-write`.
//!
//! It cannot work in the sandbox, so the agent's user is asked, and it then runs outside. What runs is built
//! anew from the checked grant, and holds none of the model's text.

use std::path::Path;

use clap::{Parser, Subcommand};

use super::agent::{Agent, Event, Permission, Reply};
use super::rewrite;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::frontend::options::usage_error;
use crate::grant::{Checked, GrantCommand};
use crate::profile::{Profile, SHELL_SYNTAX};

#[derive(Parser)]
#[command(name = "wardsh profile", no_binary_name = true)]
struct Proposal {
    #[command(subcommand)]
    grant: GrantCommand,
}

/// Answers a command that proposes a grant. `None` for any other command.
pub(super) fn reply(agent: Agent, event: &Event, config: &Config) -> Result<Option<Reply>> {
    // Agents add this redirection by habit.
    let text = event.command.trim().trim_end_matches(" 2>&1");
    let (words, own) = (shell_words::split(text).unwrap_or_default(), rewrite::program()?);
    let [program, profile, subcommand, ..] = &words[..] else { return Ok(None) };
    let is_ours = program == "wardsh" || *program == own;
    if !is_ours || profile != "profile" || !GrantCommand::has_subcommand(subcommand) {
        return Ok(None);
    }
    let deny = |reason: String| Ok(Some(Reply::of(Permission::Deny(format!("wardsh: {reason}")))));
    if text.contains(SHELL_SYNTAX) {
        return deny("propose a grant as a command by itself, with no variable, pipe or redirection".into());
    }
    let grant = match check(&words[2..], config) {
        Ok(grant) => grant,
        Err(error) => return deny(error.to_string()),
    };
    let (description, words) = (grant.description(), grant.words());
    if !agent.can_ask(event) {
        let line = rewrite::line(&words);
        return deny(format!(
            "only the user can grant this, and cannot be asked from here. Ask them to run it in a terminal of \
             their own:\n  wardsh {line}\n{description}"
        ));
    }
    let mut input = event.input.clone();
    input.insert("command".into(), rewrite::line(&[vec![own], words].concat()).into());
    let question = format!("wardsh: the agent asks to widen its sandbox, from now on. {description}");
    Ok(Some(Reply { permission: Permission::Ask(question), input: Some(input) }))
}

/// Checks the grant for the hook's own profile and workspace, and refuses one for any other.
fn check(words: &[String], config: &Config) -> Result<Checked> {
    if !config.profile.asks_for_grants() {
        return Err(Error::new("the profile does not let an agent propose grants"));
    }
    let command = Proposal::try_parse_from(words).map_err(|usage| usage_error(&usage))?.grant;
    let (target, workspace) = (command.target(), &config.workspace);
    let is_own_profile = |name: &Path| {
        Profile::load(&name.to_string_lossy()).is_ok_and(|named| named.option() == config.profile.option())
    };
    if !target.profile.as_deref().is_none_or(is_own_profile)
        || target.workspace.as_ref().is_some_and(|named| *named != workspace.root)
    {
        return Err(Error::new("leave out --profile and --workspace: a proposal is for those in use"));
    }
    let grant = command.check_in(&config.profile, workspace)?;
    // A background job could swap such a path for a link while the user reads the question.
    if let Some(path) = grant.paths().find(|path| crate::paths::is_within_any(path, &workspace.writable)) {
        return Err(Error::new(format!("{path:?} is already inside a granted directory")));
    }
    Ok(grant)
}
