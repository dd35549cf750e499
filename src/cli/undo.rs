//! `wardsh undo`.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::frontend::options::Options;
use crate::frontend::report;
use crate::printable::printable;
use crate::profile::{PROXY_ADDRESS, Workspace};
use crate::sandbox::records_directory;
use crate::undo::{self, FileChangeKind, History, Record, Undo};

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
    let config = arguments.options.config()?;
    let history = History::new(&config.workspace.root, &records_directory(&config.workspace)?);
    if history.ids().is_empty() {
        match nothing_recorded(&config.workspace) {
            why if arguments.list => report::error(&why),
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
        let redactor = config.output_redactor()?;
        let diff = history
            .read(id)
            .and_then(|record| undo::diff(&history, &record, &redactor))
            .doing(format_args!("read record {id}"))?;
        (json!({"id": id.to_string(), "diff": diff}), diff)
    } else {
        restore(&history, &arguments)?
    };
    if arguments.json { report::json(&object) } else { crate::stdio::stdout().write_all(text.as_bytes()) }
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
fn nothing_recorded(workspace: &Workspace) -> Error {
    let has_records = |folder: &&Path| {
        let workspace = Workspace { root: folder.to_path_buf(), ..workspace.clone() };
        records_directory(&workspace).is_ok_and(|records| !History::new(folder, &records).ids().is_empty())
    };
    let mut above =
        workspace.root.ancestors().skip(1).take_while(|folder| !workspace.home.starts_with(folder));
    let advice = match above.find(has_records) {
        Some(folder) => {
            format!("`--workspace {}` has records", shell_words::quote(&folder.to_string_lossy()))
        }
        None => "--workspace names another".into(),
    };
    Error::new(format!("no command has changed the workspace {:?}; {advice}", workspace.root))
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
            shown_command(record.command.as_deref()),
            record.changes().count()
        )
    };
    (json!({"records": records.iter().map(object).collect::<Vec<_>>()}), records.iter().map(line).collect())
}

fn shown_command(command: Option<&str>) -> String {
    printable(&command.unwrap_or("(cut short)").chars().take(80).collect::<String>())
}

fn restore(history: &History, arguments: &Arguments) -> Result<(Value, String)> {
    let which = arguments.id.map_or_else(Undo::last, |id| Undo::of(id.to_string()));
    let undone = undo::undo(history, &if arguments.force { which.force() } else { which })?;
    let (id, mut text) = (&undone.id, String::new());
    for change in &undone.changes {
        let verb = if change.kind() == FileChangeKind::Deleted { "removed" } else { "restored" };
        text += &format!("{verb} {}\n", printable(&change.path));
    }
    // The newest record is an older command's if the last one changed nothing that is kept.
    text += &format!("Record {id} was: {}\n", shown_command(undone.command.as_deref()));
    text += &match &undone.undo_id {
        Some(redo) => format!("Undid {id}. `wardsh undo {redo}` takes this back.\n"),
        None => format!("Nothing that {id} recorded needs putting back.\n"),
    };
    if !undone.complete {
        text += "That command was not fully recorded, so some of its changes may remain.\n";
    }
    Ok((json!(undone), text))
}
