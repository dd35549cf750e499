//! Undoes records: all of what was asked, or nothing.

use std::io;
use std::path::Path;

use super::apply::Applier;
use super::check::{Edits, entries_to_undo};
use super::fingerprint::Aliases;
use super::history::{History, MAX_RECORDS};
use super::record::Record;
use super::recorder::{Purpose, Recorder};
use super::{Extent, Undo, Undone};
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::store::Lock;

/// `outer_git_directory` is that of a linked worktree or submodule.
pub(crate) fn undo(history: &History, outer_git_directory: Option<&Path>, which: &Undo) -> Result<Undone> {
    let undone = Lock::wait_for(&history.store).doing("lock the records").and_then(|_lock| {
        let edits = if which.is_forced { Edits::Overwrite } else { Edits::Refuse };
        let records = chosen_records(history, &which.extent, edits)?;
        let is_skipped = |open: &u64| records.last().is_some_and(|oldest| *open > oldest.id);
        let skips_open_record =
            matches!(which.extent, Extent::BackTo(_)) && history.still_open().iter().any(is_skipped);
        let undone = undo_records(history, outer_git_directory, records, edits)?;
        Ok(Undone { complete: undone.complete && !skips_open_record, ..undone })
    });
    undone.map_err(|error| error.of_kind(ErrorKind::Undo))
}

/// The records to undo, newest first.
fn chosen_records(history: &History, extent: &Extent, edits: Edits) -> Result<Vec<Record>> {
    let number =
        |id: &str| id.parse::<u64>().map_err(|_| Error::new(format!("{id:?} is not the id of a record")));
    let read = |id: u64| {
        history
            .read(id)
            .doing(format_args!("read record {id} (`wardsh undo --list` shows those that are kept)"))
    };
    // A running command has no record yet.
    let is_kept = |id: &u64| {
        !history
            .summary(*id)
            .is_err_and(|error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::WouldBlock))
    };
    let mut newest = history.ids().into_iter().find(is_kept);
    let named = match extent {
        Extent::Last => None,
        Extent::One(id) | Extent::BackTo(id) => Some(number(id)?),
    };
    let passed_over =
        named.or(newest).filter(|_| !matches!(extent, Extent::One(_)) && edits == Edits::Refuse);
    let is_in_the_way = |id: &u64| passed_over.is_some_and(|oldest| *id > oldest) && history.was_evicted(*id);
    // Only a job's record is kept that far back, and those after it are gone.
    let beyond_count = history
        .ids()
        .get(MAX_RECORDS)
        .copied()
        .filter(|id| passed_over.is_some_and(|it| it <= *id) && !is_kept(&(id + 1)));
    if let Some(id) = history.ids().into_iter().find(is_in_the_way).or(beyond_count.map(|id| id + 1)) {
        return Err(Error::new(format!(
            "record {id} was removed to free room, so its changes cannot be taken back. `wardsh undo ID` takes back \
             one other record, and --force skips this one. Nothing was changed"
        )));
    }
    // An undo that was killed, and is now asked for again, is taken back and then done from the start. Any other
    // stays an ordinary record, since it may hold the only copy of what it restored.
    let is_repeated = |id: &u64| {
        let undoes = history.summary(*id).ok().filter(|it| it.command.is_none()).and_then(|it| it.undoes);
        undoes.filter(is_kept).is_some_and(|undoes| match extent {
            Extent::Last => newest == Some(*id),
            Extent::One(_) => named == Some(undoes),
            Extent::BackTo(_) => named <= Some(undoes),
        })
    };
    for id in Vec::from_iter(history.ids().into_iter().filter(is_repeated)) {
        let killed = read(id)?;
        take_back(history, &killed).doing("take back an undo that was killed")?;
        if newest == Some(id) {
            newest = history.ids().into_iter().find(is_kept);
            if matches!(extent, Extent::Last) && newest != killed.summary.undoes {
                return Err(Error::new(
                    "an undo that was killed has been taken back; give its ID or --to again",
                ));
            }
        }
    }
    match extent {
        Extent::Last => {
            let none = || {
                Error::new(format!(
                    "no command has changed the workspace {:?}; --workspace names another",
                    history.workspace
                ))
            };
            Ok(vec![read(newest.ok_or_else(none)?)?])
        }
        Extent::One(id) => Ok(vec![read(number(id)?)?]),
        Extent::BackTo(id) => {
            let oldest = number(id)?;
            history
                .ids()
                .into_iter()
                .filter(|id| *id > oldest && is_kept(id))
                .chain([oldest])
                .map(read)
                .collect()
        }
    }
}

fn undo_records(
    history: &History,
    outer_git_directory: Option<&Path>,
    mut records: Vec<Record>,
    edits: Edits,
) -> Result<Undone> {
    let oldest = records.last().map_or(0, |record| record.id);
    let mut recorder = Recorder::new(history.clone(), outer_git_directory, Purpose::Undo(oldest));
    let applied = records.iter().try_for_each(|record| {
        let mut apply = || {
            let entries =
                entries_to_undo(record, &history.workspace, &Aliases::read(&history.directory), edits)?;
            let is_ours = |path: &Path| {
                path.is_relative() || outer_git_directory.is_some_and(|it| path.starts_with(it))
            };
            if !entries.iter().all(|entry| is_ours(&entry.path)) {
                return Err(io::Error::other(
                    "it changed a git directory that is no longer this workspace's",
                ));
            }
            if !entries.is_empty() && !recorder.open_storage() {
                return Err(io::Error::other(
                    "the records cannot be written, so this could not be taken back; is the disk full?",
                ));
            }
            let mut applier = Applier::new(&history.workspace, Some(&mut recorder), edits);
            applier.apply(record, &entries).map(|()| Aliases::add(&history.directory, &applier.aliases))
        };
        apply().doing(format_args!("undo {}", record.id))
    });
    let redo =
        recorder.finish(|| format!("wardsh undo {}{oldest}", if records.len() > 1 { "--to " } else { "" }));
    if let Err(error) = applied {
        let taken_back = redo.as_ref().map_or(Ok(()), |redo| take_back(history, redo));
        return Err(error.map_message(|why| match taken_back {
            Ok(()) => format!("{why}. Nothing was changed"),
            Err(failure) => format!(
                "{why}. Taking its first steps back failed too: {failure}. `wardsh undo` tries that again"
            ),
        }));
    }
    let changes: Vec<_> = redo.iter().flat_map(Record::changes).collect();
    Ok(Undone {
        id: oldest.to_string(),
        restored: changes.iter().map(|change| change.path.clone()).collect(),
        undo_id: redo.filter(|redo| redo.id != 0).map(|redo| redo.id.to_string()),
        complete: records.iter().all(|record| record.summary.is_complete),
        not_kept: records.iter().flat_map(Record::not_kept).take(super::MAX_LISTED).collect(),
        changes,
        command: records.pop().and_then(|record| record.summary.command),
    })
}

/// Takes back an undo that failed or was killed, and leaves no record of either.
fn take_back(history: &History, unfinished: &Record) -> io::Result<()> {
    // Format 1 does not say how far such an undo got, so its paths may be in any state.
    let is_format_1 = unfinished.summary.entries == 0;
    let edits = if is_format_1 { Edits::Overwrite } else { Edits::Skip };
    let entries = entries_to_undo(unfinished, &history.workspace, &Aliases::read(&history.directory), edits)?;
    Applier::new(&history.workspace, None, edits).apply(unfinished, &entries)?;
    history.remove(unfinished.id);
    Ok(())
}
