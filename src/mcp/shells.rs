//! The open persistent shells, by handle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::job::{Caller, Job};
use super::worker::Worker;
use crate::error::{Error, Result};

pub(super) const MAX_SHELLS: usize = 8;

#[derive(Default)]
pub(super) struct Shells(Mutex<BTreeMap<String, Arc<Shell>>>);

pub(super) struct Shell {
    /// Locked by each command, so that they run one at a time.
    worker: tokio::sync::Mutex<Worker>,
    closing: CancellationToken,
}

impl Shells {
    /// Opens a shell and returns its handle. That is random, so an earlier server's handles match nothing.
    pub(super) fn open(&self, start: impl FnOnce() -> Result<Worker>) -> Result<String> {
        let mut open = self.lock();
        if open.len() >= MAX_SHELLS {
            return Err(Error::new(format!(
                "too many shells; close one with close_shell. {}",
                listed(&open)
            )));
        }
        let handle = format!("sh-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
        let shell = Shell { worker: start()?.into(), closing: CancellationToken::new() };
        open.insert(handle.clone(), Arc::new(shell));
        Ok(handle)
    }

    pub(super) fn get(&self, handle: &str) -> Result<Arc<Shell>> {
        let open = self.lock();
        open.get(handle).cloned().ok_or_else(|| unknown(&open))
    }

    pub(super) fn close(&self, handle: &str) -> Result<Job> {
        let mut open = self.lock();
        open.remove(handle).map(Shell::close).ok_or_else(|| unknown(&open))
    }

    pub(super) fn close_all(&self) -> Vec<Job> {
        std::mem::take(&mut *self.lock()).into_values().map(Shell::close).collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Shell>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shell {
    pub(super) fn run(self: Arc<Self>, request: Value) -> Job {
        Job::start(&self.closing.clone(), |caller| async move {
            caller.wait_for(self.worker.lock()).await?.request(request, &caller).await
        })
    }

    fn close(self: Arc<Self>) -> Job {
        self.closing.cancel();
        Job::start(&CancellationToken::new(), |_| async move {
            let mut worker = self.worker.lock().await;
            // Its answer holds what background jobs have printed and changed since the last command.
            let last = worker.request(json!({"restart": true}), &Caller::uncancellable()).await;
            worker.finish().await;
            last
        })
    }
}

fn unknown(open: &BTreeMap<String, Arc<Shell>>) -> Error {
    Error::new(format!("no open shell has that handle; open_shell makes one. {}", listed(open)))
}

fn listed(open: &BTreeMap<String, Arc<Shell>>) -> String {
    format!("Open now: {}", json!(open.keys().collect::<Vec<_>>()))
}
