//! Hears of each change before a command makes it, and keeps what that change would destroy.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use nix::sys::stat::fstat;
use nix::time::{ClockId, clock_gettime};

use super::NotKeptReason;
use super::fingerprint::{self, Stamp};
use super::history::{Draft, History};
use super::images::{self, Copying, Images};
use super::log::{
    Content, Directory, FileId, Kind, Log, Name, Original, OtherNames, Row, change_time, file_id,
};
use super::net_change::{self, Attribution};
use super::own_writes::OwnWrites;
use super::record::{Attributes, Record};
use super::scope::{self, Rebuilt};
use crate::change::{Author, Change, ChangeKind, Job, Place, Writing};
use crate::paths::is_at_or_below;

/// A larger file is not copied just because it is opened for update, or for appending. Copying this much
/// takes some ten milliseconds.
const LARGEST_COPIED_FOR_UPDATE: u64 = 16 << 20;
const LARGEST_COPIED_FOR_APPEND: u64 = 256 << 10;
/// How much of a tree that is moved into the workspace is noted, so that undo takes it out again.
const MAX_ARRIVALS: usize = 20_000;

/// Who is being recorded.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// A command. No more than this many bytes are kept.
    Command { most_bytes: Option<u64> },
    /// The undo of this record, of which everything is kept.
    Undo(u64),
}

/// What the broker must do with a change.
pub(crate) enum Next {
    GoOn,
    /// Let it through from a job on this queue, which runs once the old content has been copied.
    WaitFor(Sender<Job>),
    /// Fail it as a move between file systems. Programs then copy and delete, which can be undone.
    CopyInstead,
}

/// How something in a rebuilt directory was destroyed.
#[derive(PartialEq)]
enum Damage {
    /// The directory is named as not kept only if all of it goes.
    ByItsTool,
    Named,
}

pub(crate) struct Recorder {
    history: History,
    purpose: Purpose,
    /// The workspace, and then the git directory outside it if there is one.
    roots: Vec<PathBuf>,
    git_directory: PathBuf,
    device: u64,
    log: Log,
    /// Made at the first change. An error if the store cannot be written.
    storage: Option<Result<(Draft, Images), NotKeptReason>>,
    directories: HashMap<FileId, usize>,
    names: HashMap<(usize, OsString), usize>,
    /// The originals that a later change can still destroy, with the name that first led to each.
    originals: HashMap<FileId, (usize, usize)>,
    /// Directories that were removed, whose inode another may have by now, each with its last path.
    removed: HashMap<FileId, PathBuf>,
    /// `None` once something of the user's has been moved into one, so that nothing is skipped any more.
    rebuilt: Option<Rebuilt>,
    /// The rebuilt directories in which something was destroyed.
    damaged: HashMap<PathBuf, Damage>,
    /// When the command made its first change.
    began: (i64, i64),
    own_writes: OwnWrites,
    /// The files with several names that the command touched. A change shows under each of those names.
    linked: HashSet<FileId>,
    /// Why something could not be kept, if anything could not.
    pub(super) first_loss: Option<(PathBuf, NotKeptReason)>,
}

impl Recorder {
    pub(crate) fn for_command(
        history: History,
        outer_git_directory: Option<&Path>,
        most_bytes: Option<u64>,
    ) -> Self {
        Self::new(history, outer_git_directory, Purpose::Command { most_bytes })
    }

    pub(super) fn new(history: History, outer_git_directory: Option<&Path>, purpose: Purpose) -> Self {
        let workspace = history.workspace.clone();
        Self {
            git_directory: outer_git_directory.map_or_else(|| workspace.join(".git"), Path::to_owned),
            device: nix::sys::stat::stat(&workspace).map_or(0, |status| status.st_dev),
            roots: [workspace].into_iter().chain(outer_git_directory.map(Path::to_owned)).collect(),
            rebuilt: matches!(purpose, Purpose::Command { .. }).then(Rebuilt::default),
            history,
            purpose,
            log: Log::default(),
            storage: None,
            directories: HashMap::new(),
            names: HashMap::new(),
            originals: HashMap::new(),
            removed: HashMap::new(),
            damaged: HashMap::new(),
            began: clock_gettime(ClockId::CLOCK_REALTIME).map_or((0, 0), |now| (now.tv_sec(), now.tv_nsec())),
            own_writes: OwnWrites::default(),
            linked: HashSet::new(),
            first_loss: None,
        }
    }

