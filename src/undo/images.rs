//! Keeps files' old contents in a record's directory: by a hard link where that is safe, else by a copy.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use nix::fcntl::AtFlags;
use sha2::{Digest, Sha256};

use super::NotKeptReason;
use super::fingerprint::{self, Stamp};
use super::log::{Bytes, Content};
use super::scope::{inside_git_directory, is_among_objects};
use crate::change::{Job, Place};
use crate::paths::open_exact;
use crate::store::{self, Space};

/// A smaller file is kept without asking how full the disk is, until such files add up to this too.
const SMALL_BYTES: u64 = 256 << 10;
/// Reading a file this small into the journal takes less time than linking it, or than waking the thread that
/// copies. Such contents stay in memory until the command ends, so their sum is bounded.
const LARGEST_READ_FOR_DELETE: u64 = 4 << 10;
const LARGEST_READ: u64 = 32 << 10;
const MAX_READ_BYTES: u64 = 32 << 20;
/// The image that holds all of those contents once the command has ended.
pub(super) const PACK: &str = "00";
const SAMPLE_BYTES: u64 = 4096;

/// Where copies are made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copying {
    /// On a thread of their own, while the broker goes on receiving calls.
    InBackground,
    AtOnce,
}

pub(super) struct Images {
    path: PathBuf,
    directory: OwnedFd,
    most_bytes: Option<u64>,
    kept_bytes: u64,
    /// How many of those are in the journal.
    read_bytes: u64,
    /// `kept_bytes` when the disk was last found to have room.
    checked_at: Option<u64>,
    copying: Copying,
    /// The last directory that was linked from, as wardsh sees it.
    last_parent: Option<(usize, Rc<OwnedFd>)>,
    copier: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    unfinished: AtomicUsize,
    is_cancelled: AtomicBool,
}

