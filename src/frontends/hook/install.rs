//! Puts the hook into an agent's settings, and takes it out again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::agent::Agent;
use super::document::Document;
use super::{Choices, EXIT_BLOCKING, rewrite};
use crate::error::{Doing, Error, Result};

/// Refuses where wardsh cannot: when it was removed, or killed. It also marks an entry as ours.
const LAST_RESORT: &str = "|| { echo 'wardsh gave no verdict, so the command was not run' >&2; exit";

#[derive(clap::Args)]
pub(super) struct Target {
    agent: Agent,
    /// The file to change, such as a project's [default: the user's own settings]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Show the change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn install(target: &Target, choices: &Choices) -> Result<()> {
    let agent = target.agent;
    // A mistake would otherwise show as a refusal of every command.
    choices.options.profile()?;
    if choices.options.names_workspace() {
        choices.options.ward()?;
    }
    let mut words = vec![rewrite::program()?, "hook".into(), agent.name().into()];
    words.extend(choices.check_only.then(|| "--check-only".into()));
    words.extend(choices.skip_prompts.then(|| "--skip-prompts".into()));
    words.extend(choices.options.words()?);
    let entry = agent.settings_entry(&format!("{} {LAST_RESORT} {EXIT_BLOCKING}; }}", rewrite::line(&words)));
    target.edit(|settings| match entries(&settings, agent).contains(&entry) {
        true => Ok(settings),
        false => without_hook(settings, agent)?.push(&["hooks", agent.event_name()], &entry),
    })?;
    if !choices.check_only {
        say("The agent's own allow, ask and deny rules for single commands will see `wardsh run`, and no \
             longer match. Move those that you rely on to [rules] in the profile.")?;
    }
    if agent == Agent::Codex {
        say("Codex skips a new or changed hook until you trust it: start Codex, and open /hooks.")?;
    }
    if agent == Agent::Codex && !choices.check_only {
        say("Codex's own sandbox must let wardsh write its state and cache folders and use sockets: set \
             writable_roots and network_access under [sandbox_workspace_write].")?;
    }
    Ok(())
}

pub(super) fn uninstall(target: &Target) -> Result<()> {
    target.edit(|settings| without_hook(settings, target.agent))
}

impl Target {
    fn edit(&self, change: impl FnOnce(Document) -> Result<Document>) -> Result<()> {
        let path = self.settings.clone().map_or_else(|| self.agent.settings_file(), Ok)?;
        let old = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => String::new(),
            read => read.doing(format_args!("read {path:?}"))?,
        };
        let empty = self.agent.empty_settings();
        let before = if old.trim().is_empty() { empty } else { &old };
        let new = Document::parse(before.into()).and_then(change);
        let new = new.map_err(|error| Error::new(format!("{path:?} is left as it was: {error}")))?.text;
        let name = path.display().to_string();
        if new == before {
            return say(&format!("{name} needs no change."));
        }
        let is_removed = new == empty && !path.is_symlink();
        let diff = similar::TextDiff::from_lines(old.as_str(), if is_removed { "" } else { &new });
        // No context, since the lines around may hold keys.
        say(diff.unified_diff().context_radius(0).header(&name, &name).to_string().trim_end())?;
        if self.dry_run {
            return say("Nothing was written.");
        }
        let written =
            if is_removed { fs::remove_file(&path) } else { crate::paths::replace_file(&path, &new) };
        written.doing(format_args!("write {path:?}"))?;
        say(&format!("{} {name}. Restart the agent.", if is_removed { "Removed" } else { "Wrote" }))
    }
}

fn entries(settings: &Document, agent: Agent) -> &[Value] {
    settings.value["hooks"][agent.event_name()].as_array().map_or(&[], Vec::as_slice)
}

/// Also drops the lists and objects that are left with nothing in them.
fn without_hook(mut settings: Document, agent: Agent) -> Result<Document> {
    while let Some(mut path) = find_hook(&settings, agent) {
        let mut without = settings.remove(&path)?;
        path.pop();
        // A group with no handlers is only a matcher.
        if path.len() == 4 && without.is_hollow(&path) {
            without = settings.remove(&path[..3])?;
            path.truncate(2);
        }
        while !path.is_empty() && without.is_hollow(&path) {
            without = without.remove(&path)?;
            path.pop();
        }
        settings = without;
    }
    Ok(settings)
}

fn find_hook(settings: &Document, agent: Agent) -> Option<Vec<String>> {
    let is_ours = |handler: &Value| {
        let line = handler["command"].as_str().or(handler["bash"].as_str()).unwrap_or_default();
        let words = shell_words::split(line).unwrap_or_default();
        matches!(&words[..], [program, hook, name, ..] if hook == "hook" && name == agent.name()
            && (Path::new(program).ends_with("wardsh") || line.contains(LAST_RESORT)))
    };
    entries(settings, agent).iter().enumerate().find_map(|(index, entry)| {
        let mut path = vec!["hooks".into(), agent.event_name().into(), index.to_string()];
        if !is_ours(entry) {
            let handler = entry["hooks"].as_array()?.iter().position(is_ours)?;
            path.extend(["hooks".into(), handler.to_string()]);
        }
        Some(path)
    })
}

fn say(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{text}").doing("show the change")
}
