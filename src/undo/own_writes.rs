//! Finds out when a command was done with each file, so that a later change is known to be someone else's.
//!
//! The broker sees a file being opened, but not being written or closed. So a thread looks every few
//! milliseconds at which files the command's processes have open.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crate::change::Author;

/// The time between two looks, which grows while the command touches nothing new.
const SHORTEST_PAUSE: Duration = Duration::from_millis(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct OwnWrites {
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

/// Files are known by their position in the log's table of names.
#[derive(Default)]
struct State {
    in_use: HashMap<usize, Use>,
    done: HashMap<usize, Done>,
    /// The thread is in a long pause, and must be woken for a new file.
    is_resting: bool,
    has_news: bool,
    is_stopped: bool,
}

struct Use {
    path: PathBuf,
    thread: i32,
    since: Instant,
}

/// A file as it was when the command was done with it.
#[derive(Clone, Copy)]
pub(super) struct Done {
    time: SystemTime,
    /// Its inode and size. `None` if there was no file, or if that is not known.
    found: Option<(u64, i64)>,
}

impl Done {
    pub(super) fn by(time: SystemTime) -> Self {
        Self { time, found: None }
    }

    /// Whether the file has been written or replaced since. A new owner or an older time does not count,
    /// since a command can set those without the broker's knowledge.
    pub(super) fn is_outdated_by(self, status: &libc::stat) -> bool {
        let at = |seconds: i64, nanoseconds: i64| {
            SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
        };
        let (changed, written) =
            (at(status.st_ctime, status.st_ctime_nsec), at(status.st_mtime, status.st_mtime_nsec));
        match self.found {
            Some(found) => {
                found != (status.st_ino, status.st_size) || self.time < written && written <= changed
            }
            None => self.time < changed,
        }
    }
}

impl OwnWrites {
    /// Notes that the command is about to change a file. Returns how it last left that file, if it was done.
    pub(super) fn begin(&mut self, name: usize, path: &Path, author: Author) -> Option<Done> {
        if self.thread.is_none() {
            let state = Arc::clone(&self.state);
            self.thread = thread::Builder::new().spawn(move || watch(&state, author.guardian)).ok();
        }
        let mut state = locked(&self.state);
        state
            .in_use
            .insert(name, Use { path: path.to_owned(), thread: author.thread, since: Instant::now() });
        state.has_news = true;
        if let (true, Some(thread)) = (std::mem::take(&mut state.is_resting), &self.thread) {
            thread.thread().unpark();
        }
        state.done.remove(&name)
    }

    /// Follows the files in use when their directory is renamed.
    pub(super) fn note_move(&mut self, from: &Path, to: &Path) {
        for file in locked(&self.state).in_use.values_mut() {
            if let Ok(inside) = file.path.strip_prefix(from) {
                (file.path, file.since) = (to.join(inside), Instant::now());
            }
        }
    }

    /// Stops looking, and returns the files that the command was seen to be done with.
    pub(super) fn stop(&mut self) -> HashMap<usize, Done> {
        locked(&self.state).is_stopped = true;
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
        std::mem::take(&mut locked(&self.state).done)
    }
}

impl Drop for OwnWrites {
    fn drop(&mut self) {
        self.stop();
    }
}

fn watch(state: &Mutex<State>, guardian: i32) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let began = Instant::now();
        thread::park_timeout(pause);
        if locked(state).is_stopped {
            return;
        }
        let (looked, mut open, mut running) = (Instant::now(), HashSet::new(), HashSet::new());
        let has_seen_all = look_at(guardian, &mut open, &mut running).is_ok();
        let looking = looked.elapsed();
        let is_done = |it: &Use| {
            // A thread that is still running may not have got to its call yet.
            let has_made_call =
                it.since < began && !running.contains(&it.thread) || it.since + LONGEST_PAUSE < looked;
            has_seen_all && has_made_call && !open.contains(&it.path)
        };
        let closed: Vec<_> = locked(state)
            .in_use
            .iter()
            .filter(|(_, it)| is_done(it))
            .map(|(name, it)| (*name, it.path.clone()))
            .collect();
        // Without the lock, for which the broker would wait.
        let look = |(name, path): (usize, PathBuf)| {
            let found = nix::sys::stat::lstat(&path).ok().map(|status| (status.st_ino, status.st_size));
            (name, Done { time: SystemTime::now(), found })
        };
        let (closed, mut state) = (Vec::from_iter(closed.into_iter().map(look)), locked(state));
        for (name, done) in closed {
            if state.in_use.get(&name).is_some_and(|it| it.since < looked) {
                state.in_use.remove(&name);
                state.done.insert(name, done);
            }
        }
        // Looking takes no more than a twentieth of the time.
        let shortest = SHORTEST_PAUSE.max(looking * 20);
        pause = match (std::mem::take(&mut state.has_news), state.in_use.is_empty()) {
            (_, true) => Duration::MAX,
            (true, false) => shortest,
            (false, false) => (pause.min(LONGEST_PAUSE) * 2).min(LONGEST_PAUSE).max(shortest),
        };
        state.is_resting = pause > shortest;
    }
}

/// Adds the open files and the running threads of the processes below `parent`.
fn look_at(parent: i32, open: &mut HashSet<PathBuf>, running: &mut HashSet<i32>) -> io::Result<()> {
    let mut pending = vec![parent];
    while let Some(process) = pending.pop() {
        let entries = |name: &str| match std::fs::read_dir(format!("/proc/{process}/{name}")) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
            // The process may just have ended.
            listed => Ok(listed.into_iter().flatten().flatten()),
        };
        // Before its children, to which it may hand a file and then close it.
        if process != parent {
            open.extend(entries("fd")?.filter_map(|descriptor| descriptor.path().read_link().ok()));
        }
        for thread in entries("task")? {
            let read = |name: &str| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
            if read("stat").rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['R', 'D'])) {
                running.extend(thread.file_name().to_str().and_then(|id| id.parse::<i32>().ok()));
            }
            pending.extend(read("children").split_whitespace().filter_map(|id| id.parse::<i32>().ok()));
        }
    }
    Ok(())
}

fn locked(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
