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
    done_at: HashMap<usize, SystemTime>,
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

impl OwnWrites {
    /// Notes that the command is about to change a file. Returns when it was last done with it, if it was.
    pub(super) fn begin(&mut self, name: usize, path: &Path, author: Author) -> Option<SystemTime> {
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
        state.done_at.remove(&name)
    }

    /// Stops looking, and returns when the command was done with each file.
    pub(super) fn stop(&mut self) -> HashMap<usize, SystemTime> {
        locked(&self.state).is_stopped = true;
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
        std::mem::take(&mut locked(&self.state).done_at)
    }
}

impl Drop for OwnWrites {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Whether a file has been changed in any way since `time`.
pub(super) fn has_changed_since(status: &libc::stat, time: SystemTime) -> bool {
    SystemTime::UNIX_EPOCH + Duration::new(status.st_ctime.unsigned_abs(), status.st_ctime_nsec as u32) > time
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
        let (now, mut state) = (SystemTime::now(), locked(state));
        let is_done = |_: &usize, it: &mut Use| {
            // A thread that is still running may not have got to its call yet.
            let has_made_call =
                it.since < began && !running.contains(&it.thread) || it.since + LONGEST_PAUSE < looked;
            has_seen_all && has_made_call && !open.contains(&it.path)
        };
        let done = Vec::from_iter(state.in_use.extract_if(is_done).map(|(name, _)| (name, now)));
        state.done_at.extend(done);
        // Looking takes no more than a twentieth of the time.
        let shortest = SHORTEST_PAUSE.max(looked.elapsed() * 20);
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
