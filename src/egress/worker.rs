//! The thread that serves one command's connections.
//!
//! It starts with the first connection, so a command that uses no network pays nothing for it.

use std::io;
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::capacity::Slot;
use super::locked;
use super::pending::PendingInputs;
use super::socket::Socket;

/// How long `stop` waits for the command's last bytes to be passed on.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How many names are looked up at once. Each lookup takes a thread and a descriptor.
const MAX_LOOKUPS: usize = 64;

#[derive(Default)]
pub(super) struct Worker {
    state: Mutex<State>,
    pub(super) pending: PendingInputs,
}

#[derive(Default)]
enum State {
    #[default]
    NotStarted,
    Running(Running),
    Stopped,
}

struct Running {
    runtime: Handle,
    /// Dropping it ends the thread and closes every connection.
    _keep_running: oneshot::Sender<()>,
}

impl Worker {
    /// Runs `task` on a client's connection. After `stop`, just closes the connection.
    pub(super) fn spawn<F>(
        &self,
        client: TcpStream,
        slot: Slot,
        task: impl FnOnce(Socket) -> F,
    ) -> io::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut state = locked(&self.state);
        if let State::NotStarted = *state {
            *state = State::Running(Running::start()?);
        }
        if let State::Running(running) = &*state {
            let _context = running.runtime.enter();
            let task = task(Socket::accepted(client, self.pending.add())?);
            running.runtime.spawn(async move {
                task.await;
                drop(slot);
            });
        }
        Ok(())
    }

    /// Passes on what the command sent before it ended, then closes every connection.
    pub(super) fn stop(&self) {
        self.pending.wait(FLUSH_TIMEOUT);
        *locked(&self.state) = State::Stopped;
    }
}

impl Running {
    fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(MAX_LOOKUPS).build()?;
        let handle = runtime.handle().clone();
        let (keep_running, stopped) = oneshot::channel();
        std::thread::Builder::new().name("egress".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, _keep_running: keep_running })
    }
}
