//! Puts a record's entries back. Each step is told to a recorder first, so that it can be taken back too.
//!
//! Old contents are first copied next to their places, which is the only step that needs room on the disk.
//! All that follows is renaming and removing. No link is ever followed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

use super::check::{Edits, open_image, sources_of_moves};
use super::fingerprint::{self, Stamp};
use super::record::{Attributes, Entry, Left, Record, Was};
use super::recorder::{Permanence, Recorder};
use crate::change::{Change, ChangeKind, Place, Writing};
use crate::paths::{descriptor_path, give_to_owner_of};
use crate::store;

/// Starts the names of the files that an undo makes for a moment.
pub(super) const TEMPORARY_PREFIX: &str = ".wardsh-undo-";

/// What may stay at a path that is being restored.
#[derive(PartialEq)]
enum Spare {
    Nothing,
    /// A file, which a rename then replaces in one step.
    File,
}

pub(super) struct Applier<'a> {
    workspace: &'a Path,
    /// `None` while a failed undo is taken back. Files then get their old times again.
    recorder: Option<&'a mut Recorder>,
    edits: Edits,
    /// Starts the name of each temporary file.
    prefix: String,
    temporary_count: usize,
    /// Directories that are kept open for their owner meanwhile, each with the mode to end with.
    modes: Vec<(OwnedFd, u32)>,
    /// The new and the old stamp of each file that got a new time.
    pub(super) aliases: Vec<(Stamp, Stamp)>,
}

