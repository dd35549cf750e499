//! Finds out when a command was done with each file, so that a later change is known to be someone else's.
//!
//! The broker sees a file being opened, but not being written or closed. So a thread looks every few
//! milliseconds at which files the command's processes have open.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use super::fingerprint;
use crate::change::{Author, Place};

/// The time between two looks, which grows while the command touches nothing new.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// A command that was done with more files than this since the last look gets the longest pause, since looking slows it.
const MANY_FILES: usize = 50;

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
    /// For each of the command's threads, the call that it may not have finished.
    unfinished: HashMap<i32, Unfinished>,
    /// The thread is in a long pause, and must be woken for a new file.
    is_resting: bool,
    has_news: bool,
    is_stopped: bool,
}

struct Use {
    path: PathBuf,
    author: Author,
}

#[derive(Clone, Copy)]
struct Unfinished {
    call: (libc::c_long, u64),
    running_since: Option<Instant>,
}

/// A name as it was when the command was done with it.
pub(super) struct Done {
    time: SystemTime,
    found: Found,
}

#[derive(PartialEq)]
enum Found {
    /// There was no file, or wardsh did not look.
    Unknown,
    File {
        inode: u64,
        size: i64,
        is_executable: bool,
    },
    /// Git's index, by the digest of what is staged. An editor's `git status` replaces it, and changes nothing.
    Index(Option<String>),
}

impl Found {
    fn at(path: &Path, status: &libc::stat) -> Self {
        if !fingerprint::is_index(path) {
            return Self::File {
                inode: status.st_ino,
                size: status.st_size,
                is_executable: status.st_mode & 0o100 != 0,
            };
        }
        Self::Index(
            Place::on_host(path)
                .ok()
                .and_then(|it| fingerprint::open(&it).and_then(fingerprint::digest).ok()),
        )
    }
}

impl Done {
    pub(super) fn by(time: SystemTime) -> Self {
        Self { time, found: Found::Unknown }
    }

    fn now(path: &Path) -> Self {
        let status = nix::sys::stat::lstat(path).ok().filter(|it| it.st_mode & libc::S_IFMT != libc::S_IFDIR);
        let found = status.map_or(Found::Unknown, |status| Found::at(path, &status));
        Self { time: SystemTime::now(), found }
    }

