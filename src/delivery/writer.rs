//! Writes a command's output to wardsh's stdout and stderr, on a thread of its own.
//!
//! A reader may stall, as `less` does. The main thread must then go on answering the broker's
//! calls and keeping the time, so it never writes a running command's output itself.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::stdio::{self, LAST_CHANCE_MS};
use crate::supervisor::{Backlog, Stream, interrupt};

/// The queue's limit. Beyond it no more is read from the command, which then waits as it would in bash.
const MAX_UNWRITTEN_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Writer {
    /// The writing thread, which starts at the first output.
    thread: Option<Thread>,
    unwritten_bytes: usize,
    /// Why a write to stdout or stderr failed.
    errors: [Option<Errno>; 2],
}

struct Thread {
    chunks: Sender<(Stream, Vec<u8>)>,
    reports: Receiver<Report>,
    /// Readable when a report waits.
    has_report: Arc<EventFd>,
}

/// What came of writing one chunk.
struct Report {
    stream: Stream,
    length: usize,
    result: nix::Result<()>,
}

impl Writer {
    /// Queues `bytes`, and returns at once.
    pub(super) fn write(&mut self, stream: Stream, bytes: Vec<u8>) {
        if bytes.is_empty() || self.error(stream).is_some() {
            return;
        }
        let length = bytes.len();
        let queued = self.thread().and_then(|thread| thread.chunks.send((stream, bytes)).or(Err(Errno::EIO)));
        match queued {
            Ok(()) => self.unwritten_bytes += length,
            Err(errno) => self.errors[stream as usize] = Some(errno),
        }
    }

    pub(super) fn error(&self, stream: Stream) -> Option<Errno> {
        self.errors[stream as usize]
    }

    /// The state of the queue, or `None` when everything has been written.
    pub(super) fn backlog(&self) -> Option<Backlog<'_>> {
        let thread = self.thread.as_ref().filter(|_| self.unwritten_bytes > 0)?;
        let is_full = self.unwritten_bytes >= MAX_UNWRITTEN_BYTES;
        Some(Backlog { progress: thread.has_report.as_fd(), is_full })
    }

    /// Takes note of the writes that have ended, without waiting.
    pub(super) fn note_progress(&mut self) {
        let Some(thread) = &self.thread else { return };
        let _ = thread.has_report.read();
        for report in Vec::from_iter(thread.reports.try_iter()) {
            self.note(report);
        }
    }

    /// Waits until everything has been written, or wardsh is asked to end and the reader has stalled.
    pub(super) fn flush(&mut self) {
        while let Some(thread) = self.thread.as_ref().filter(|_| self.unwritten_bytes > 0) {
            let is_ending = interrupt::received().is_some();
            match thread.reports.recv_timeout(Duration::from_millis(LAST_CHANCE_MS.into())) {
                Ok(report) => self.note(report),
                Err(RecvTimeoutError::Timeout) if !is_ending => {}
                Err(_) => return,
            }
        }
    }

    fn note(&mut self, Report { stream, length, result }: Report) {
        self.unwritten_bytes -= length;
        self.errors[stream as usize] = self.error(stream).or(result.err());
    }

    fn thread(&mut self) -> nix::Result<&Thread> {
        let thread = self.thread.take().map_or_else(Thread::start, Ok)?;
        Ok(self.thread.insert(thread))
    }
}

impl Thread {
    fn start() -> nix::Result<Self> {
        let has_report = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let ((chunks, queue), (reporter, reports)) = (mpsc::channel::<(Stream, Vec<u8>)>(), mpsc::channel());
        let signal = Arc::clone(&has_report);
        let write_each = move || {
            for (stream, bytes) in queue {
                let result = match stream {
                    Stream::Stdout => stdio::write_all(io::stdout().as_fd(), &bytes),
                    Stream::Stderr => stdio::write_all(io::stderr().as_fd(), &bytes),
                };
                let _ = reporter.send(Report { stream, length: bytes.len(), result });
                let _ = signal.write(1);
            }
        };
        std::thread::Builder::new().spawn(write_each).or(Err(Errno::EAGAIN))?;
        Ok(Self { chunks, reports, has_report })
    }
}
