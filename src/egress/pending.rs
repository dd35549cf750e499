//! Counts the connections whose input from the command has not all been passed on.
//!
//! A command can write to a socket and exit at once. Waiting for this count keeps those bytes.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::locked;

#[derive(Default)]
pub(super) struct PendingInputs(Arc<Count>);

/// Counts one connection until it is dropped.
pub(crate) struct PendingInput(Arc<Count>);

#[derive(Default)]
struct Count {
    value: Mutex<usize>,
    lowered: Condvar,
}

impl PendingInputs {
    pub(super) fn add(&self) -> PendingInput {
        *locked(&self.0.value) += 1;
        PendingInput(Arc::clone(&self.0))
    }

    /// Waits until none is left, or until the timeout.
    pub(super) fn wait(&self, timeout: Duration) {
        drop(self.0.lowered.wait_timeout_while(locked(&self.0.value), timeout, |count| *count > 0));
    }
}

impl Drop for PendingInput {
    fn drop(&mut self) {
        *locked(&self.0.value) -= 1;
        self.0.lowered.notify_all();
    }
}
