//! `wardsh clean`: shows the space that each workspace's records and caches take, and frees it.

use std::io::{self, Write};
use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Serialize;

use crate::error::{Doing, Error, Result};
use crate::frontend::report;
use crate::outcome::EXIT_FAILED;
use crate::printable::printable;
use crate::profile::{Profile, Setup};
use crate::storage::{self, Exclusive, Inventory, Presence, Selection, Stored};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Show what would be freed, and remove nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also free this workspace's caches and temporary files
    #[arg(long)]
    caches: bool,
    /// Also free this workspace's undo records and replaced files
    #[arg(long)]
    undo: bool,
    /// Apply --caches and --undo to every workspace, unknown ones too
    #[arg(long)]
    all: bool,
    /// Also free the recent undo records of deleted workspaces
    #[arg(long)]
    force: bool,
    /// The workspace for --caches and --undo [default: the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The profile that says how long undo records are kept
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    dry_run: bool,
    freed_bytes: u64,
    workspaces: Vec<Row>,
    errors: Vec<String>,
}

/// One workspace. Its sizes are from before the cleaning.
#[derive(Serialize)]
struct Row {
    id: String,
    path: Option<String>,
    state: Presence,
    in_use: bool,
    undo_bytes: u64,
    cache_bytes: u64,
    freed_bytes: u64,
    /// Whether `--force` would free more.
    #[serde(skip)]
    keeps_recent_records: bool,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    super::undo::check_is_outside("clean")?;
    if arguments.all && !arguments.caches && !arguments.undo {
        return Err(Error::new("--all needs --caches, --undo or both, to say what to free"));
    }
    let profile = arguments.profile.as_deref().map_or_else(Profile::for_user, Profile::load)?;
    let needs_workspace = (arguments.caches || arguments.undo) && !arguments.all;
    let Setup { profile, workspace, .. } = match needs_workspace || arguments.workspace.is_some() {
        true => Setup::new(profile, arguments.workspace.as_deref())?,
        false => Setup::without_workspace(profile)?,
    };
    let inventory = crate::state::directory(&workspace)
        .and_then(|state| Inventory::take(&state, &workspace))
        .doing("list the workspaces")?;
    let current = storage::directory_name(&workspace.root);
    if needs_workspace && inventory.workspaces.iter().all(|stored| stored.name != current) {
        let root = &workspace.root;
        report::error(&Error::new(format!("nothing is stored for {root:?}; --workspace names another")));
    }

    let mut summary =
        Summary { dry_run: arguments.dry_run, freed_bytes: 0, workspaces: Vec::new(), errors: Vec::new() };
    summary.free(&inventory.discarded);
    for stored in &inventory.workspaces {
        let is_chosen = arguments.all || stored.name == current;
        summary.clean(
            stored,
            Selection {
                max_age: profile.settings.undo.max_age,
                caches: arguments.caches && is_chosen,
                undo: arguments.undo && is_chosen
                    || arguments.force && stored.presence() == Presence::Deleted,
            },
        );
    }
    summary.workspaces.sort_by_key(|row| std::cmp::Reverse(row.undo_bytes + row.cache_bytes));
    match arguments.json {
        true => report::json(&summary),
        false => crate::stdio::stdout().write_all(summary.text().as_bytes()),
    }
    .doing("print the result")?;
    summary.errors.iter().for_each(|error| report::error(&Error::new(error)));
    Ok(if summary.errors.is_empty() { 0 } else { EXIT_FAILED })
}

impl Summary {
    /// Measures one workspace, frees what is selected, and adds its row.
    fn clean(&mut self, stored: &Stored, selection: Selection) {
        let mut row = Row {
            id: stored.name.clone(),
            path: stored.workspace().map(|path| path.to_string_lossy().into_owned()),
            state: stored.presence(),
            in_use: Exclusive::is_in_use(stored),
            undo_bytes: stored.records.as_deref().map_or(0, storage::size),
            cache_bytes: stored.caches.iter().map(|path| storage::size(path)).sum(),
            freed_bytes: 0,
            keeps_recent_records: false,
        };
        row.keeps_recent_records = row.state == Presence::Deleted
            && !row.in_use
            && (stored.records.as_ref())
                .is_some_and(|records| selection.paths(stored).is_ok_and(|paths| !paths.contains(records)));
        let paths = match (self.dry_run, row.in_use) {
            (false, _) => storage::discard(stored, selection),
            (true, false) => selection.paths(stored),
            (true, true) => selection.expired_replaced(stored),
        };
        let shown = row.shown_path();
        match paths {
            Ok(paths) => row.freed_bytes = self.free(&paths),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self
                .errors
                .push(format!("cannot clean {shown}: it is in use; end its commands and shells first")),
            Err(error) => self.errors.push(format!("cannot clean {shown}: {error}")),
        }
        self.workspaces.push(row);
    }

    /// Removes trees, unless this is a dry run, and returns the bytes freed.
    fn free(&mut self, paths: &[PathBuf]) -> u64 {
        let mut freed = 0;
        for path in paths {
            let mut bytes = storage::size(path);
            if !self.dry_run
                && let Err(error) = storage::remove(path, None)
            {
                self.errors.push(format!("cannot remove {path:?}: {error}"));
                bytes = bytes.saturating_sub(storage::size(path));
            }
            freed += bytes;
        }
        self.freed_bytes += freed;
        freed
    }

    fn text(&self) -> String {
        let line = |[undo, caches, freed]: [String; 3], state: &str, path: &str| {
            format!("{undo:>10}  {caches:>10}  {freed:>10}  {state:<15}  {path}\n")
        };
        let (heading, verb) = if self.dry_run { ("TO FREE", "Would free") } else { ("FREED", "Freed") };
        let mut text = String::new();
        if !self.workspaces.is_empty() {
            text += &line(["UNDO", "CACHES", heading].map(String::from), "STATE", "WORKSPACE");
        }
        for row in &self.workspaces {
            let state = match row.state {
                Presence::Present => "present",
                Presence::Deleted => "deleted",
                Presence::Unknown => "unknown",
            };
            let sizes =
                [row.undo_bytes, row.cache_bytes, row.freed_bytes].map(|bytes| ByteSize(bytes).to_string());
            text += &line(
                sizes,
                &format!("{state}{}", if row.in_use { ", in use" } else { "" }),
                &row.shown_path(),
            );
        }
        text += &format!("{verb} {}.\n", ByteSize(self.freed_bytes));
        if self.workspaces.iter().any(|row| row.keeps_recent_records) {
            text += "Recent records of deleted workspaces are kept, as they may hold the only copy of your work. \
                     --force frees them.\n";
        }
        text
    }
}

impl Row {
    fn shown_path(&self) -> String {
        self.path.as_deref().map_or_else(|| format!("(unknown workspace {})", self.id), printable)
    }
}
