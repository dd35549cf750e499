//! `--approver-fd`: the program that started wardsh answers for a person.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, ppoll};
use serde::Deserialize;

use crate::error::{Doing, Result};
use crate::policy::calls::approval::{Answer, Approver, Question};

const LONGEST_REPLY: usize = 4096;

#[derive(clap::Args, Default)]
pub(super) struct Channel {
    /// Ask for approval on this socket: one JSON line out, {"approve": true} back
    #[arg(long, value_name = "N")]
    approver_fd: Option<u16>,
}

struct Socket {
    file: File,
    /// After a question went unanswered, a reply could be meant for it.
    is_in_step: Cell<bool>,
}

impl Channel {
    pub(super) fn open(&self) -> Result<Option<Box<dyn Approver>>> {
        let Some(descriptor) = self.approver_fd else { return Ok(None) };
        let file = crate::supervisor::inherited(descriptor.into())
            .doing(format_args!("use descriptor {descriptor} for approval"))?;
        Ok(Some(Box::new(Socket { file, is_in_step: Cell::new(true) })))
    }
}

impl Approver for Socket {
    fn name(&self) -> &'static str {
        "caller"
    }

    fn ask(&self, question: &Question, deadline: Option<Instant>) -> Answer {
        self.exchange(question, deadline).unwrap_or_else(|error| Answer::Failed(error.to_string()))
    }
}

impl Socket {
    fn exchange(&self, question: &Question, deadline: Option<Instant>) -> io::Result<Answer> {
        #[derive(Deserialize)]
        struct Reply {
            approve: bool,
        }
        if !self.is_in_step.replace(false) {
            return Err(io::Error::other("it left an earlier question unanswered"));
        }
        (&self.file).write_all(format!("{}\n", serde_json::to_string(question)?).as_bytes())?;
        let mut reply = Vec::new();
        while !reply.ends_with(b"\n") && reply.len() < LONGEST_REPLY {
            let longest = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
            if ppoll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], longest, None)? == 0 {
                return Ok(Answer::Timeout);
            }
            let mut byte = [0];
            (&self.file).read_exact(&mut byte)?;
            reply.extend(byte);
        }
        self.is_in_step.set(reply.ends_with(b"\n"));
        Ok(if serde_json::from_slice::<Reply>(&reply)?.approve { Answer::Approved } else { Answer::Denied })
    }
}
