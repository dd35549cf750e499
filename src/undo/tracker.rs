//! Fills a command's `Log`: finds the row of each name that the command touches, or adds one.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::sys::stat::{fstat, lstat};

use super::fingerprint::Stamp;
use super::log::{
    Content, Directory, FileId, Kind, Log, Name, Original, OtherNames, Row, TICK, change_time, file_id,
};
use super::record::Attributes;
use crate::change::Place;

/// How much of a tree that is moved into the workspace is noted, so that undo takes it out again.
const MAX_ARRIVALS: usize = 20_000;

pub(super) struct Tracker {
    log: Log,
    /// The workspace, and then the git directory outside it if there is one.
    roots: Vec<PathBuf>,
    device: u64,
    directories: HashMap<FileId, usize>,
    last_directory: Option<(Rc<OwnedFd>, usize)>,
    /// For each directory, the rows of its names.
    names: Vec<HashMap<OsString, usize>>,
    /// The originals that a later change can still destroy, with the name that first led to each.
    originals: HashMap<FileId, (usize, usize)>,
    /// Directories that were removed, whose inode another may have by now, each with its last path.
    removed: HashMap<FileId, PathBuf>,
    unwritten: Unwritten,
}

/// The rows that are not in the journal as they are now.
#[derive(Default)]
struct Unwritten {
    first_directory: usize,
    originals: BTreeSet<usize>,
    names: BTreeSet<usize>,
}

impl Tracker {
    pub(super) fn new(roots: Vec<PathBuf>) -> Self {
        Self {
            log: Log::default(),
            device: nix::sys::stat::stat(&roots[0]).map_or(0, |status| status.st_dev),
            roots,
            directories: HashMap::new(),
            last_directory: None,
            names: Vec::new(),
            originals: HashMap::new(),
            removed: HashMap::new(),
            unwritten: Unwritten::default(),
        }
    }

    pub(super) fn log(&self) -> &Log {
        &self.log
    }

    pub(super) fn id_of(&self, place: &Place) -> Option<FileId> {
        place.status.as_ref().map(|status| file_id(status, self.device))
    }

    /// The row of the original that is at `place` now, if one is.
    pub(super) fn original_at(&self, place: &Place) -> Option<usize> {
        Some(self.originals.get(&self.id_of(place)?)?.0)
    }

    /// Whether what is at `path` was there before the command. Its name must have been touched.
    pub(super) fn is_original(&self, path: &Path) -> bool {
        lstat(path).is_ok_and(|status| self.originals.contains_key(&file_id(&status, self.device)))
    }

    /// Whether the command made the name at `place`.
    pub(super) fn is_new(&self, place: &Place) -> bool {
        let directory =
            fstat(&place.directory).ok().and_then(|it| self.directories.get(&file_id(&it, self.device)));
        let name = directory.and_then(|directory| self.names[*directory].get(place.name()));
        name.is_some_and(|name| self.log.names[*name].original.is_none())
    }

    pub(super) fn original_mut(&mut self, position: usize) -> &mut Original {
        self.unwritten.originals.insert(position);
        &mut self.log.originals[position]
    }

    /// Makes sure that the log has the first state of a name below the roots, and returns its row.
    pub(super) fn touch(&mut self, place: &Place) -> Option<usize> {
        let directory = match &self.last_directory {
            Some((last, row)) if Rc::ptr_eq(last, &place.directory) => *row,
            _ => self.ensure_directory(&place.directory, place.parent())?,
        };
        self.last_directory = Some((Rc::clone(&place.directory), directory));
        let name = self.ensure_name(directory, place);
        let (row, now) = (&mut self.log.names[name], ticks_now());
        if !row.is_touched || row.last_touched != now {
            (row.is_touched, row.last_touched) = (true, now);
            self.unwritten.names.insert(name);
        }
        Some(name)
    }

    /// Takes what someone else has put at `place` for the name's original, since the command is about to destroy it.
    pub(super) fn supersede(&mut self, name: usize, place: &Place) {
        let mut first = self.log.names[name].original;
        // A new file may have got the inode of one that was deleted.
        self.originals.remove(&self.id_of(place).unwrap_or_default());
        let original = self.ensure_original(place, name);
        let row = &mut self.log.names[name];
        if row.is_shared {
            first = row.superseded;
        }
        (row.original, row.superseded, row.is_shared) = (original, first, true);
        self.unwritten.names.insert(name);
    }

    /// Notes that the last name of what is at `place` is removed, after which another file may get its inode.
    pub(super) fn release(&mut self, place: &Place) {
        let Some(id) = self.id_of(place) else { return };
        if place.is_directory() {
            self.removed.insert(id, place.path.clone());
        } else {
            self.originals.remove(&id);
        }
    }