impl Images {
    pub(super) fn new(path: &Path, most_bytes: Option<u64>, copying: Copying) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            directory: open_exact(path)?,
            most_bytes,
            kept_bytes: 0,
            read_bytes: 0,
            checked_at: None,
            copying,
            last_parent: None,
            copier: None,
            progress: Arc::default(),
        })
    }

    /// Keeps a file that is about to lose its last name. `parent` identifies its directory.
    ///
    /// A link is enough if nothing can change the file afterwards.
    pub(super) fn keep_deleted(&mut self, number: usize, place: &Place, parent: usize) -> Content {
        let Some(status) = place.status else { return Content::NotKept(NotKeptReason::Failed) };
        let size = status.st_size as u64;
        let is_written = || fingerprint::open_unchecked(place).map_or(true, store::has_writer);
        let is_git_object = || inside_git_directory(&place.path).is_some_and(is_among_objects);
        if !(size <= LARGEST_READ_FOR_DELETE && self.may_read(size))
            && (is_git_object() || status.st_nlink == 1 && !is_written())
        {
            if let Err(reason) = self.check_room(disk_bytes(&status), 0) {
                return Content::NotKept(reason);
            }
            if self.link(number, place, parent).is_ok() {
                self.kept_bytes += disk_bytes(&status);
                return Content::Linked;
            }
        }
        self.copy(number, place, Stamp::of(&status))
    }

    fn link(&mut self, number: usize, place: &Place, parent: usize) -> nix::Result<()> {
        // The command's own handle may be on another mount, from which nothing can be linked.
        let known = self.last_parent.take().filter(|(last, _)| *last == parent);
        let parent =
            known.map_or_else(|| Place::on_host(&place.path).map(|it| (parent, it.directory)), Ok)?;
        let (_, from) = self.last_parent.insert(parent);
        nix::unistd::linkat(&*from, place.name(), &self.directory, &*number.to_string(), AtFlags::empty())
    }

    /// Copies as much of the file as `stamp` says it had. In the background, the change must wait for `queue`.
    pub(super) fn copy(&mut self, number: usize, place: &Place, stamp: Stamp) -> Content {
        let bytes = place.status.as_ref().map_or(0, disk_bytes).min(stamp.size());
        if let Err(reason) = self.check_room(bytes, bytes) {
            return Content::NotKept(reason);
        }
        if self.may_read(stamp.size()) {
            return self.read(place, stamp.size()).unwrap_or(Content::NotKept(NotKeptReason::Failed));
        }
        let Ok(file) = fingerprint::open(place) else { return Content::NotKept(NotKeptReason::Failed) };
        let (image, progress) = (self.path.join(number.to_string()), Arc::clone(&self.progress));
        let copy = move || {
            let is_cancelled = || progress.is_cancelled.load(SeqCst);
            write_image(&image, stamp, |copy| store::copy_file(&file, copy, stamp.size(), &is_cancelled))
        };
        let is_started = match self.copying {
            Copying::AtOnce => copy().is_ok(),
            // If it fails there is no image, which is noticed when the command has ended.
            Copying::InBackground => self.start(Box::new(move || drop(copy()))).is_ok(),
        };
        self.kept_bytes += bytes;
        if is_started { Content::Copied } else { Content::NotKept(NotKeptReason::Failed) }
    }

    /// An undo keeps only images, since it must know at once if the disk has no room.
    fn may_read(&self, size: u64) -> bool {
        self.copying == Copying::InBackground
            && size <= LARGEST_READ
            && self.read_bytes + size <= MAX_READ_BYTES
    }

    fn read(&mut self, place: &Place, size: u64) -> io::Result<Content> {
        let mut bytes = vec![0; size as usize];
        // Reading at an offset fails on a FIFO that has taken the file's place.
        fingerprint::open_unchecked(place)?.read_exact_at(&mut bytes, 0)?;
        (self.kept_bytes, self.read_bytes) = (self.kept_bytes + size, self.read_bytes + size);
        Ok(Content::Small(Bytes(bytes.into())))
    }

    /// Keeps a large file only if its blocks can be shared, which copies no data.
    pub(super) fn clone_if_possible(
        &mut self,
        number: usize,
        place: &Place,
        stamp: Stamp,
    ) -> Option<Content> {
        let (file, bytes) = (fingerprint::open(place).ok()?, disk_bytes(place.status.as_ref()?));
        self.check_room(bytes, 0).ok().filter(|()| stamp.size() <= Space::largest_file())?;
        write_image(&self.path.join(number.to_string()), stamp, |clone| store::clone_file(&file, clone))
            .ok()?;
        self.kept_bytes += bytes;
        Some(Content::Copied)
    }

    fn check_room(&mut self, bytes: u64, written: u64) -> Result<(), NotKeptReason> {
        let total = self.kept_bytes + bytes;
        if self.most_bytes.is_some_and(|most| total > most) {
            return Err(NotKeptReason::TooLarge);
        }
        if self.checked_at.is_none_or(|checked| total - checked > SMALL_BYTES) {
            // An undo must keep what it replaces, and so takes what room there is.
            if self.copying == Copying::InBackground && !Space::at(&self.path).allows(total, written) {
                return Err(NotKeptReason::DiskFull);
            }
            self.checked_at = Some(self.kept_bytes);
        }
        Ok(())
    }

    fn start(&mut self, job: Job) -> io::Result<()> {
        if self.copier.is_none() {
            let (sender, jobs) = mpsc::channel::<Job>();
            let thread = std::thread::Builder::new().spawn(move || jobs.into_iter().for_each(|job| job()))?;
            self.copier = Some((sender, thread));
        }
        self.progress.unfinished.fetch_add(1, SeqCst);
        let progress = Arc::clone(&self.progress);
        let counted = move || {
            job();
            progress.unfinished.fetch_sub(1, SeqCst);
        };
        let sent = self.copier.as_ref().and_then(|(sender, _)| sender.send(Box::new(counted)).ok());
        sent.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    /// While copies are being made: a queue whose next job runs once they are done.
    pub(super) fn queue(&self) -> Option<mpsc::Sender<Job>> {
        let (sender, _) = self.copier.as_ref().filter(|_| self.progress.unfinished.load(SeqCst) > 0)?;
        Some(sender.clone())
    }

    /// Gives up the copies that are still under way. The calls that waited for them never happened.
    pub(super) fn stop(&mut self) {
        self.progress.is_cancelled.store(true, SeqCst);
        if let Some((sender, thread)) = self.copier.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Drop for Images {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Writes an image under another name first, so that one that exists is whole. It gets the original's time.
fn write_image(image: &Path, stamp: Stamp, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = image.with_extension("draft");
    let file = store::make_file(&draft)?;
    let written =
        fill(&file).and_then(|()| stamp.set_on(&file)).and_then(|()| std::fs::rename(&draft, image));
    written.inspect_err(|_| drop([&draft, image].map(std::fs::remove_file)))
}

/// What a file takes on the disk, so without its holes.
pub(super) fn disk_bytes(status: &libc::stat) -> u64 {
    (status.st_blocks as u64 * 512).min(status.st_size as u64)
}

/// A digest of the first and last few KiB of a file's first `length` bytes.
pub(super) fn sample(file: &File, length: u64) -> io::Result<String> {
    let (mut hasher, mut bytes) = (Sha256::new(), vec![0; SAMPLE_BYTES.min(length) as usize]);
    for start in [0, length - bytes.len() as u64] {
        file.read_exact_at(&mut bytes, start)?;
        hasher.update(&bytes);
    }
    Ok(format!("{:x}", hasher.finalize()))
}