impl<'a> Applier<'a> {
    pub(super) fn new(workspace: &'a Path, recorder: Option<&'a mut Recorder>, edits: Edits) -> Self {
        let prefix = format!("{TEMPORARY_PREFIX}{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
        Self {
            workspace,
            recorder,
            edits,
            prefix,
            temporary_count: 0,
            modes: Vec::new(),
            aliases: Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, record: &Record, entries: &[&Entry]) -> io::Result<()> {
        let applied = self.apply_entries(record, entries);
        for (directory, mode) in std::mem::take(&mut self.modes).into_iter().rev() {
            std::fs::set_permissions(descriptor_path(&directory), PermissionsExt::from_mode(mode))?;
        }
        applied
    }

    fn apply_entries(&mut self, record: &Record, entries: &[&Entry]) -> io::Result<()> {
        let sources = sources_of_moves(entries.iter().copied());
        let is_replaced = |entry: &&&Entry| !matches!(entry.was, Was::Mode(_));
        let unstable: HashSet<&Path> = entries
            .iter()
            .filter(is_replaced)
            .flat_map(|it| [Some(&*it.path), it.later_path()])
            .flatten()
            .collect();
        let naming = |path: &Path| {
            let path = path.to_owned();
            move |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
        };

        let mut staged = HashMap::new();
        for entry in
            entries.iter().filter(|entry| matches!(entry.was, Was::File { .. } | Was::StartOfFile { .. }))
        {
            let temporary = self.temporary_near(&entry.path, &unstable);
            self.stage(record, entry, &temporary)
                .map_err(|error| with_way_out(error, entries))
                .map_err(naming(&entry.path))?;
            staged.insert(&*entry.path, temporary);
        }

        // Takes away what the command left, from the deepest path up.
        let mut later =
            Vec::from_iter(entries.iter().filter_map(|entry| Some((entry.later_path()?, *entry))));
        later.sort_by(|(one, _), (other, _)| other.cmp(one));
        let mut parked = HashMap::new();
        for (path, entry) in later {
            let result = match &entry.was {
                _ if sources.contains(path) => {
                    let temporary = self.temporary_near(path, &unstable);
                    self.rename(path, parked.entry(path).or_insert(temporary))
                }
                Was::Mode(mode) => self.set_mode(path, *mode),
                // A file is replaced in one step, so that its name never goes missing.
                Was::File { .. } | Was::StartOfFile { .. }
                    if self.place(path).is_ok_and(|it| it.is_file()) =>
                {
                    Ok(())
                }
                _ if entry.left == Left::Nothing && self.edits != Edits::Overwrite => Ok(()),
                _ => self.remove(path),
            };
            result.map_err(naming(path))?;
        }

        // Brings back what was there, from the top down.
        let mut earlier = entries.to_vec();
        earlier.sort_by_key(|entry| &entry.path);
        for entry in earlier {
            let path = &*entry.path;
            let may_replace = self.edits == Edits::Overwrite || matches!(entry.left, Left::File { .. });
            let result = match &entry.was {
                Was::Nothing | Was::Mode(_) | Was::Lost => Ok(()),
                Was::Directory(attributes) => self.make_directory(path, Some(*attributes)),
                Was::Link(target) => {
                    self.make_room(path, Spare::Nothing).and_then(|()| self.make_link(path, target))
                }
                Was::File { inode: Some(inode), .. }
                    if self.place(path).is_ok_and(|it| it.status.is_some_and(|it| it.st_ino == *inode)) =>
                {
                    self.overwrite(&staged[path], path)
                }
                Was::File { .. } | Was::StartOfFile { .. } => self
                    .make_room(path, if may_replace { Spare::File } else { Spare::Nothing })
                    .and_then(|()| self.rename(&staged[path], path)),
                Was::Moved { to, mode } => {
                    let from = parked.get(&**to).ok_or(io::ErrorKind::InvalidData)?;
                    self.make_room(path, Spare::Nothing)
                        .and_then(|()| self.rename(from, path))
                        .and_then(|()| self.set_mode(path, *mode))
                }
            };
            result.map_err(naming(path))?;
        }
        Ok(())
    }

    /// An unused name in the nearest directory above `path` that exists, and that the undo leaves in place.
    fn temporary_near(&mut self, path: &Path, unstable: &HashSet<&Path>) -> PathBuf {
        let is_stable = |directory: &&Path| {
            !directory.ancestors().any(|above| unstable.contains(above))
                && crate::paths::open_exact_with(
                    &self.workspace.join(directory),
                    OFlag::O_PATH | OFlag::O_DIRECTORY,
                )
                .is_ok()
        };
        let directory = path.ancestors().skip(1).find(is_stable).unwrap_or(Path::new(""));
        self.temporary_count += 1;
        directory.join(format!("{}-{}", self.prefix, self.temporary_count))
    }

    /// Writes an entry's old content to a new file.
    fn stage(&mut self, record: &Record, entry: &Entry, temporary: &Path) -> io::Result<()> {
        let (source, attributes, stamp) = match &entry.was {
            Was::File { attributes, content, .. } => {
                (open_image(record, &entry.was)?, attributes, content.stamp)
            }
            Was::StartOfFile { attributes, content, .. } => (
                fingerprint::open(&self.place(entry.later_path().unwrap_or(&entry.path))?)?,
                attributes,
                content.stamp,
            ),
            _ => return Ok(()),
        };
        let place = self.announce(temporary, ChangeKind::Write(Writing::Overwrite))?.place;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = File::from(openat(&place.directory, place.name(), flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
        store::copy_file(&source, &file, stamp.map_or(source.metadata()?.len(), Stamp::size), &|| false)?;
        let mode = give_owner(&place, &file, *attributes);
        file.set_permissions(PermissionsExt::from_mode(mode))?;
        match stamp {
            // A build may have used the newer content, and must see that the file has changed.
            Some(old) if self.recorder.is_some() && entry.left != Left::Nothing => {
                file.set_modified(SystemTime::now())?;
                self.aliases.push((Stamp::of(&fstat(&file)?), old));
            }
            Some(old) => old.set_on(&file)?,
            None => {}
        }
        Ok(())
    }

    /// Makes sure that the directory of `path` exists, and that nothing is at `path` but what `spare` names.
    fn make_room(&mut self, path: &Path, spare: Spare) -> io::Result<()> {
        let may_replace = spare == Spare::File;
        self.make_parents(path)?;
        let place = self.place(path)?;
        if place.status.is_some() && !(may_replace && place.is_file()) && self.edits == Edits::Overwrite {
            self.remove(path)?;
        }
        match self.place(path)? {
            place if place.status.is_none() || may_replace && place.is_file() => Ok(()),
            _ => Err(io::Error::other("something else is there now; move it away first")),
        }
    }

    fn make_parents(&mut self, path: &Path) -> io::Result<()> {
        match (self.place(path), path.parent()) {
            (Err(error), Some(parent))
                if error.kind() == io::ErrorKind::NotFound && parent.file_name().is_some() =>
            {
                self.make_directory(parent, None)
            }
            (place, _) => place.map(drop),
        }
    }

    /// With no `attributes`, it is a directory that was removed after the command.
    fn make_directory(&mut self, path: &Path, attributes: Option<Attributes>) -> io::Result<()> {
        self.make_parents(path)?;
        if !self.place(path)?.is_directory() {
            self.make_room(path, Spare::Nothing)?;
            let place = self.announce(path, ChangeKind::MakeDirectory)?.place;
            mkdirat(&place.directory, place.name(), Mode::from_bits_truncate(0o777))?;
            give_owner(&place, &handle(&place)?, attributes.unwrap_or(Attributes { mode: 0, owner: None }));
        }
        attributes.map_or(Ok(()), |attributes| self.set_mode(path, attributes.mode))
    }

    fn make_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let place = self.announce(path, ChangeKind::MakeLink(target.into()))?.place;
        Ok(symlinkat(target, &place.directory, place.name())?)
    }

    /// A directory that still holds something, such as a tool's cache or someone else's file, stays.
    fn remove(&mut self, path: &Path) -> io::Result<()> {
        if self.place(path).map_or(true, |place| place.status.is_none()) {
            return Ok(());
        }
        let place = self.announce(path, ChangeKind::Remove)?.place;
        let flags = if place.is_directory() { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir };
        match unlinkat(&place.directory, place.name(), flags) {
            Err(Errno::ENOTEMPTY | Errno::EEXIST) => Ok(()),
            removed => Ok(removed?),
        }
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let source = self.place(from)?;
        // Moving a directory changes its `..`.
        if source.is_directory() {
            self.open_up(from)?;
        }
        let change = self.announce(to, ChangeKind::Move { from: source, is_exchange: false })?;
        let (from, to) = (change.source().unwrap_or(&change.place), &change.place);
        Ok(renameat(&from.directory, from.name(), &to.directory, to.name())?)
    }

    /// Like `rename`, but the file at `to` keeps its inode, so that its other hard links change with it.
    fn overwrite(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let source = fingerprint::open(&self.place(from)?)?;
        let status = fstat(&source)?;
        let place = self.announce(to, ChangeKind::Write(Writing::Overwrite))?.place;
        self.set_mode(to, 0o600)?;
        let flags =
            OFlag::O_WRONLY | OFlag::O_TRUNC | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let file = File::from(openat(&place.directory, place.name(), flags, Mode::empty())?);
        store::copy_file(&source, &file, status.st_size as u64, &|| false)?;
        Stamp::of(&status).set_on(&file)?;
        self.set_mode(to, status.st_mode & 0o7777).and_then(|()| self.remove(from))
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let place = self.announce(path, ChangeKind::Mode)?.place;
        if !place.is_directory() && !place.is_file() {
            return Ok(());
        }
        let (handle, id) = (handle(&place)?, place.status.map(|status| (status.st_dev, status.st_ino)));
        self.modes.retain(|(known, _)| fstat(known).ok().map(|status| (status.st_dev, status.st_ino)) != id);
        let for_now = if place.is_directory() { mode | 0o700 } else { mode };
        if place.status.is_some_and(|status| status.st_mode & 0o7777 != for_now) {
            std::fs::set_permissions(descriptor_path(&handle), PermissionsExt::from_mode(for_now))?;
        }
        self.modes.extend((for_now != mode).then_some((handle, mode)));
        Ok(())
    }

    /// Gives a directory's owner full access until the undo ends.
    fn open_up(&mut self, directory: &Path) -> io::Result<()> {
        let status = self.place(directory)?.status.filter(|it| it.st_uid == nix::unistd::geteuid().as_raw());
        match status.map(|status| status.st_mode & 0o7777).filter(|mode| mode & 0o700 != 0o700) {
            Some(mode) => self.set_mode(directory, mode),
            None => Ok(()),
        }
    }

    /// The place of a path, with the directories on the way opened up.
    fn place(&mut self, path: &Path) -> io::Result<Place> {
        let look = |workspace: &Path| Place::on_host(&workspace.join(path));
        let is_closed = match look(self.workspace) {
            Ok(place) if fstat(&place.directory)?.st_mode & 0o700 == 0o700 => return Ok(place),
            looked => matches!(looked, Ok(_) | Err(Errno::EACCES)),
        };
        if let Some(parent) = path.parent().filter(|parent| is_closed && parent.file_name().is_some()) {
            self.open_up(parent)?;
        }
        Ok(look(self.workspace)?)
    }

    /// Tells the recorder of a change. Fails if what the change would destroy could not be kept.
    fn announce(&mut self, path: &Path, kind: ChangeKind) -> io::Result<Change> {
        let change = Change { place: self.place(path)?, kind };
        let Some(recorder) = &mut self.recorder else { return Ok(change) };
        recorder.before(&change, None, Permanence::Final);
        match &recorder.first_loss {
            Some(reason) => Err(io::Error::other(format!("what is there now cannot be kept: {reason}"))),
            None => Ok(change),
        }
    }
}

/// On a full disk, names the largest file that the undo would remove.
fn with_way_out(error: io::Error, entries: &[&Entry]) -> io::Error {
    let made = entries.iter().filter_map(|entry| match (&entry.was, &entry.left) {
        (Was::Nothing, Left::File { content, .. }) => Some((content.stamp?.size(), entry.later_path()?)),
        _ => None,
    });
    match made.max().filter(|_| error.kind() == io::ErrorKind::StorageFull) {
        Some((_, path)) => io::Error::new(
            error.kind(),
            format!("{error}; delete {path:?}, which the command made, and try again"),
        ),
        None => error,
    }
}

fn handle(place: &Place) -> nix::Result<OwnedFd> {
    openat(
        &place.directory,
        place.name(),
        OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}

/// Gives something that we made its old owner, as far as we may. Returns the mode that it can safely have.
fn give_owner(place: &Place, made: &impl std::os::fd::AsFd, Attributes { mode, owner }: Attributes) -> u32 {
    let is_given = owner.is_some_and(|(user, group)| {
        std::os::unix::fs::chown(descriptor_path(made), Some(user), Some(group)).is_ok()
    });
    if is_given {
        return mode;
    }
    give_to_owner_of(&place.directory, made);
    // It would run with the rights of someone who never agreed to that.
    mode & !(libc::S_ISUID | libc::S_ISGID)
}