    /// Whether this change would take one of git's objects from the workspace's own repository. One that
    /// the command made itself does not count.
    pub(crate) fn destroys_git_object(&self, change: &Change) -> bool {
        let is_object = |place: &Place| {
            let inside = place
                .path
                .strip_prefix(&self.git_directory)
                .ok()
                .and_then(|it| it.strip_prefix("objects").ok());
            let is_named_by_hash =
                place.name().len() >= 38 && !place.name().as_encoded_bytes().starts_with(b".tmp");
            let is_own = || {
                self.directory_of(place)
                    .and_then(|directory| self.names.get(&(directory, place.name().into())))
            };
            inside.is_some()
                && is_named_by_hash
                && place.is_file()
                && is_own().is_none_or(|name| self.log.names[*name].original.is_some())
        };
        match &change.kind {
            ChangeKind::Remove | ChangeKind::Write(Writing::Overwrite) => is_object(&change.place),
            _ => false,
        }
    }

    /// Notes a change. A failure to keep something does not stop it, and is named in the result.
    ///
    /// `may_be_removed` says that wardsh itself may take the new file away again, as from a protected path.
    pub(crate) fn before(&mut self, change: &Change, author: Option<Author>, may_be_removed: bool) -> Next {
        let (place, from) = (&change.place, change.source());
        let is_covered = self.covers(place, author);
        if !is_covered && !from.is_some_and(|from| self.covers(from, author)) {
            self.note_skipped(change, author);
            return Next::GoOn;
        }
        let name = self.touch(place, author);
        match &change.kind {
            ChangeKind::Write(_) if place.status.is_none() => self.note_marker(place),
            ChangeKind::Write(writing) => {
                self.keep_before_write(place, *writing);
                self.note_write_to_other_names(place);
            }
            ChangeKind::Remove => self.keep_before_removal(place, name),
            ChangeKind::Link { from } => drop(self.touch(from, author)),
            ChangeKind::Move { from, is_exchange } => {
                let source = self.touch(from, author);
                let is_leaving = name.is_none() || may_be_removed;
                if name.is_none() && from.is_directory() {
                    return Next::CopyInstead;
                } else if is_leaving || matches!(self.content_at(from), Some((_, _, Content::AtStart(_)))) {
                    self.keep_before_write(from, Writing::Overwrite);
                }
                match is_exchange {
                    true if source.is_none() => self.keep_before_write(place, Writing::Overwrite),
                    true => {}
                    false => self.keep_before_removal(place, name),
                }
                self.note_move(from, place, source.is_none(), is_covered);
                if let Some(author) = author.filter(|_| from.is_directory()) {
                    self.own_writes.note_move(&from.path, &place.path, author);
                }
            }
            ChangeKind::MakeDirectory | ChangeKind::MakeLink(_) | ChangeKind::MakeNode | ChangeKind::Mode => {
            }
        }
        let can_destroy = place.status.is_some() || from.is_some();
        let Some(Ok((draft, images))) = &mut self.storage else { return Next::GoOn };
        draft.flush();
        images.queue().filter(|_| can_destroy).map_or(Next::GoOn, Next::WaitFor)
    }

