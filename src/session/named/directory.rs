//! What is stored of named sessions. Each has a directory with its description, its socket and its listeners.
//!
//! Every wardsh that has processes in a session holds a shared lock on that directory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::{Doing, Result};
use crate::profile::{Tier, Workspace};
use crate::sandbox::Layout;
use crate::store::journal::StoredPath;
use crate::store::{self, Lock};
use crate::supervisor::session::Keeper;

const DESCRIPTION: &str = "session.json";

/// The directory that holds those of all the user's sessions.
pub(super) struct Sessions(PathBuf);

pub(crate) struct SessionDirectory {
    pub(crate) path: PathBuf,
    pub(super) handle: File,
    pub(crate) description: Description,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Description {
    pub(super) version: u32,
    pub(crate) name: String,
    pub(crate) workspace: StoredPath,
    pub(crate) tier: Tier,
    pub(crate) keeper: Keeper,
    /// Every host that one of its commands may reach.
    pub(super) hosts: BTreeSet<String>,
    pub(super) layout: Layout,
}

impl Description {
    pub(super) const VERSION: u32 = 1;
}

impl Sessions {
    pub(super) fn of(workspace: &Workspace) -> Result<Self> {
        Ok(Self(crate::state::directory(workspace).doing("find the state directory")?.join("sessions")))
    }

    /// The lock that is needed to add a session.
    pub(super) fn lock(&self) -> Result<Lock> {
        store::ensure_directory(&self.0)
            .and_then(|()| Lock::wait_for(&self.0))
            .doing(format_args!("use {:?}", self.0))
    }

    /// The sessions whose key starts with `key`.
    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = SessionDirectory> {
        self.paths(key).filter_map(SessionDirectory::read)
    }

    /// Makes a directory for a session with this key, and holds it.
    pub(super) fn make(&self, key: &str) -> io::Result<(PathBuf, File)> {
        let path = self.0.join(format!("{key}-{:.8}", uuid::Uuid::new_v4().simple().to_string()));
        let handle = store::make_directory(&path).and_then(|()| File::open(&path))?;
        handle.lock_shared().map(|()| (path, handle))
    }

    /// Call with the lock.
    pub(super) fn remove_ended(&self) {
        for path in self.paths("") {
            let is_running = match SessionDirectory::read(path.clone()) {
                Some(directory) => directory.description.keeper.is_running(),
                // It may be in a later format.
                None => path.join(DESCRIPTION).metadata().is_ok_and(|status| status.len() > 0),
            };
            if let Some(_lock) = (!is_running).then(|| Lock::try_for(&path)).flatten() {
                let _ = std::fs::remove_dir_all(&path);
            }
        }
    }

    fn paths(&self, key: &str) -> impl Iterator<Item = PathBuf> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries
            .filter(move |it| it.file_name().as_encoded_bytes().starts_with(key.as_bytes()))
            .map(|it| it.path())
    }
}

impl SessionDirectory {
    fn read(path: PathBuf) -> Option<Self> {
        let description: Description =
            serde_json::from_slice(&std::fs::read(path.join(DESCRIPTION)).ok()?).ok()?;
        let handle = File::open(&path).ok().filter(|_| description.version == Description::VERSION)?;
        Some(Self { path, handle, description })
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let draft = self.path.join(format!("draft-{}", std::process::id()));
        std::fs::write(&draft, serde_json::to_vec(&self.description)?)?;
        std::fs::rename(draft, self.path.join(DESCRIPTION))
    }

    /// Marks the session as in use until this is dropped. Returns false if it has just been removed.
    pub(super) fn hold(&self) -> bool {
        self.handle.lock_shared().is_ok() && self.path.exists()
    }

    /// Ends the session if no wardsh has processes in it, and returns whether it did.
    pub(super) fn remove_if_unused(&self) -> bool {
        let is_unused = self.handle.try_lock().is_ok();
        if is_unused {
            self.description.keeper.ask_to_end();
            let _ = std::fs::remove_dir_all(&self.path);
        }
        is_unused
    }

    /// Ends the session and its jobs, and waits briefly for their records to be written.
    pub(crate) fn stop(&self) {
        const MAX_LOOKS: usize = 500;
        self.description.keeper.end();
        for _ in (0..MAX_LOOKS).take_while(|_| !self.remove_if_unused()) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
