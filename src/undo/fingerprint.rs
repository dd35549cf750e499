//! Tells whether a file is still the one that a record means, mostly without reading it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{FileStat, Mode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::change::Place;
use crate::git;
use crate::paths::open_for_reading;
use crate::store::journal::{self, Lines};

const SMALL_BYTES: u64 = 4096;
pub(super) const MAX_INDEX_BYTES: u64 = 256 << 20;

/// A file's size and time of last change, in seconds and nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(super) struct Stamp(pub(super) u64, pub(super) i64, pub(super) i64);

/// A content is the same if its stamp is, or else its digest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Fingerprint {
    /// Only records of format 1 lack it.
    pub(super) stamp: Option<Stamp>,
    /// Only small files get one, and git's index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) digest: Option<String>,
}

/// For a stamp, the earlier ones that files with the same content had.
///
/// A file gets a new time when undo puts it back, or when a command writes what it held already. Older
/// records must still know it then.
pub(super) struct Aliases(HashMap<Stamp, Vec<Stamp>>);

impl Stamp {
    pub(super) fn of(status: &FileStat) -> Self {
        Self(status.st_size as u64, status.st_mtime, status.st_mtime_nsec)
    }

    pub(super) fn size(self) -> u64 {
        self.0
    }

    /// Gives `file` this time.
    pub(super) fn set_on(self, file: &File) -> io::Result<()> {
        let time = nix::sys::time::TimeSpec::new(self.1, self.2);
        Ok(nix::sys::stat::futimens(file, &time, &time)?)
    }
}

impl Fingerprint {
    /// Whether the regular file at `place` has this content.
    pub(super) fn fits(&self, place: &Place, aliases: &Aliases) -> bool {
        let Some(now) = place.status.as_ref().filter(|_| place.is_file()).map(Stamp::of) else {
            return false;
        };
        let may_be_equal = is_index(&place.path) || self.stamp.is_none_or(|stamp| stamp.size() == now.size());
        self.stamp.is_some_and(|stamp| aliases.lead_to(now, stamp))
            || may_be_equal && self.digest.is_some() && open(place).and_then(digest).ok() == self.digest
    }
}

impl Aliases {
    const FILE_NAME: &str = "aliases.jsonl";
    const MAX_BYTES: u64 = 8 << 20;

    pub(super) fn read(directory: &Path) -> Self {
        let mut aliases = Self(HashMap::new());
        let text = std::fs::read(directory.join(Self::FILE_NAME)).unwrap_or_default();
        for (new, old) in journal::parse(&text).flatten() {
            aliases.0.entry(new).or_default().push(old);
        }
        aliases
    }

    /// Stores pairs of a new stamp and an old one. If that fails, an undo may only ask for `--force`.
    pub(super) fn add(directory: &Path, pairs: &[(Stamp, Stamp)]) {
        if pairs.is_empty() {
            return;
        }
        let (path, mut lines) = (directory.join(Self::FILE_NAME), Lines::default());
        if path.metadata().is_ok_and(|file| file.len() > Self::MAX_BYTES) {
            let _ = std::fs::remove_file(&path);
        }
        pairs.iter().for_each(|pair| lines.push(pair));
        let file = File::options().append(true).open(&path).or_else(|_| crate::store::make_file(&path));
        let _ = file.and_then(|file| lines.write_to(&file));
    }

    fn lead_to(&self, now: Stamp, wanted: Stamp) -> bool {
        let (mut known, mut next) = (vec![now], 0);
        while let Some(stamp) = known.get(next).copied().filter(|stamp| *stamp != wanted) {
            let earlier = self.0.get(&stamp).into_iter().flatten();
            known.extend(Vec::from_iter(earlier.filter(|stamp| !known.contains(stamp)).copied()));
            next += 1;
        }
        next < known.len()
    }
}

/// Opens a regular file for reading.
pub(super) fn open(place: &Place) -> io::Result<File> {
    let file = open_unchecked(place)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Opens whatever is at `place` for reading. It follows no link, and never waits for a FIFO.
pub(super) fn open_unchecked(place: &Place) -> io::Result<File> {
    let at = |flags| {
        openat(&place.directory, place.name(), flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())
    };
    match at(OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY) {
        Err(nix::errno::Errno::EACCES) => open_for_reading(&at(OFlag::O_PATH)?.into()),
        opened => Ok(opened?.into()),
    }
}

/// The digest of some content. For one of git's indexes, only what is staged counts.
pub(super) fn digest(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut start) = (Sha256::new(), Vec::new());
    (&mut content).take(SMALL_BYTES).read_to_end(&mut start)?;
    if start.starts_with(b"DIRC") {
        (&mut content).take(MAX_INDEX_BYTES).read_to_end(&mut start)?;
    }
    if let Some(staged) = git::staged_digest(&start) {
        return Ok(staged);
    }
    io::copy(&mut start.chain(content), &mut hasher)?;
    Ok(hexadecimal(&hasher.finalize()))
}

/// Like `digest`, for content that is in memory.
pub(super) fn digest_of_small(content: &[u8]) -> String {
    git::staged_digest(content).unwrap_or_else(|| hexadecimal(&Sha256::digest(content)))
}

fn hexadecimal(digest: &sha2::digest::Output<Sha256>) -> String {
    format!("{digest:x}")
}

pub(super) fn is_index(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/index")
        && super::scope::inside_git_directory(path).is_some()
}
