//! Puts a record's before-images back, and records that as a change of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::history::{History, Record};
use super::state::{Digest, Found, LARGE_FILE_BYTES, State};
use super::{Undo, Undone};
use crate::error::{Doing, Error, ErrorKind, Result};
use crate::paths::{give_to_owner_of, open_exact, reclaim_directory, through};

/// Takes one record back. With no id, that is the newest, or an undo that was killed is finished.
pub(crate) fn undo(history: &History, which: &Undo) -> Result<Undone> {
    let number = |id: &str| id.parse().map_err(|_| Error::new(format!("{id:?} is not the id of a record")));
    let undone =
        which.id.as_deref().map(number).transpose().and_then(|id| undo_record(history, id, which.is_forced));
    undone.map_err(|error| error.of_kind(ErrorKind::Undo))
}

fn undo_record(history: &History, id: Option<u64>, is_forced: bool) -> Result<Undone> {
    let _turn = history.lock_for_undo().doing("wait for another undo")?;
    let newest = history.ids().into_iter().find_map(|id| history.read(id).ok());
    let newest = newest.ok_or_else(|| {
        Error::new(format!(
            "no command has changed the workspace {:?}; --workspace names another",
            history.workspace
        ))
    })?;
    let unfinished =
        newest.undoes.filter(|undone| newest.command.is_none() && id.is_none_or(|id| id == *undone));
    let id = unfinished.or(id).unwrap_or(newest.id);
    let record = history
        .read(id)
        .doing(format_args!("read record {id} (`wardsh undo --list` shows those that are kept)"))?;
    let undo = || {
        // Held to the end, so that the record is not pruned.
        let _held = history.resume(history.read(id)?)?;
        let begun = unfinished.map(|_| newest);
        check(&history.workspace, &record, begun.as_ref(), is_forced)?;
        let mut draft = begun.map_or_else(|| history.begin(Some(id)), |begun| history.resume(begun))?;
        for path in record.before.keys() {
            draft.keep(path, Found::at(&history.workspace.join(path))?, None)?;
        }
        apply(&history.workspace, &record, &draft.record.temporary_name())?;
        draft.finish(format!("wardsh undo {id}"))
    };
    let redo = undo().doing(format_args!("undo {id}"))?;
    let changes: Vec<_> = redo.iter().flat_map(Record::changes).collect();
    Ok(Undone {
        id: id.to_string(),
        restored: changes.iter().map(|change| change.path.clone()).collect(),
        undo_id: redo.map(|redo| redo.id.to_string()),
        complete: record.is_complete,
        changes,
        command: record.command,
    })
}

/// Finds every reason to refuse before anything is changed.
fn check(workspace: &Path, record: &Record, begun: Option<&Record>, is_forced: bool) -> io::Result<()> {
    if let Some([one, other]) = paths_sharing_an_image(record).filter(|_| !is_forced) {
        return Err(io::Error::other(format!(
            "an older wardsh kept only one of {one:?} and {other:?}, which had the same size and time. \
             --force gives both that content"
        )));
    }
    let mut edited = Vec::new();
    for (path, before) in &record.before {
        let place = workspace.join(path);
        let now = State::of(&place)
            .map_err(|error| io::Error::other(format!("{path:?}: {error}; open its folder with chmod")))?;
        if now.is_directory()
            && matches!(before, State::File { .. } | State::Link(_))
            && holds_unrecorded(&place, path, record)
        {
            return Err(io::Error::other(format!(
                "{path:?} is now a directory with files that were not recorded; move it away first"
            )));
        }
        let is_now = |state: Option<&State>| {
            state.is_some_and(|state| *state == now || state.is_at(&place).unwrap_or(false))
        };
        let when_begun = begun.and_then(|begun| begun.before.get(path));
        let is_half_done =
            when_begun.is_some() && (now == State::Absent || now.is_directory() || is_now(when_begun));
        if !is_now(record.after.get(path)) && !is_now(Some(before)) && !is_half_done {
            edited.push(format!("{path:?}"));
        }
        for parent in path
            .ancestors()
            .skip(1)
            .filter(|parent| *before != State::Absent && !record.before.contains_key(*parent))
        {
            if Found::at(&workspace.join(parent))?.is_some_and(|found| !found.status.is_dir()) {
                return Err(io::Error::other(format!(
                    "{parent:?} is no longer a directory; move it away first"
                )));
            }
        }
    }
    if edited.is_empty() || is_forced {
        return Ok(());
    }
    let why = if record.command.is_some() {
        "changed since"
    } else {
        "may have changed since, as the command was cut short"
    };
    let (count, names) = (edited.len(), edited[..edited.len().min(5)].join(", "));
    Err(io::Error::other(format!(
        "{count} of its paths {why}: {names}. --force overwrites them, and can be undone too"
    )))
}

