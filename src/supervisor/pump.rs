//! The loop that serves a running command: its output, its brokered calls and its connections.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, kill};

use super::Change;
use super::channel::{self, Ending, PROCEED, Report};
use super::interrupt::Forwarding;
use super::launch::Started;
use crate::denial::Denial;
use crate::profile::{PROXY_ADDRESS, Settings};

/// How long after its own deadline the guardian is given up on.
const PATIENCE: Duration = Duration::from_secs(10);
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) enum Flow {
    Continue,
    /// Nobody reads this stream any more, which the command should find out as it would in bash.
    CloseStream,
    EndCommand,
}

pub(crate) trait Observer {
    fn output(&mut self, bytes: &[u8], is_stderr: bool) -> Flow;

    /// Comes before each call that can change a file, also where its paths cannot be told. An
    /// error fails the call.
    fn before_changes(&mut self, changes: &[Change]) -> nix::Result<()>;
}

#[derive(Clone, Copy)]
enum Source {
    Broker,
    Pipe(usize),
    Listener(usize),
    Guardian,
}

impl Started {
    /// Runs the command. When this returns, none of its processes is left.
    pub(crate) fn run(
        mut self,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> io::Result<(Ending, Vec<Denial>)> {
        let _forwarding =
            self.wiring.is_foreground.then(|| Forwarding::to(&self.guardian.control)).transpose()?;
        let allowed =
            settings.timeout.0.map(|timeout| timeout + settings.grace.0.unwrap_or_default() + PATIENCE);
        if !self.has_order {
            self.order(PROCEED);
        }
        let ending = self.serve(allowed.map(|time| Instant::now() + time), observer);
        let denials = self.egress.close();
        Ok((ending?, denials))
    }

    fn serve(&mut self, give_up_at: Option<Instant>, observer: &mut dyn Observer) -> io::Result<Ending> {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let Some(ready) = self.await_sources(give_up_at)? else {
                kill(self.guardian.id, Signal::SIGKILL)?;
                return Err(io::Error::other("the command's processes could not be ended"));
            };
            for (source, has_input) in ready {
                match source {
                    Source::Broker if has_input => {
                        self.broker.iter_mut().try_for_each(|broker| broker.answer(observer))?
                    }
                    Source::Broker => self.broker = None,
                    Source::Pipe(index) => drop(self.pass_on(index, &mut buffer, observer)?),
                    Source::Listener(index) => self.accept(index),
                    Source::Guardian => match Report::receive(&self.guardian.control)?.0 {
                        Report::Ended(ending) => return self.drain(&mut buffer, observer).map(|()| ending),
                        Report::Failed(fault) => return Err(io::Error::other(fault.to_string())),
                        Report::Root | Report::Listening | Report::Ready => {}
                    },
                }
            }
        }
    }

    /// Each source that needs attention, with whether it has input. `None` if the time ran out.
    fn await_sources(&self, until: Option<Instant>) -> io::Result<Option<Vec<(Source, bool)>>> {
        let pipes = self
            .pipes
            .iter()
            .enumerate()
            .filter_map(|(index, pipe)| Some((Source::Pipe(index), pipe.as_ref()?.as_fd())));
        let sources: Vec<(Source, BorrowedFd)> =
            (self.broker.iter().map(|broker| (Source::Broker, broker.as_fd())))
                .chain(pipes)
                .chain(
                    self.listeners
                        .iter()
                        .enumerate()
                        .map(|(index, listener)| (Source::Listener(index), listener.as_fd())),
                )
                .chain([(Source::Guardian, self.guardian.control.as_fd())])
                .collect();
        let mut polled: Vec<PollFd> =
            sources.iter().map(|(_, source)| PollFd::new(*source, PollFlags::POLLIN)).collect();
        match ppoll(
            &mut polled,
            until.map(|time| time.saturating_duration_since(Instant::now()).into()),
            None,
        ) {
            Ok(0) => return Ok(None),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let events = sources
            .iter()
            .zip(&polled)
            .filter_map(|((source, _), polled)| Some((*source, polled.revents()?)));
        Ok(Some(
            events
                .filter(|(_, events)| !events.is_empty())
                .map(|(source, events)| (source, events.contains(PollFlags::POLLIN)))
                .collect(),
        ))
    }

    /// Says whether there may be more.
    fn pass_on(&mut self, index: usize, buffer: &mut [u8], observer: &mut dyn Observer) -> io::Result<bool> {
        let flow = match self.pipes[index].as_mut().map(|pipe: &mut PipeReader| pipe.read(buffer)) {
            None | Some(Ok(0)) => Flow::CloseStream,
            Some(Ok(length)) => observer.output(&buffer[..length], index == 1),
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => Flow::Continue,
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Flow::CloseStream,
            Some(Err(error)) => return Err(error),
        };
        match flow {
            Flow::Continue => return Ok(true),
            Flow::CloseStream => self.pipes[index] = None,
            Flow::EndCommand => {
                self.order(Signal::SIGTERM as u8);
                self.pipes = [None, None];
            }
        }
        Ok(false)
    }

    /// Does not wait for the end of the pipes, in case a copy of one got out of the tree.
    fn drain(&mut self, buffer: &mut [u8], observer: &mut dyn Observer) -> io::Result<()> {
        for index in 0..self.pipes.len() {
            self.pipes[index]
                .iter()
                .try_for_each(|pipe| fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop))?;
            while self.pass_on(index, buffer, observer)? {}
        }
        Ok(())
    }

    fn accept(&self, index: usize) {
        match self.listeners[index].accept() {
            Ok((client, _)) if client.local_addr().is_ok_and(|local| local == PROXY_ADDRESS) => {
                self.egress.serve(client)
            }
            Ok((client, _)) => self.egress.forward(client),
            Err(_) => {}
        }
    }

    fn order(&self, byte: u8) {
        channel::order(self.guardian.control.as_raw_fd(), byte);
    }
}
