//! Puts the hook into an agent's settings, and takes it out again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::agent::Agent;
use super::document::Document;
use super::machine_wide::{self, Access};
use super::switch::Switch;
use super::{EXIT_BLOCKING, HookOptions, rewrite};
use crate::error::{Doing, Error, Result};

/// Shell code that denies the command if wardsh is missing or killed. It also marks an entry as ours.
const DENY_ON_FAILURE: &str = "|| { echo 'wardsh gave no verdict, so the command was not run' >&2; exit";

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

pub(super) fn install(target: &Target, hook: &HookOptions) -> Result<()> {
    let agent = target.agent;
    // Check the options now. A mistake in them would later make the hook deny every command.
    let profile = hook.options.profile()?;
    if hook.options.names_workspace() {
        hook.options.config()?;
    }
    let mut words = vec![rewrite::program()?, "hook".into(), agent.name().into()];
    words.extend(hook.check_only.then(|| "--check-only".into()));
    words.extend(hook.skip_prompts.then(|| "--skip-prompts".into()));
    words.extend(hook.options.words()?);
    let line = format!("{} {DENY_ON_FAILURE} {EXIT_BLOCKING}; }}", rewrite::line(&words));
    if let Some(file) = target.machine_wide_file()? {
        // With no profile named, each user's own is used.
        let profiles = if words.iter().any(|word| word == "--profile") { &profile.sources[..] } else { &[] };
        check_open_to_all(&file, &words[0], profiles)?;
    }
    let switch = Switch::of(agent).filter(|_| !hook.check_only);
    let mut note = None;
    target.edit(|settings| {
        let settings = with_hook(settings, agent, &line, switch.as_ref())?;
        note = switch.as_ref().map(|switch| switch.note(&settings));
        Ok(settings)
    })?;
    note.as_deref().map_or(Ok(()), print_line)?;
    if !hook.check_only {
        print_line(
            "The agent's own allow, ask and deny rules for single commands will see `wardsh run`, and no \
             longer match. Move those that you rely on to [rules] in the profile.",
        )?;
    }
    if agent == Agent::Codex {
        print_line("Codex skips a new or changed hook until you trust it: start Codex, and open /hooks.")?;
    }
    if agent == Agent::Codex && !hook.check_only {
        print_line(
            "Codex's own sandbox must let wardsh write its state and cache directories and use sockets: set \
             writable_roots and network_access under [sandbox_workspace_write].",
        )?;
    }
    Ok(())
}

pub(super) fn uninstall(target: &Target) -> Result<()> {
    target.edit(|settings| without_hook(settings, target.agent))
}

/// Whether the user's own settings have our hook.
pub(super) fn is_installed(agent: Agent) -> bool {
    let text = agent.settings_file().ok().and_then(|file| fs::read_to_string(file).ok());
    text.and_then(|text| Document::parse(text).ok())
        .is_some_and(|settings| find_hook(&settings, agent).is_some())
}

/// Checks that other users can use a machine-wide settings file, and the files that its hook names.
fn check_open_to_all(settings: &Path, program: &str, profiles: &[PathBuf]) -> Result<()> {
    if let Some(closed) = machine_wide::closed_part(settings, Access::Read) {
        print_line(&format!(
            "Warning: the mode of {closed:?} shuts other users out. An agent that cannot read its settings \
             runs commands UNCONFINED. Open it with `chmod o+rX`."
        ))?;
    }
    let closed = machine_wide::closed_part(Path::new(program), Access::Execute)
        .or_else(|| profiles.iter().find_map(|profile| machine_wide::closed_part(profile, Access::Read)));
    let Some(closed) = closed else { return Ok(()) };
    let problem = format!(
        "the mode of {closed:?} shuts other users out, so all their commands would be refused; put wardsh \
         and its profile where all can read them, such as /usr/local/bin and /etc/wardsh"
    );
    // Elsewhere the file may be one user's after all.
    if settings.starts_with("/etc") {
        Err(Error::new(problem))
    } else {
        print_line(&format!("Warning: {problem}."))
    }
}

