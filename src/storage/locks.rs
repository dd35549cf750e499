//! The locks that keep cleaning away from directories that are in use.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg, OFlag};

use super::inventory::{JOURNAL, Stored, UNDO, WATCHED, entries, is_named};
use super::marker;
use crate::paths::open_exact_with;

/// Runs take the lock on the records directory briefly, when a command starts and ends.
const MAX_WAIT_FOR_RECORDS: Duration = Duration::from_millis(500);

/// Unlocks when dropped. Closing the file is not enough if another thread has forked meanwhile.
pub(crate) type Lock = Flock<File>;

/// Tries a non-blocking `kind` of lock until `patience` runs out, and then fails with `WouldBlock`.
pub(super) fn lock(mut file: File, kind: FlockArg, patience: Duration) -> io::Result<Lock> {
    let start = Instant::now();
    loop {
        file = match Flock::lock(file, kind) {
            Ok(lock) => return Ok(lock),
            Err((file, Errno::EWOULDBLOCK)) if start.elapsed() < patience => file,
            Err((_, errno)) => return Err(errno.into()),
        };
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Locks a file or directory exclusively. `None` if it does not exist.
fn lock_existing(path: &Path, patience: Duration) -> io::Result<Option<Lock>> {
    match open_exact_with(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK) {
        Err(Errno::ENOENT) => Ok(None),
        opened => lock(opened?.into(), FlockArg::LockExclusiveNonblock, patience).map(Some),
    }
}

/// Takes the lock under which runs change a records directory.
pub(super) fn lock_records(records: &Path) -> io::Result<Option<Lock>> {
    lock_existing(records, MAX_WAIT_FOR_RECORDS)
}

/// Proof that no run uses a workspace's directories. One that starts waits until this is dropped.
pub(crate) struct Exclusive {
    _locks: Vec<Lock>,
}

impl Exclusive {
    /// Fails with `WouldBlock` if the directories are in use.
    pub(super) fn take(stored: &Stored) -> io::Result<Self> {
        // An unmarked directory gets an empty marker, for a run that starts now to wait on.
        stored.directories().try_for_each(|directory| marker::open(directory).map(drop))?;
        Self::take_existing(stored)
    }

    /// Whether a command, a shell or an undo uses the directories now. Changes nothing.
    pub(crate) fn is_in_use(stored: &Stored) -> bool {
        Self::take_existing(stored).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn take_existing(stored: &Stored) -> io::Result<Self> {
        let mut locks = Vec::new();
        for directory in stored.directories() {
            locks.extend(lock_existing(&directory.join(marker::FILE_NAME), Duration::ZERO)?);
        }
        if let Some(records) = &stored.records {
            locks.extend(lock_records(records)?);
            // `wardsh undo`, and a version of wardsh without markers, lock only these.
            let watched = entries(records)?.into_iter().filter(|path| is_named(path, WATCHED));
            let journals = entries(&records.join(UNDO))?.into_iter().filter(|record| record.is_dir());
            for path in watched.chain(journals.map(|record| record.join(JOURNAL))).chain([records.join(UNDO)])
            {
                lock_existing(&path, Duration::ZERO)?;
            }
        }
        Ok(Self { _locks: locks })
    }
}
