//! Takes a command's output through redaction to where the caller wants it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::output::{Audience, Capture, Redactor, Stream, Summary};
use crate::profile::Settings;
use crate::supervisor::{Wiring, interrupt};

/// Once wardsh is asked to end, how long it still waits for a reader.
const LAST_CHANCE_MS: u16 = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// Into the outcome, with no input: for a program that embeds wardsh.
    Returned,
    /// Into the outcome, from a command that has wardsh's stdin and signals.
    Captured,
    /// To wardsh's own stdout and stderr, as it comes.
    Streamed,
    /// For a binary protocol: stdout is the command's own, and only stderr is streamed.
    Verbatim,
}

impl Delivery {
    pub(crate) fn wiring(self) -> Wiring {
        let identity =
            |file: BorrowedFd| nix::sys::stat::fstat(file).ok().map(|status| (status.st_dev, status.st_ino));
        Wiring {
            is_foreground: self != Self::Returned,
            merges_output: self == Self::Streamed
                && identity(io::stdout().as_fd()) == identity(io::stderr().as_fd()),
            shares_stdout: self == Self::Verbatim,
        }
    }
}

/// For a reader that acts on what it reads, as a CI runner does.
pub(crate) trait Filter {
    /// Takes what the command printed, and returns what is to be redacted.
    fn before_redaction(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8>;
    /// Follows each `before_redaction`, and returns what is to be written.
    fn after_redaction(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8>;
}

/// For stdout and stderr.
pub(crate) type Filters<'a> = [Option<Box<dyn Filter + 'a>>; 2];

/// Shows redacted output in place of wardsh's own stdout or stderr.
pub(crate) type Sink = Box<dyn Fn(&[u8]) -> nix::Result<()>>;

/// One of the command's two output streams.
pub(crate) struct Outlet<'a> {
    stream: Stream<'a>,
    pub(crate) filter: Option<Box<dyn Filter + 'a>>,
    target: Target,
    released: Vec<u8>,
}

enum Target {
    Kept(Capture),
    Stdout,
    Stderr,
    Diverted(Sink),
}

#[derive(Default)]
pub(crate) struct Delivered {
    pub(crate) text: String,
    pub(crate) is_truncated: bool,
    pub(crate) summary: Summary,
}

impl<'a> Outlet<'a> {
    /// For stdout and stderr.
    pub(crate) fn pair(delivery: Delivery, redactor: &'a Redactor, settings: &Settings) -> [Self; 2] {
        [Target::Stdout, Target::Stderr].map(|own| {
            let (audience, target) = match delivery {
                Delivery::Streamed | Delivery::Verbatim => (Audience::Passthrough, own),
                Delivery::Returned | Delivery::Captured => {
                    (Audience::Model, Target::Kept(Capture::new(&settings.output)))
                }
            };
            Self { stream: redactor.stream(audience), filter: None, target, released: Vec::new() }
        })
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> nix::Result<()> {
        self.released.clear();
        match &mut self.filter {
            None => self.stream.push(bytes, &mut self.released),
            Some(filter) => {
                self.stream.push(&filter.before_redaction(bytes, false), &mut self.released);
                self.released = filter.after_redaction(&self.released, false);
            }
        }
        self.target.write(&self.released)
    }

    pub(crate) fn divert(&mut self, sink: Sink) {
        self.target = Target::Diverted(sink);
    }

    pub(crate) fn renew(&mut self, redactor: &'a Redactor) {
        self.stream.renew(redactor);
    }

    pub(crate) fn pause(&mut self, forgets: bool) -> nix::Result<()> {
        self.released.clear();
        self.stream.pause(forgets, &mut self.released);
        self.target.write(&self.released)
    }

    pub(crate) fn finish(mut self) -> (Delivered, nix::Result<()>) {
        self.released.clear();
        if let Some(filter) = &mut self.filter {
            self.stream.push(&filter.before_redaction(&[], true), &mut self.released);
        }
        let summary = self.stream.finish(&mut self.released);
        if let Some(filter) = &mut self.filter {
            self.released = filter.after_redaction(&self.released, true);
        }
        let written = self.target.write(&self.released);
        let (text, is_truncated) = match self.target {
            Target::Kept(capture) => capture.finish(),
            Target::Stdout | Target::Stderr | Target::Diverted(_) => Default::default(),
        };
        (Delivered { text, is_truncated, summary }, written)
    }
}

impl Target {
    fn write(&mut self, bytes: &[u8]) -> nix::Result<()> {
        match self {
            Self::Kept(capture) => capture.push(bytes),
            Self::Stdout => write_all(io::stdout().as_fd(), bytes)?,
            Self::Stderr => write_all(io::stderr().as_fd(), bytes)?,
            Self::Diverted(sink) => sink(bytes)?,
        }
        Ok(())
    }
}

/// Unbuffered. Waits for a slow reader, but not once wardsh has been asked to end.
pub(crate) fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    let await_room = |longest: PollTimeout| poll(&mut [PollFd::new(file, PollFlags::POLLOUT)], longest);
    while !bytes.is_empty() {
        let is_ending = interrupt::received().is_some();
        if is_ending && await_room(LAST_CHANCE_MS.into()) == Ok(0) {
            return Err(Errno::EPIPE);
        }
        let most = if is_ending { libc::PIPE_BUF } else { bytes.len() };
        match nix::unistd::write(file, &bytes[..bytes.len().min(most)]) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::EINTR) => {}
            // The caller made its end non-blocking.
            Err(Errno::EAGAIN) => drop(await_room(PollTimeout::NONE)),
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}
