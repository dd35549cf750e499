//! Approval on the controlling terminal, which no pipe into wardsh can answer.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp};

use super::approval::{Answer, Approver, Question};
use crate::printable::printable;
use crate::profile::Workspace;
use crate::request::Request;
use crate::state;

/// The length from which a question warns that the command's start may have scrolled away.
const SCREEN_LINES: usize = 20;
const SCREEN_BYTES: usize = 1600;

/// The approver that asks on `/dev/tty`.
pub(super) struct TerminalApprover<'a>(pub(super) &'a Workspace);

impl Approver for TerminalApprover<'_> {
    fn name(&self) -> &'static str {
        "terminal"
    }

    fn ask(&self, question: &Question, deadline: Option<Instant>) -> Answer {
        ask_on_terminal(self.0, question, deadline)
            .unwrap_or_else(|error| Answer::Failed(format!("/dev/tty: {error}")))
    }
}

fn ask_on_terminal(
    workspace: &Workspace,
    question: &Question,
    deadline: Option<Instant>,
) -> io::Result<Answer> {
    let mut terminal = File::options().read(true).write(true).open("/dev/tty")?;
    if tcgetpgrp(&terminal)? != getpgrp() {
        return Err(io::Error::other("wardsh is in the background"));
    }
    // With two questions open at once, a yes could go to the wrong one.
    let lock = state::directory(workspace)?.join(format!("terminals/{}", terminal_number()?));
    let _turn = state::open_locked(&lock, state::Writing::Anywhere)?;
    // What was typed before the question is no answer to it.
    tcflush(&terminal, FlushArg::TCIFLUSH)?;
    terminal.write_all(question_text(question).as_bytes())?;
    let mut typed = Vec::new();
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX));
        match poll(&mut [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(0) => return writeln!(terminal).map(|()| Answer::Timeout),
            Err(Errno::EINTR) => return Ok(Answer::Denied),
            ready => ready?,
        };
        let mut byte = [0];
        match (terminal.read(&mut byte)?, byte) {
            (0, _) => return Ok(Answer::Denied),
            (_, [b'\n' | b'\r']) => break,
            (_, [byte]) => typed.push(byte.to_ascii_lowercase()),
        }
    }
    Ok(if matches!(typed.trim_ascii(), b"y" | b"yes") { Answer::Approved } else { Answer::Denied })
}

/// The controlling terminal's device number. It comes from `/proc`, since `/dev/tty` is the same file for
/// all.
fn terminal_number() -> io::Result<String> {
    let status = std::fs::read_to_string("/proc/self/stat")?;
    let number = status.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(4));
    number.map(str::to_owned).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// The question as it is shown. The findings come last, so that a long command cannot push them off the
/// screen.
fn question_text(question: &Question) -> String {
    // With no tool named, the asker may well be the person who typed the command.
    let asker = if question.tool == Request::new("").tool_name() {
        "this needs your approval".into()
    } else {
        format!("`{}` asks", question.tool)
    };
    let mut lines = vec![format!("wardsh: {asker} to run, in {}:", question.directory)];
    lines.extend(question.command.split('\n').map(|line| format!("  | {line}")));
    lines.extend(question.arguments.iter().enumerate().map(|(index, value)| format!("  ${index} = {value}")));
    if lines.len() > SCREEN_LINES || lines.iter().map(String::len).sum::<usize>() > SCREEN_BYTES {
        lines.push("  warning: the command is long; scroll up to read all of it".into());
    }
    if question.hides_syntax {
        lines.push("  warning: a redacted part holds spaces or shell syntax".into());
    }
    lines.extend(question.findings.iter().map(|finding| format!("  [{}] {}", finding.rule, finding.message)));
    lines.push("Run it once? [y/N] ".into());
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
