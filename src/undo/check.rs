//! Finds every reason to refuse an undo, before anything is changed.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::fingerprint::{self, Aliases, Stamp};
use super::record::{Entry, Left, Record, Was};
use super::{format_1, git_safety, images};
use crate::change::Place;
use crate::store;

/// What to do about paths that were edited since.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edits {
    Refuse,
    Overwrite,
    /// Leaves those paths as they are, and does the rest.
    Skip,
}

/// The entries that are still to be put back, or why the record must not be undone.
pub(super) fn entries_to_undo<'r>(
    record: &'r Record,
    workspace: &Path,
    aliases: &Aliases,
    edits: Edits,
) -> io::Result<Vec<&'r Entry>> {
    let refuse = |why: String| Err(io::Error::other(why));
    if let Some([one, other]) = format_1::paths_sharing_an_image(record).filter(|_| edits == Edits::Refuse) {
        return refuse(format!(
            "an older wardsh kept only one of {one:?} and {other:?}, which had the same size and time. \
             --force gives both that content"
        ));
    }
    let now = Now { workspace, aliases };
    let sources = sources_of_moves(record.entries.iter());
    let is_open = |entry: &&Entry| {
        let is_source = entry.later_path().is_some_and(|path| sources.contains(path));
        is_source || !matches!(entry.was, Was::Lost) && !now.is_as_before(entry, sources.is_empty())
    };
    let entries: Vec<&Entry> = record.entries.iter().filter(is_open).collect();
    let later_paths: HashSet<&Path> = entries.iter().filter_map(|entry| entry.later_path()).collect();
    let (mut edited, mut checked_parents) = (Vec::new(), HashSet::new());
    for entry in &entries {
        let (path, later) = (&*entry.path, entry.later_path().map(|path| now.at(path)));
        if !now.has_content_for(entry, record) {
            return refuse(format!("the kept content of {path:?} is missing or damaged"));
        }
        if let Some(Ok(place)) = &later
            && place.is_directory()
            && !matches!(entry.was, Was::Nothing | Was::Directory(_) | Was::Mode(_) | Was::Lost)
            && entry.later_path().is_some_and(|path| holds_others(workspace, path, &later_paths, &sources))
        {
            return refuse(format!(
                "{path:?} is now a directory with files that were not recorded; move it away first"
            ));
        }
        for parent in path
            .ancestors()
            .skip(1)
            .take_while(|parent| !matches!(entry.was, Was::Nothing) && checked_parents.insert(*parent))
        {
            let is_in_the_way =
                now.at(parent).is_ok_and(|place| place.status.is_some() && !place.is_directory());
            if is_in_the_way && !parent.ancestors().any(|above| later_paths.contains(above)) {
                return refuse(format!("{parent:?} is no longer a directory; move it away first"));
            }
        }
        let is_as_left = match &later {
            Some(Ok(place)) => now.is_as_left(&entry.left, place),
            Some(Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP)) => entry.left == Left::Nothing,
            // The command closed a directory on the way. Whatever is replaced there is kept.
            Some(Err(_)) | None => true,
        };
        if entry.is_shared || !is_as_left {
            edited.push(*entry);
        }
    }
    match edited.first() {
        Some(first) if edits == Edits::Refuse => {
            let why = match (first.is_shared, &record.summary.command) {
                (false, _) => "changed since",
                (true, Some(_)) => "were also changed by someone else while the command ran",
                (true, None) => "may have changed since, as the command was cut short",
            };
            let names = Vec::from_iter(
                edited.iter().take(5).map(|entry| format!("{:?}", entry.later_path().unwrap_or(&entry.path))),
            );
            refuse(format!(
                "{} of its paths {why}: {}. --force overwrites them, and can be undone too",
                edited.len(),
                names.join(", ")
            ))
        }
        Some(_) if edits == Edits::Skip => Ok(entries
            .into_iter()
            .filter(|entry| !edited.iter().any(|other| std::ptr::eq(*entry, *other)))
            .collect()),
        None if edits == Edits::Refuse => {
            let danger = in_use(&entries, &now, &later_paths)
                .or_else(|| git_safety::danger(record, &entries, workspace));
            danger.map_or(Ok(entries), |why| refuse(format!("{why}. --force goes ahead all the same")))
        }
        _ => Ok(entries),
    }
}

/// Says which file a program is still using, if one is. That program would go on writing to the replaced file, and
/// SQLite would apply its newer log to the older database.
fn in_use(entries: &[&Entry], now: &Now, recorded: &HashSet<&Path>) -> Option<String> {
    let is_replaced = |entry: &&&Entry| {
        !matches!(entry.was, Was::Mode(_) | Was::Moved { .. }) && matches!(entry.left, Left::File { .. })
    };
    entries.iter().filter(is_replaced).find_map(|entry| {
        let path = entry.later_path()?;
        if fingerprint::open(&now.at(path).ok()?).is_ok_and(store::has_writer) {
            return Some(format!("a program has {path:?} open for writing; end it first"));
        }
        let mut logs = ["-wal", "-journal"]
            .into_iter()
            .map(|ending| PathBuf::from([path.as_os_str(), ending.as_ref()].join(OsStr::new(""))));
        let is_newer = |log: &PathBuf| {
            !recorded.contains(&**log) && now.workspace.join(log).metadata().is_ok_and(|it| it.len() > 0)
        };
        logs.find(is_newer).map(|log| format!("the database {path:?} has later changes in {log:?}"))
    })
}

