//! `wardsh undo`.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::config::Config;
use crate::error::{Doing, Error, Result};
use crate::frontend::options::Options;
use crate::frontend::report;
use crate::printable::printable;
use crate::profile::{PROXY_ADDRESS, Workspace};
use crate::sandbox::records_directory;
use crate::session::Session;
use crate::undo::{self, FileChangeKind, History, Undo};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Which record [default: the newest]
    id: Option<u64>,
    /// Take back this record and all later ones
    #[arg(long, value_name = "ID", conflicts_with_all = ["id", "list", "diff"])]
    to: Option<u64>,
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
    let (object, mut text) = if arguments.list {
        list(&history, arguments.json)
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
        restore(&config, &arguments)?
    };
    for id in history.still_open().into_iter().filter(|_| !arguments.diff) {
        text += &format!(
            "Record {id} is still open, since its command or background job is running. `wardsh session` lists jobs. \
             Once it has ended, `wardsh undo {id}` takes it back.\n"
        );
    }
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

/// Records belong to the workspace that a command ran in, which is often a directory above this one.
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

/// Only the JSON has each record's changes, for which all of it must be read.
fn list(history: &History, is_json: bool) -> (Value, String) {
    let (mut objects, mut text) = (Vec::new(), String::new());
    for (id, summary) in history.ids().into_iter().filter_map(|id| Some((id, history.summary(id).ok()?))) {
        let gap = if summary.is_complete { "" } else { ", not fully recorded" };
        text += &format!(
            "{id:>4}  {}  {} ({} changed{gap})\n",
            summary.time,
            shown_command(summary.command.as_deref()),
            summary.changes
        );
        if let Some(Ok(record)) = is_json.then(|| history.read(id)) {
            objects.push(json!({
                "id": id.to_string(), "time": summary.time, "command": summary.command, "complete": summary.is_complete,
                "changes": Vec::from_iter(record.changes()), "not_kept": Vec::from_iter(record.not_kept()),
            }));
        }
    }
    (json!({"records": objects}), text)
}

fn shown_command(command: Option<&str>) -> String {
    printable(&command.unwrap_or("(cut short)").chars().take(80).collect::<String>())
}

fn restore(config: &Config, arguments: &Arguments) -> Result<(Value, String)> {
    let which = match (arguments.to, arguments.id) {
        (Some(oldest), _) => Undo::back_to(oldest.to_string()),
        (_, Some(id)) => Undo::of(id.to_string()),
        _ => Undo::last(),
    };
    let undone = Session::undo(config, &if arguments.force { which.force() } else { which })?;
    let (id, mut text) = (&undone.id, String::new());
    for change in &undone.changes {
        let verb = if change.kind() == FileChangeKind::Deleted { "removed" } else { "restored" };
        text += &format!("{verb} {}\n", printable(&change.path));
    }
    // The newest record is an older command's if the last one changed nothing that is kept.
    text += &format!("Record {id} was: {}\n", shown_command(undone.command.as_deref()));
    text += &match &undone.undo_id {
        Some(redo) if arguments.to.is_some() => {
            format!("Undid {id} and all later records. `wardsh undo {redo}` takes this back.\n")
        }
        Some(redo) => format!("Undid {id}. `wardsh undo {redo}` takes this back.\n"),
        None => format!("Nothing that {id} recorded needs putting back.\n"),
    };
    for lost in &undone.not_kept {
        text += &format!("not kept: {} ({})\n", printable(&lost.path), lost.reason);
    }
    if !undone.complete && undone.not_kept.is_empty() {
        text += "That command was not fully recorded, so some of its changes may remain.\n";
    }
    Ok((json!(undone), text))
}