    /// Notes every name in a tree that comes from outside as one that did not exist.
    pub(super) fn note_arrival(&mut self, from: &Path, to: &Path) {
        let (mut pending, last) =
            (vec![(from.to_owned(), to.to_owned())], self.log.names.len() + MAX_ARRIVALS);
        while let Some((from, to)) = pending.pop().filter(|_| self.log.names.len() < last) {
            let Some(status) = lstat(&from).ok().filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFDIR)
            else {
                continue;
            };
            let id = file_id(&status, self.device);
            let directory =
                self.add_directory(Directory { id, path: self.stored(&to).into(), is_root: false });
            for entry in from.read_dir().into_iter().flatten().flatten() {
                let name = self.add_name(directory, &entry.file_name(), None);
                (self.log.names[name].is_touched, self.log.names[name].last_touched) = (true, ticks_now());
                pending.push((entry.path(), to.join(entry.file_name())));
            }
        }
    }

    pub(super) fn unwritten_names(&self) -> usize {
        self.unwritten.names.len()
    }

    /// The rows that are new or changed since the last call, in an order in which they can be applied.
    pub(super) fn take_unwritten(&mut self) -> impl Iterator<Item = Row> {
        let next = Unwritten { first_directory: self.log.directories.len(), ..Unwritten::default() };
        let (Unwritten { first_directory, originals, names }, log) =
            (std::mem::replace(&mut self.unwritten, next), &self.log);
        (log.directories[first_directory..].iter().cloned().map(Row::Directory))
            .chain(
                originals
                    .into_iter()
                    .map(|position| Row::Original(position, log.originals[position].clone())),
            )
            .chain(names.into_iter().map(|position| Row::Name(position, log.names[position].clone())))
    }

    /// The row of the directory that is open as `handle`, with rows for those above it.
    fn ensure_directory(&mut self, handle: &OwnedFd, path: &Path) -> Option<usize> {
        let id = file_id(&fstat(handle).ok()?, self.device);
        if !self.removed.is_empty() && self.removed.remove(&id).is_some_and(|last| last != path) {
            self.directories.remove(&id);
            self.originals.remove(&id);
        }
        if let Some(known) = self.directories.get(&id) {
            return Some(*known);
        }
        if self.roots.iter().any(|root| root == path) {
            return Some(self.add_directory(Directory { id, path: self.stored(path).into(), is_root: true }));
        }
        let place = Place::on_host(path).ok()?;
        let parent = self.ensure_directory(&place.directory, place.parent())?;
        let name = self.ensure_name(parent, &place);
        let first = &self.log.names[self.originals.get(&id).map_or(name, |(_, first)| *first)];
        let path = (&self.log.directories[first.directory].path.join(&*first.name)).into();
        Some(self.add_directory(Directory { id, path, is_root: false }))
    }

    fn ensure_name(&mut self, directory: usize, place: &Place) -> usize {
        self.names[directory].get(place.name()).copied().unwrap_or_else(|| {
            let original = self.ensure_original(place, self.log.names.len());
            self.add_name(directory, place.name(), original)
        })
    }

    /// The row of what is at `place`, if anything is. `name` is the row of the name that leads to it.
    fn ensure_original(&mut self, place: &Place, name: usize) -> Option<usize> {
        let status = place.status?;
        let (id, position) = (file_id(&status, self.device), self.log.originals.len());
        if let Some((known, _)) = self.originals.get(&id).filter(|_| !self.removed.contains_key(&id)) {
            return Some(*known);
        }
        let kind = if place.is_directory() {
            Kind::Directory { has_lost_content: false }
        } else if place.is_file() {
            Kind::File { stamp: Stamp::of(&status), changed: change_time(&status), content: Content::InPlace }
        } else {
            let target = nix::fcntl::readlinkat(&place.directory, place.name());
            target.map_or(Kind::Special, |target| Kind::Link((&target).into()))
        };
        let attributes =
            Attributes { mode: status.st_mode & 0o7777, owner: Some((status.st_uid, status.st_gid)) };
        let other_names =
            if place.is_file() && status.st_nlink > 1 { OtherNames::Unchanged } else { OtherNames::None };
        self.log.originals.push(Original { id, attributes, kind, other_names });
        self.unwritten.originals.insert(position);
        if self.removed.remove(&id).is_some() {
            self.directories.remove(&id);
        }
        self.originals.insert(id, (position, name));
        Some(position)
    }

    fn add_directory(&mut self, directory: Directory) -> usize {
        self.directories.insert(directory.id, self.log.directories.len());
        self.log.directories.push(directory);
        self.names.push(HashMap::new());
        self.log.directories.len() - 1
    }

    fn add_name(&mut self, directory: usize, name: &OsStr, original: Option<usize>) -> usize {
        let position = self.log.names.len();
        self.names[directory].insert(name.into(), position);
        self.log.names.push(Name { directory, name: name.into(), original, ..Name::default() });
        self.unwritten.names.insert(position);
        position
    }

    /// A path as the log has it: relative if it is in the workspace.
    fn stored<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.roots[0]).unwrap_or(path)
    }
}

fn ticks_now() -> u64 {
    (std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() / TICK.as_millis()) as u64
}