/// The paths from which things are to be renamed back.
pub(super) fn sources_of_moves<'r>(entries: impl Iterator<Item = &'r Entry>) -> HashSet<&'r Path> {
    entries
        .filter_map(|entry| if let Was::Moved { to, .. } = &entry.was { Some(&**to) } else { None })
        .collect()
}

/// Whether a directory holds anything that the undo will not take out of it. The `moved` ones leave whole.
pub(super) fn holds_others(
    workspace: &Path,
    directory: &Path,
    recorded: &HashSet<&Path>,
    moved: &HashSet<&Path>,
) -> bool {
    let mut entries = workspace.join(directory).read_dir().into_iter().flatten().flatten();
    !moved.contains(directory)
        && entries.any(|entry| {
            let inner = directory.join(entry.file_name());
            !recorded.contains(&*inner)
                || entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && holds_others(workspace, &inner, recorded, moved)
        })
}

/// The workspace as it is now.
struct Now<'a> {
    workspace: &'a Path,
    aliases: &'a Aliases,
}

impl Now<'_> {
    /// Fails with `EACCES` if the place cannot be looked at.
    fn at(&self, path: &Path) -> nix::Result<Place> {
        let place = Place::on_host(&self.workspace.join(path))?;
        let is_closed =
            || nix::sys::stat::fstatat(&place.directory, ".", nix::fcntl::AtFlags::empty()).is_err();
        if place.status.is_none() && is_closed() { Err(Errno::EACCES) } else { Ok(place) }
    }

    fn is_as_left(&self, left: &Left, place: &Place) -> bool {
        match left {
            Left::Nothing => place.status.is_none(),
            Left::Directory => place.is_directory(),
            Left::File { mode, content } => has_mode(place, *mode) && content.fits(place, self.aliases),
            Left::Link(target) => leads_to(place, target),
            Left::Special => {
                place.status.is_some() && !(place.is_file() || place.is_directory() || place.is_link())
            }
        }
    }

    /// Whether the entry needs no undoing, as after an earlier undo or a checkout. Where things were
    /// moved, a path may mean another place by now, so only a deletion counts as done.
    fn is_as_before(&self, entry: &Entry, has_stable_paths: bool) -> bool {
        let place = match entry.later_path().map(|path| self.at(path)) {
            Some(Ok(place)) => place,
            Some(Err(errno)) => return errno != Errno::EACCES && matches!(entry.was, Was::Nothing),
            None => return false,
        };
        match &entry.was {
            Was::Nothing => place.status.is_none(),
            Was::Mode(mode) => has_mode(&place, *mode),
            _ if !has_stable_paths => false,
            Was::Directory(attributes) => {
                entry.left != Left::Directory && place.is_directory() && has_mode(&place, attributes.mode)
            }
            Was::File { attributes, content, .. } | Was::StartOfFile { attributes, content, .. } => {
                // Another file can have the same size and time, as after `cp -p`.
                has_mode(&place, attributes.mode)
                    && content.fits(&place, self.aliases)
                    && !self.is_as_left(&entry.left, &place)
            }
            Was::Link(target) => leads_to(&place, target),
            Was::Moved { .. } | Was::Lost => false,
        }
    }

    /// Whether what the entry is to be restored from is there, and whole.
    fn has_content_for(&self, entry: &Entry, record: &Record) -> bool {
        match &entry.was {
            Was::File { attributes, content, .. } => {
                let Ok(file) = open_image(record, &entry.was) else { return false };
                let stamp = nix::sys::stat::fstat(&file).ok().map(|status| Stamp::of(&status));
                // Format 1 promised only the size.
                let is_same = |old: Stamp| {
                    stamp.is_some_and(|it| it == old || attributes.owner.is_none() && it.size() == old.size())
                };
                match &content.digest {
                    Some(digest) => fingerprint::digest(file).is_ok_and(|it| it == *digest),
                    None => content.stamp.is_none_or(is_same),
                }
            }
            Was::StartOfFile { content, sample, .. } => {
                let file = entry.later_path().and_then(|path| fingerprint::open(&self.at(path).ok()?).ok());
                file.zip(content.stamp).is_some_and(|(file, stamp)| {
                    images::sample(&file, stamp.size()).is_ok_and(|it| it == *sample)
                })
            }
            Was::Moved { to, .. } => {
                self.at(to).map_or_else(|errno| errno == Errno::EACCES, |place| place.status.is_some())
            }
            _ => true,
        }
    }
}

/// Opens the kept content of a `Was::File`. An image that is a link has its file's mode, which may not let even
/// its owner read it.
pub(super) fn open_image(record: &Record, was: &Was) -> io::Result<File> {
    let Was::File { image, offset, content, .. } = was else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut file = fingerprint::open(&Place::on_host(&record.directory.join(image))?)?;
    let Some((offset, stamp)) = offset.zip(content.stamp) else { return Ok(file) };
    let mut part = File::from(memfd_create(c"image", MFdFlags::MFD_CLOEXEC)?);
    file.seek(SeekFrom::Start(offset))?;
    io::copy(&mut file.take(stamp.size()), &mut part)?;
    part.rewind().map(|()| part)
}

fn has_mode(place: &Place, mode: u32) -> bool {
    place.status.is_some_and(|status| status.st_mode & 0o7777 == mode)
}

fn leads_to(place: &Place, target: &Path) -> bool {
    nix::fcntl::readlinkat(&place.directory, place.name()).is_ok_and(|now| now == target.as_os_str())
}