    /// Whether the file has been written, replaced or removed since. A new owner or an older time does not count,
    /// since a command can set those without the broker's knowledge.
    pub(super) fn is_outdated_by(&self, path: &Path, status: Option<&libc::stat>) -> bool {
        let Some(status) = status else { return self.found != Found::Unknown };
        let at = |seconds: i64, nanoseconds: i64| {
            SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
        };
        let (changed, written) =
            (at(status.st_ctime, status.st_ctime_nsec), at(status.st_mtime, status.st_mtime_nsec));
        match self.found {
            Found::Unknown => self.time < changed,
            Found::File { .. } if self.time < written && written <= changed => true,
            _ => self.found != Found::at(path, status),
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
        state.in_use.insert(name, Use { path: path.to_owned(), author });
        state.unfinished.insert(author.thread, Unfinished { call: author.call, running_since: None });
        state.has_news = true;
        if let (true, Some(thread)) = (std::mem::take(&mut state.is_resting), &self.thread) {
            thread.thread().unpark();
        }
        state.done.remove(&name)
    }

    /// Like `begin`, for a change that removes the name, so that there is nothing to wait for.
    pub(super) fn note_removal(&mut self, name: usize) -> Option<Done> {
        let mut state = locked(&self.state);
        state.in_use.remove(&name);
        state.done.insert(name, Done::by(SystemTime::now()))
    }

    /// Drops what is known of a name, whose next state will not be watched.
    pub(super) fn forget(&mut self, name: usize) {
        let mut state = locked(&self.state);
        state.in_use.remove(&name);
        state.done.remove(&name);
    }

    /// Stops watching the files in use below a directory that may be moved, since their paths are then in doubt.
    pub(super) fn forget_below(&mut self, directory: &Path) {
        locked(&self.state).in_use.retain(|_, file| !file.path.starts_with(directory));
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
        thread::park_timeout(pause);
        if locked(state).is_stopped {
            return;
        }
        // In this order: a file that a finished call opened is either seen to be open, or has been closed.
        let began = Instant::now();
        forget_finished_calls(state);
        let mut closed = locked(state).with_finished_calls();
        let open = if closed.is_empty() { Ok(HashSet::new()) } else { open_files(guardian) };
        closed.retain(|(_, path, _)| open.as_ref().is_ok_and(|open| !open.contains(path.as_os_str())));
        // Looking takes no more than a twentieth of the time.
        let shortest = SHORTEST_PAUSE.max(began.elapsed() * 20);
        let closed =
            Vec::from_iter(closed.into_iter().map(|(name, path, call)| (name, call, Done::now(&path))));

        let (count, mut state) = (closed.len(), locked(state));
        for (name, call, done) in closed {
            if state.in_use.get(&name).is_some_and(|file| file.author.call == call) {
                state.in_use.remove(&name);
                state.done.insert(name, done);
            }
        }
        pause = match (std::mem::take(&mut state.has_news), state.in_use.is_empty()) {
            (true, _) if count > MANY_FILES => MAX_PAUSE,
            (true, _) => shortest,
            (false, true) => Duration::MAX,
            (false, false) => (pause.min(MAX_PAUSE) * 2).min(MAX_PAUSE).max(shortest),
        };
        state.is_resting = pause > shortest && count <= MANY_FILES;
    }
}

impl State {
    /// Each file in use whose last call has been made, with its path and that call.
    fn with_finished_calls(&self) -> Vec<(usize, PathBuf, (libc::c_long, u64))> {
        let is_finished =
            |author: Author| self.unfinished.get(&author.thread).is_none_or(|it| it.call != author.call);
        let files = self.in_use.iter().filter(|(_, file)| is_finished(file.author));
        files.map(|(name, file)| (*name, file.path.clone(), file.author.call)).collect()
    }
}

/// A call is finished once its thread has ended, waits in another call, or has run for a while.
fn forget_finished_calls(state: &Mutex<State>) {
    let calls = locked(state).unfinished.clone();
    for (thread, Unfinished { call, running_since }) in calls {
        let doing = std::fs::read_to_string(format!("/proc/{thread}/syscall")).unwrap_or_default();
        let still = match doing.split_whitespace().next() {
            Some("running") => Some(running_since.unwrap_or_else(Instant::now))
                .filter(|since| since.elapsed() < MAX_PAUSE)
                .map(Some),
            number => (number.and_then(|number| number.parse().ok()) == Some(call.0)).then_some(None),
        };
        let mut state = locked(state);
        if state.unfinished.get(&thread).is_some_and(|it| it.call == call) {
            match still {
                Some(running_since) => state.unfinished.insert(thread, Unfinished { call, running_since }),
                None => state.unfinished.remove(&thread),
            };
        }
    }
}

/// The files that the processes below `parent` have open, or mapped for writing.
pub(super) fn open_files(parent: i32) -> io::Result<HashSet<OsString>> {
    let (mut open, mut pending) = (HashSet::new(), vec![parent]);
    while let Some(process) = pending.pop() {
        let entries = |name: &str| match std::fs::read_dir(format!("/proc/{process}/{name}")) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
            // The process may just have ended.
            listed => Ok(listed.into_iter().flatten().flatten()),
        };
        // Before its children, to which it may hand a file and then close it.
        if process != parent {
            open.extend(
                entries("fd")?
                    .filter_map(|descriptor| descriptor.path().read_link().ok())
                    .map(OsString::from),
            );
            let maps = std::fs::read_to_string(format!("/proc/{process}/maps")).unwrap_or_default();
            let shared = maps.lines().filter(|line| line.contains(" rw-s "));
            open.extend(shared.filter_map(|line| Some(line[line.find('/')?..].into())));
        }
        for thread in entries("task")? {
            let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pending.extend(children.split_whitespace().filter_map(|id| id.parse::<i32>().ok()));
        }
    }
    Ok(open)
}

fn locked(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
