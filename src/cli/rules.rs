//! `wardsh rules`: the catalogue, as a profile adjusts it.

use std::fmt::Write as _;
use std::io::Write;

use serde::Serialize;

use crate::config::Config;
use crate::error::{Doing, Error, Result};
use crate::frontend::report;
use crate::policy::call_rules;
use crate::policy::{Decision, catalogue};
use crate::profile::{Profile, nearest};

const MANUAL_HEAD: &str = "# Rules

Each finding names one of these rules. `wardsh rules` lists them under your profile, and
[analysis.md](analysis.md) says how to change a decision or add a rule.
This page is the output of `wardsh rules --markdown`, and its examples are tests.
";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A rule's id or a category's name
    name: Option<String>,
    /// Show the decisions of this built-in profile or TOML file
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// Print the rules as JSON
    #[arg(long)]
    json: bool,
    /// Print the rules as a manual page
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    id: &'a str,
    category: &'a str,
    decision: Decision,
    summary: &'a str,
    hint: &'a str,
    refuses: Vec<&'a str>,
    allows: Vec<&'a str>,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let profile = arguments.profile.as_deref().map_or_else(Profile::for_user, Profile::load)?;
    // Listing the rules needs no project, so it also works in the home directory.
    let config = Config::new(crate::profile::Setup::new(profile, Some(".".as_ref()))?)?;
    let mut entries = entries(&config);
    if let Some(name) = &arguments.name {
        let near = nearest(name, entries.iter().flat_map(|entry| [entry.id, entry.category]));
        let advice =
            near.map_or("`wardsh rules` lists them".into(), |near| format!("did you mean `{near}`?"));
        entries.retain(|entry| entry.id == name || entry.category == name);
        if entries.is_empty() {
            return Err(Error::new(format!("there is no rule or category {name:?}; {advice}")));
        }
    }
    let mut stdout = crate::stdio::stdout();
    let printed = match &entries[..] {
        _ if arguments.json => report::json(&entries),
        _ if arguments.markdown => stdout.write_all(manual(&entries).as_bytes()),
        [entry] => {
            write!(stdout, "{} ({}): {}\n{}", entry.id, entry.category, entry.decision, details(entry))
        }
        _ => entries.iter().try_for_each(|entry| {
            writeln!(
                stdout,
                "{:<26} {:<14} {:<6} {}",
                entry.id,
                entry.category,
                entry.decision.to_string(),
                entry.summary
            )
        }),
    };
    match printed {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(0),
        printed => printed.map(|()| 0).doing("print the rules"),
    }
}

fn entries(config: &Config) -> Vec<Entry<'_>> {
    let built_in = catalogue::rules().map(|rule| Entry {
        id: rule.id,
        category: rule.category,
        decision: config.rules().decision(rule),
        summary: rule.summary,
        hint: rule.hint,
        refuses: rule.refuses.to_vec(),
        allows: rule.allows.to_vec(),
    });
    let custom = config.rules().custom_rules().map(|(rule, decision)| Entry {
        id: &rule.id,
        category: "custom",
        decision,
        summary: &rule.message,
        hint: &rule.hint,
        refuses: rule.refuses.iter().map(String::as_str).collect(),
        allows: rule.allows.iter().map(String::as_str).collect(),
    });
    let on_calls = call_rules::rules(&config.profile.settings).map(|rule| Entry {
        id: rule.id,
        category: call_rules::CATEGORY,
        decision: rule.decision,
        summary: rule.summary,
        hint: rule.hint,
        refuses: Vec::new(),
        allows: Vec::new(),
    });
    built_in.chain(custom).chain(on_calls).collect()
}

fn details(entry: &Entry) -> String {
    let mut text = format!("\n{}\n\nHint: {}\n", entry.summary, entry.hint);
    let labelled = [("refused", &entry.refuses), ("allowed", &entry.allows)];
    let examples =
        labelled.iter().flat_map(|(label, commands)| commands.iter().map(move |command| (label, command)));
    for (index, (label, command)) in examples.enumerate() {
        let lines = command.replace('\0', "<NUL>").replace('\n', "\n             ");
        let shown = if lines.trim().is_empty() { "<blank>" } else { &lines };
        _ = writeln!(text, "{}    {label}  {shown}", if index == 0 { "\n" } else { "" });
    }
    text
}

fn manual(entries: &[Entry]) -> String {
    let mut page = MANUAL_HEAD.to_owned();
    for category in entries.chunk_by(|one, other| one.category == other.category) {
        _ = writeln!(page, "\n## {}", category[0].category);
        for entry in category {
            _ = write!(page, "\n### `{}`: {}\n{}", entry.id, entry.decision, details(entry));
        }
    }
    page
}