    /// The record, if anything changed. It is stored unless the store cannot be written.
    pub(crate) fn finish(mut self, command: impl FnOnce() -> String) -> Option<Record> {
        let attribution = Attribution::Watched { done: self.own_writes.stop(), linked: self.linked };
        let draft = self.storage.take()?.map(|(draft, _)| draft);
        let directory = draft.as_ref().map(|draft| draft.directory.clone()).unwrap_or_default();
        let net = net_change::of(&self.log, &self.history.workspace, &directory, &attribution);
        self.history.finish(draft, net, Some(command))
    }

    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.roots.iter().find(|root| is_at_or_below(path, root) && path != *root).map(PathBuf::as_path)
    }

    fn covers(&mut self, place: &Place, author: Option<Author>) -> bool {
        let in_git = is_at_or_below(&place.path, &self.git_directory)
            .then(|| place.path.strip_prefix(&self.git_directory));
        let is_left_to_git = matches!(in_git, Some(Ok(inside)) if scope::is_git_bookkeeping(inside) && !self.is_new_repository())
            && author.is_some_and(Author::is_git);
        self.root_of(&place.path).is_some() && !is_left_to_git && self.rebuilt_directory_of(place).is_none()
    }

    /// Whether the command made the workspace's git directory, so that undo takes all of it away.
    fn is_new_repository(&self) -> bool {
        let workspace =
            self.log.directories.iter().take(2).position(|it| it.is_root && it.path.is_relative());
        let name = workspace.and_then(|workspace| self.names.get(&(workspace, ".git".into())));
        name.is_some_and(|name| self.log.names[*name].original.is_none())
    }

    fn rebuilt_directory_of<'p>(&mut self, place: &'p Place) -> Option<&'p Path> {
        let root = &self.roots[0];
        let directory = place.path.parent().filter(|parent| is_at_or_below(parent, root))?;
        self.rebuilt.as_mut()?.holding(root, directory)
    }

    /// Notes a change that is not recorded. If it is in a rebuilt directory and destroys something that was
    /// there before, that directory is named as not kept, unless its tool is just rebuilding it.
    fn note_skipped(&mut self, change: &Change, author: Option<Author>) {
        let can_destroy = matches!(
            change.kind,
            ChangeKind::Remove | ChangeKind::Write(Writing::Overwrite) | ChangeKind::Move { .. }
        );
        let is_old = change.place.status.is_some_and(|status| change_time(&status) <= self.began);
        let Some(directory) = self.rebuilt_directory_of(&change.place).filter(|_| can_destroy && is_old)
        else {
            return;
        };
        if self.damaged.get(directory) == Some(&Damage::Named) {
            return;
        }
        let is_by_hand = author.is_some_and(|author| scope::FILE_TOOLS.contains(&&*author.program()));
        self.damaged.insert(directory.to_owned(), if is_by_hand { Damage::Named } else { Damage::ByItsTool });
        if let (true, Ok(place)) = (is_by_hand, Place::on_host(directory)) {
            self.touch(&place, None);
            self.mark_as_damaged(&place);
        }
    }

    fn mark_as_damaged(&mut self, directory: &Place) {
        let id = directory.status.map(|status| file_id(&status, self.device));
        if let Some((position, _)) = id.and_then(|id| self.originals.get(&id).copied()) {
            let original = self.log.originals[position].clone();
            self.write(Row::Original(
                position,
                Original { kind: Kind::Directory { has_lost_content: true }, ..original },
            ));
        }
    }

    /// A directory that the command made becomes a rebuilt one with its marker.
    fn note_marker(&mut self, place: &Place) {
        let is_new = || {
            fstat(&place.directory).is_ok_and(|it| !self.originals.contains_key(&file_id(&it, self.device)))
        };
        if let (true, Some(directory)) = (scope::is_marker(&place.path) && is_new(), place.path.parent())
            && let Some(rebuilt) = &mut self.rebuilt
        {
            rebuilt.mark(directory);
        }
    }

    fn note_move(&mut self, from: &Place, to: &Place, is_from_outside: bool, is_covered: bool) {
        let is_original =
            from.status.is_some_and(|it| self.originals.contains_key(&file_id(&it, self.device)));
        let becomes_rebuilt = !is_covered && self.root_of(&to.path).is_some()
            || from.is_directory() && scope::is_rebuildable(&to.path);
        if is_original
            && becomes_rebuilt
            && !scope::is_rebuildable(&from.path)
            && self.rebuilt_directory_of(from).is_none()
        {
            self.rebuilt = None;
        }
        if !from.is_directory() {
            return;
        }
        if let Some(rebuilt) = &mut self.rebuilt {
            [&from.path, &to.path].into_iter().for_each(|tree| rebuilt.forget(tree));
        }
        if is_from_outside {
            self.note_arrival(&from.path, &to.path);
        }
    }

    /// Notes every name in a tree that comes from outside as one that did not exist.
    fn note_arrival(&mut self, from: &Path, to: &Path) {
        let (mut pending, last) =
            (vec![(from.to_owned(), to.to_owned())], self.log.names.len() + MAX_ARRIVALS);
        while let Some((from, to)) = pending.pop().filter(|_| self.log.names.len() < last) {
            let Some(status) =
                from.symlink_metadata().ok().filter(|it| it.is_dir()).and(nix::sys::stat::lstat(&from).ok())
            else {
                continue;
            };
            let directory = self.add_directory(file_id(&status, self.device), self.stored(&to), false);
            for entry in from.read_dir().into_iter().flatten().flatten() {
                self.add_name(directory, &entry.file_name(), None, true);
                pending.push((entry.path(), to.join(entry.file_name())));
            }
        }
    }

    /// Makes sure that the log has this name's first state. `None` for a place outside the roots.
    fn touch(&mut self, place: &Place, author: Option<Author>) -> Option<usize> {
        self.root_of(&place.path)?;
        self.open_storage();
        let directory = self.ensure_directory(&place.directory, place.path.parent()?)?;
        let known = self.names.get(&(directory, place.name().into())).copied();
        let name = known.unwrap_or_else(|| {
            let original = self.ensure_original(place, self.log.names.len());
            self.add_name(directory, place.name(), original, true)
        });
        let id = place.status.map(|status| file_id(&status, self.device));
        self.linked.extend(id.filter(|_| place.is_file() && place.status.is_some_and(|it| it.st_nlink > 1)));
        let done = author
            .filter(|_| !place.is_directory())
            .and_then(|it| self.own_writes.begin(name, &place.path, it))
            .filter(|_| id.is_none_or(|id| !self.linked.contains(&id)));
        let row = &self.log.names[name];
        if let Some(status) = place.status.filter(|it| done.is_some_and(|done| done.is_outdated_by(it))) {
            // Someone else's version is about to be destroyed, so it is the one to keep.
            let row = row.clone();
            self.originals.remove(&file_id(&status, self.device));
            let original = self.ensure_original(place, name);
            self.write(Row::Name(name, Name { original, is_shared: true, ..row }));
        } else if !row.is_touched {
            self.write(Row::Name(name, Name { is_touched: true, ..row.clone() }));
        }
        Some(name)
    }

    fn directory_of(&self, place: &Place) -> Option<usize> {
        self.directories.get(&file_id(&fstat(&place.directory).ok()?, self.device)).copied()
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
            return Some(self.add_directory(id, self.stored(path), true));
        }
        let place = Place::on_host(path).ok()?;
        let parent = self.ensure_directory(&place.directory, path.parent()?)?;
        if !self.names.contains_key(&(parent, place.name().into())) {
            let original = self.ensure_original(&place, self.log.names.len());
            self.add_name(parent, place.name(), original, false);
        }
        let (parent, name) = match self.originals.get(&id).map(|(_, name)| &self.log.names[*name]) {
            Some(first) => (first.directory, &*first.name),
            None => (parent, place.name().as_ref()),
        };
        Some(self.add_directory(id, self.log.directories[parent].path.join(name), false))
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
        self.write(Row::Original(position, Original { id, attributes, kind, other_names }));
        if self.removed.remove(&id).is_some() {
            self.directories.remove(&id);
        }
        self.originals.insert(id, (position, name));
        Some(position)
    }

    fn add_directory(&mut self, id: FileId, path: PathBuf, is_root: bool) -> usize {
        self.directories.insert(id, self.log.directories.len());
        self.write(Row::Directory(Directory { id, path: (&path).into(), is_root }));
        self.log.directories.len() - 1
    }

    fn add_name(
        &mut self,
        directory: usize,
        name: &OsStr,
        original: Option<usize>,
        is_touched: bool,
    ) -> usize {
        let position = self.log.names.len();
        self.names.insert((directory, name.into()), position);
        self.write(Row::Name(
            position,
            Name { directory, name: name.into(), original, is_touched, is_shared: false },
        ));
        position
    }

    /// A path as the log has it: relative if it is in the workspace.
    fn stored(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.roots[0]).unwrap_or(path).to_owned()
    }

    /// If the file at `place` is an original: its row, its old stamp and where its old content is.
    fn content_at(&self, place: &Place) -> Option<(usize, Stamp, &Content)> {
        let (position, _) =
            *self.originals.get(&file_id(place.status.as_ref().filter(|_| place.is_file())?, self.device))?;
        let Kind::File { stamp, content, .. } = &self.log.originals[position].kind else { return None };
        Some((position, *stamp, content))
    }

    fn keep_before_write(&mut self, place: &Place, writing: Writing) {
        let Some((position, stamp, content)) = self.content_at(place) else { return };
        let (is_intact, bytes) =
            place.status.map_or((false, 0), |it| (Stamp::of(&it) == stamp, images::disk_bytes(&it)));
        let is_alone = self.log.originals[position].other_names == OtherNames::None;
        match (content, writing) {
            (Content::Copied | Content::NotKept(_), _) | (Content::AtStart(_), Writing::Append) => {}
            (Content::AtRisk, _) if !is_intact => {}
            (Content::InPlace, Writing::Append) if bytes > LARGEST_COPIED_FOR_APPEND && is_alone => {
                let sample = fingerprint::open(place).and_then(|file| images::sample(&file, stamp.size()));
                self.keep(position, place, |_| sample.map_or(Content::AtRisk, Content::AtStart));
            }
            (Content::AtRisk, Writing::Update) => {}
            (Content::InPlace | Content::AtStart(_), Writing::Update)
                if bytes > LARGEST_COPIED_FOR_UPDATE =>
            {
                self.keep(position, place, |images| {
                    images.clone_if_possible(position, place, stamp).unwrap_or(Content::AtRisk)
                });
            }
            _ => self.keep(position, place, |images| images.copy(position, place, stamp)),
        }
    }

    fn note_write_to_other_names(&mut self, place: &Place) {
        let Some((position, ..)) = self.content_at(place) else { return };
        let original = &self.log.originals[position];
        if original.other_names == OtherNames::Unchanged {
            self.write(Row::Original(
                position,
                Original { other_names: OtherNames::Written, ..original.clone() },
            ));
        }
    }

    fn keep_before_removal(&mut self, place: &Place, name: Option<usize>) {
        let Some((status, name)) = place.status.zip(name) else { return };
        let id = file_id(&status, self.device);
        if place.is_directory() {
            self.removed.insert(id, place.path.clone());
            if self.damaged.contains_key(&place.path) {
                self.mark_as_damaged(place);
            }
            return;
        }
        match self.content_at(place) {
            Some((position, stamp, Content::InPlace | Content::AtRisk)) if stamp == Stamp::of(&status) => {
                let is_git_object = place.path.ancestors().any(|above| above.ends_with(".git/objects"));
                let parent = self.log.names[name].directory;
                self.keep(position, place, |images| {
                    images.keep_deleted(position, place, parent, is_git_object)
                });
            }
            Some((_, _, Content::InPlace | Content::AtStart(_))) => {
                self.keep_before_write(place, Writing::Overwrite)
            }
            _ => {}
        }
        // Another file may get its inode, unless the image holds on to that.
        if status.st_nlink == 1 && !matches!(self.content_at(place), Some((_, _, Content::Linked))) {
            self.originals.remove(&id);
        }
    }

    /// Keeps an original's content in the way that `how` chooses, and logs where it is.
    fn keep(&mut self, position: usize, place: &Place, how: impl FnOnce(&mut Images) -> Content) {
        let kept = match &mut self.storage {
            Some(Ok((_, images))) => how(images),
            Some(Err(reason)) => Content::NotKept(*reason),
            None => Content::NotKept(NotKeptReason::Failed),
        };
        if let Content::NotKept(reason) = kept {
            self.first_loss.get_or_insert((place.path.clone(), reason));
        }
        let mut original = self.log.originals[position].clone();
        if let Kind::File { content, .. } = &mut original.kind {
            *content = kept;
        }
        self.write(Row::Original(position, original));
    }

    /// Starts the record, if that has not been tried. Returns whether it can be written.
    pub(super) fn open_storage(&mut self) -> bool {
        let open = || {
            let (undoes, most_bytes, copying) = match self.purpose {
                Purpose::Command { most_bytes } => (None, most_bytes, Copying::InBackground),
                Purpose::Undo(id) => (Some(id), None, Copying::AtOnce),
            };
            let draft = self.history.begin(undoes)?;
            Images::new(&draft.directory, most_bytes, copying).map(|images| (draft, images))
        };
        if self.storage.is_none() {
            self.storage = Some(open().map_err(|error| NotKeptReason::of(&error)));
        }
        matches!(self.storage, Some(Ok(_)))
    }

    fn write(&mut self, row: Row) {
        if let Some(Ok((draft, _))) = &mut self.storage {
            draft.push(&row);
        }
        self.log.apply(row);
    }
}
