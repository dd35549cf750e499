//! The thread that serves one command's connections.
//!
//! It starts with the first connection, so a command that uses no network pays nothing for it.

use std::io;
use std::net::TcpStream;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::capacity::Slot;
use super::locked;
use super::socket::Socket;

/// How long `stop` waits for the command's last bytes to be passed on.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// How many names are looked up at once. Each lookup takes a thread and a descriptor.
const MAX_LOOKUPS: usize = 64;

#[derive(Default)]
pub(super) struct Worker(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    NotStarted,
    Running(Running),
    Stopped,
}

struct Running {
    runtime: Handle,
    /// Each client's socket holds a clone until it has been read to its end. Nothing is sent.
    unread: mpsc::Sender<()>,
    /// Disconnects once every clone of `unread` is dropped.
    all_read: mpsc::Receiver<()>,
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
        let mut state = locked(&self.0);
        if let State::NotStarted = *state {
            *state = State::Running(Running::start()?);
        }
        if let State::Running(running) = &*state {
            let _context = running.runtime.enter();
            let task = task(Socket::accepted(client, running.unread.clone())?);
            running.runtime.spawn(async move {
                task.await;
                drop(slot);
            });
        }
        Ok(())
    }

    /// Passes on what the command sent before it ended, then closes every connection.
    pub(super) fn stop(&self) {
        let state = std::mem::replace(&mut *locked(&self.0), State::Stopped);
        if let State::Running(running) = state {
            drop(running.unread);
            let _ = running.all_read.recv_timeout(FLUSH_TIMEOUT);
        }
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
        let (unread, all_read) = mpsc::channel();
        Ok(Self { runtime: handle, unread, all_read, _keep_running: keep_running })
    }
}