impl Target {
    pub(super) fn of_user(agent: Agent) -> Self {
        Self { agent, settings: None, dry_run: false }
    }

    fn machine_wide_file(&self) -> Result<Option<PathBuf>> {
        let named = self.settings.as_ref().map(std::path::absolute).transpose().doing("find the settings")?;
        Ok(named
            .map(|path| crate::paths::normalized(&path))
            .filter(|path| machine_wide::is_machine_wide(path)))
    }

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
            return print_line(&format!("{name} needs no change."));
        }
        let is_removed = new == empty && !path.is_symlink();
        let diff = similar::TextDiff::from_lines(old.as_str(), if is_removed { "" } else { &new });
        // The diff has no context lines, since they may hold API keys.
        print_line(diff.unified_diff().context_radius(0).header(&name, &name).to_string().trim_end())?;
        if self.dry_run {
            return print_line("Nothing was written.");
        }
        let written = match self.machine_wide_file()? {
            _ if is_removed => fs::remove_file(&path),
            Some(_) => std::path::absolute(&path).and_then(|path| machine_wide::write(&path, &new)),
            None => crate::paths::replace_file(&path, &new),
        };
        written.doing(format_args!("write {path:?}"))?;
        print_line(&format!("{} {name}. Restart the agent.", if is_removed { "Removed" } else { "Wrote" }))
    }
}

fn entries(settings: &Document, agent: Agent) -> &[Value] {
    settings.value["hooks"][agent.event_name()].as_array().map_or(&[], Vec::as_slice)
}

/// Replaces any earlier hook of ours, and turns on `switch` unless the user has set it.
fn with_hook(settings: Document, agent: Agent, line: &str, switch: Option<&Switch>) -> Result<Document> {
    let to_set =
        switch.filter(|switch| switch.value(&settings).is_none() || is_ours(switch, &settings, agent));
    let entry = agent.settings_entry(&format!("{line}{}", to_set.map(Switch::marker).unwrap_or_default()));
    if entries(&settings, agent).contains(&entry) && to_set.is_none_or(|switch| switch.is_on(&settings)) {
        return Ok(settings);
    }
    let settings = without_hook(settings, agent)?.push(&["hooks", agent.event_name()], &entry)?;
    match to_set {
        Some(switch) => switch.turn_on(&settings),
        None => Ok(settings),
    }
}

/// Whether `install` turned the switch on, and the user has not changed it since.
fn is_ours(switch: &Switch, settings: &Document, agent: Agent) -> bool {
    let is_marked = |entry: &Value| entry.to_string().contains(&switch.marker());
    switch.is_on(settings) && entries(settings, agent).iter().any(is_marked)
}

/// Removes our hook and our switch, and the lists and objects that this leaves empty.
fn without_hook(mut settings: Document, agent: Agent) -> Result<Document> {
    if let Some(switch) = Switch::of(agent).filter(|switch| is_ours(switch, &settings, agent)) {
        settings = switch.remove(&settings)?;
    }
    while let Some(mut path) = find_hook(&settings, agent) {
        let mut without = settings.remove(&path)?;
        path.pop();
        // If that was the group's last handler, remove the group with its matcher.
        if path.len() == 4 && without.is_empty_at(&path) {
            without = settings.remove(&path[..3])?;
            path.truncate(2);
        }
        settings = without.without_empty(&path)?;
    }
    Ok(settings)
}

fn find_hook(settings: &Document, agent: Agent) -> Option<Vec<String>> {
    let is_ours = |handler: &Value| {
        let line = handler["command"].as_str().or(handler["bash"].as_str()).unwrap_or_default();
        let words = shell_words::split(line).unwrap_or_default();
        matches!(&words[..], [program, hook, name, ..] if hook == "hook" && name == agent.name()
            && (Path::new(program).ends_with("wardsh") || line.contains(DENY_ON_FAILURE)))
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

fn print_line(text: &str) -> Result<()> {
    writeln!(crate::stdio::stdout(), "{text}").doing("show the change")
}
