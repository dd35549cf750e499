//! `--approver-fd`: asks the program that started wardsh for approval, on a socket.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, ppoll};
use serde::{Deserialize, Serialize};

use crate::admission::approval::{Answer, Approver, Question};
use crate::error::{Doing, Result};

const MAX_REPLY: usize = 4096;

#[derive(clap::Args, Default)]
pub(crate) struct ApproverOption {
    /// Ask for approval on this socket: one JSON line out, {"id": ITS_ID, "approve": true} back
    #[arg(long, value_name = "N")]
    approver_fd: Option<u16>,
}

struct Socket(File);

#[derive(Serialize)]
struct Numbered<'a> {
    id: u64,
    #[serde(flatten)]
    question: &'a Question,
}

#[derive(Deserialize)]
struct Reply {
    id: u64,
    approve: bool,
}

impl ApproverOption {
    pub(crate) fn open(&self) -> Result<Option<Box<dyn Approver>>> {
        let Some(descriptor) = self.approver_fd else { return Ok(None) };
        let file = crate::supervisor::inherited(descriptor.into())
            .doing(format_args!("use descriptor {descriptor} for approval"))?;
        Ok(Some(Box::new(Socket(file))))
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
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed) + 1;
        crate::stdio::Blocking(&self.0)
            .write_all(format!("{}\n", serde_json::to_string(&Numbered { id, question })?).as_bytes())?;
        loop {
            match self.next_reply(deadline)? {
                None => return Ok(Answer::Timeout),
                // It came too late for an earlier question, and must not count for this one.
                Some(reply) if reply.id != id => {}
                Some(reply) => return Ok(if reply.approve { Answer::Approved } else { Answer::Denied }),
            }
        }
    }

    fn next_reply(&self, deadline: Option<Instant>) -> io::Result<Option<Reply>> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") && line.len() < MAX_REPLY {
            let longest = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
            if ppoll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], longest, None)? == 0 {
                return Ok(None);
            }
            let mut byte = [0];
            (&self.0).read_exact(&mut byte)?;
            line.extend(byte);
        }
        Ok(Some(serde_json::from_slice(&line)?))
    }
}