/// Two paths whose before-image is named by size and time, and so may be the content of only one.
fn paths_sharing_an_image(record: &Record) -> Option<[&Path; 2]> {
    let mut owners = BTreeMap::new();
    record.before.iter().find_map(|(path, before)| match before {
        State::File { digest: Digest::SizeAndTime(name), .. } => {
            owners.insert(name, path.as_path()).map(|other| [other, path.as_path()])
        }
        _ => None,
    })
}

fn holds_unrecorded(place: &Path, path: &Path, record: &Record) -> bool {
    place.read_dir().into_iter().flatten().flatten().any(|entry| {
        let inner = path.join(entry.file_name());
        !record.before.contains_key(&inner)
            || entry.file_type().is_ok_and(|kind| kind.is_dir())
                && holds_unrecorded(&entry.path(), &inner, record)
    })
}

fn apply(workspace: &Path, record: &Record, temporary_name: &str) -> io::Result<()> {
    // Working in a directory opens it up, so the modes are set last.
    let mut modes = BTreeMap::new();
    for (path, before) in &record.before {
        for parent in path.ancestors().skip(1) {
            if let (false, Some(found)) = (modes.contains_key(parent), Found::at(&workspace.join(parent))?) {
                modes.insert(parent, found.status.mode() & 0o7777);
            }
        }
        if let State::Directory { mode } = before {
            modes.insert(path, *mode);
        }
    }
    let at = |path: &Path, change: &dyn Fn(&Path, &File) -> io::Result<()>| {
        let path = workspace.join(path);
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let changed = reclaim_directory(parent)
            .map(File::from)
            .and_then(|parent| change(&through(&parent).join(name), &parent));
        changed.map_err(|error| io::Error::other(format!("{path:?}: {error}")))
    };
    for (path, before) in record.before.iter().rev() {
        let Some(now) = Found::at(&workspace.join(path))? else { continue };
        match (before, now.status.is_dir()) {
            // One that still holds what was not recorded, such as ignored files, stays.
            (State::Absent, true) => at(path, &|place, _| std::fs::remove_dir(place).or(Ok(())))?,
            (State::Directory { .. }, true) => {}
            (_, true) => at(path, &|place, _| std::fs::remove_dir(place))?,
            (State::Absent | State::Directory { .. }, false) => {
                at(path, &|place, _| std::fs::remove_file(place))?
            }
            (_, false) => {}
        }
    }
    for (path, before) in
        record.before.iter().filter(|(_, before)| !matches!(before, State::Absent | State::Special))
    {
        match before {
            State::Directory { .. } => drop(reclaim_directory(&workspace.join(path))?),
            _ if before.is_at(&workspace.join(path))? => {}
            _ => at(path, &|place, parent| write(record, before, place, parent, temporary_name))?,
        }
    }
    for (path, mode) in modes.into_iter().rev() {
        let path: PathBuf = workspace.join(path).components().collect();
        if Found::at(&path)?
            .is_some_and(|found| found.status.is_dir() && found.status.mode() & 0o7777 != mode)
        {
            std::fs::set_permissions(through(&open_exact(&path)?), PermissionsExt::from_mode(mode))?;
        }
    }
    Ok(())
}

/// Writes a file or a link under `temporary_name`, and renames it to `place`.
fn write(
    record: &Record,
    state: &State,
    place: &Path,
    parent: &File,
    temporary_name: &str,
) -> io::Result<()> {
    let draft = through(parent).join(temporary_name);
    let _ = std::fs::remove_file(&draft);
    match state {
        State::Link(target) => std::os::unix::fs::symlink(target, &draft)?,
        State::File { mode, digest } => {
            let (mut image, mut file) = (File::open(record.image(digest))?, File::create_new(&draft)?);
            give_to_owner_of(parent, &file);
            // Owners are not recorded, so root must not lend a program its own rights or another user's.
            let set_id = if nix::unistd::geteuid().is_root() { libc::S_ISUID | libc::S_ISGID } else { 0 };
            file.set_permissions(PermissionsExt::from_mode(mode & !set_id))?;
            let size = io::copy(&mut image, &mut file)?;
            // A large file is known by its time. Any other gets a new one, so that builds see it.
            if size > LARGE_FILE_BYTES {
                file.set_modified(image.metadata()?.modified()?)?;
            }
        }
        State::Absent | State::Directory { .. } | State::Special => return Ok(()),
    }
    std::fs::rename(draft, place)
}
