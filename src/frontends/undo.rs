//! `wardsh undo`.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::options::Options;
use super::refusal::printable;
use super::{print_json, report};
use crate::error::{Doing, Error, Result};
use crate::output::Redactor;
use crate::profile::{PROXY_ADDRESS, Site};
use crate::sandbox::records_directory;
use crate::undo::{self, History, Record};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Which record [default: the newest]
    id: Option<u64>,
    /// List the records, newest first
    #[arg(long, conflicts_with_all = ["id", "diff", "force"])]
    list: bool,
    /// Show what would be taken back, and change nothing
    #[arg(long, conflicts_with = "force")]
    diff: bool,
    /// Also overwrite what was edited since
    #[arg(long)]
    force: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    check_is_outside("undo")?;
    let ward = arguments.options.ward()?;
    let history = History::new(&ward.site.workspace, &records_directory(&ward.site)?);
    if history.ids().is_empty() {
        match nothing_recorded(&ward.site) {
            why if arguments.list => report(&why),
            why => return Err(why),
        }
    }
    let (object, text) = if arguments.list {
        list(&history)
    } else if arguments.diff {
        let id = arguments
            .id
            .or(history.ids().first().copied())
            .ok_or_else(|| Error::new("no command has changed this workspace"))?;
        let redactor = Redactor::new(&ward.profile, &ward.site)?;
        let diff = history
            .read(id)
            .and_then(|record| undo::diff(&history, &record, &redactor))
            .doing(format_args!("read record {id}"))?;
        (json!({"id": id.to_string(), "diff": diff}), diff)
    } else {
        restore(&history, &arguments)?
    };
    if arguments.json { print_json(&object) } else { crate::stdio::stdout().write_all(text.as_bytes()) }
        .map(|()| 0)
        .doing("print the result")
}

/// A command sees none of wardsh's records, so whatever we then said of them would be untrue.
pub(super) fn check_is_outside(subcommand: &str) -> Result<()> {
    let is_inside = std::env::var("http_proxy").is_ok_and(|proxy| proxy == format!("http://{PROXY_ADDRESS}"))
        && nix::sys::prctl::get_no_new_privs() == Ok(true)
        && std::fs::read_dir("/").is_err();
    match is_inside {
        true => Err(Error::new(format!(
            "this runs inside wardsh's sandbox, where its records are out of reach; run `wardsh {subcommand}` outside, as in another terminal"
        ))),
        false => Ok(()),
    }
}

/// Records belong to the workspace that a command ran in, which is often a folder above this one.
fn nothing_recorded(site: &Site) -> Error {
    let has_records = |folder: &&Path| {
        let site = Site { workspace: folder.to_path_buf(), ..site.clone() };
        records_directory(&site).is_ok_and(|records| !History::new(folder, &records).ids().is_empty())
    };
    let mut above = site.workspace.ancestors().skip(1).take_while(|folder| !site.home.starts_with(folder));
    let advice = match above.find(has_records) {
        Some(folder) => {
            format!("`--workspace {}` has records", shell_words::quote(&folder.to_string_lossy()))
        }
        None => "--workspace names another".into(),
    };
    Error::new(format!("no command has changed the workspace {:?}; {advice}", site.workspace))
}

fn list(history: &History) -> (Value, String) {
    let records: Vec<Record> = history.ids().into_iter().filter_map(|id| history.read(id).ok()).collect();
    let object = |record: &Record| {
        let changes: Vec<_> = record.changes().collect();
        json!({"id": record.id.to_string(), "time": record.time, "command": record.command, "complete": record.is_complete, "changes": changes})
    };
    let line = |record: &Record| {
        let gap = if record.is_complete { "" } else { ", not fully recorded" };
        format!(
            "{:>4}  {}  {} ({} changed{gap})\n",
            record.id,
            record.time,
            shown_command(record),
            record.changes().count()
        )
    };
    (json!({"records": records.iter().map(object).collect::<Vec<_>>()}), records.iter().map(line).collect())
}

fn shown_command(record: &Record) -> String {
    printable(&record.command.as_deref().unwrap_or("(cut short)").chars().take(80).collect::<String>())
}

fn restore(history: &History, arguments: &Arguments) -> Result<(Value, String)> {
    let undone = undo::undo(history, arguments.id, arguments.force)?;
    let changes: Vec<_> = undone.redo.iter().flat_map(Record::changes).collect();
    let restored: Vec<&String> = changes.iter().map(|change| &change.path).collect();
    let verb = |kind| if kind == "deleted" { "removed" } else { "restored" };
    let (id, redo) = (undone.record.id.to_string(), undone.redo.map(|redo| redo.id.to_string()));
    let mut text: String =
        changes.iter().map(|change| format!("{} {}\n", verb(change.kind), printable(&change.path))).collect();
    // The newest record is an older command's if the last one changed nothing that is kept.
    text += &format!("Record {id} was: {}\n", shown_command(&undone.record));
    text += &match &redo {
        Some(redo) => format!("Undid {id}. `wardsh undo {redo}` takes this back.\n"),
        None => format!("Nothing that {id} recorded needs putting back.\n"),
    };
    if !undone.record.is_complete {
        text += "That command was not fully recorded, so some of its changes may remain.\n";
    }
    Ok((
        json!({"id": id, "restored": restored, "undo_id": redo, "complete": undone.record.is_complete}),
        text,
    ))
}
