//! Shows redacted output: a command's as it is, and a background job's above the line being typed.

use std::io;
use std::os::fd::AsFd;

use super::editor::Printer;
use super::escapes::{self, Sequence};
use crate::stdio::write_all;
use crate::supervisor::Pty;

/// Terminal modes that a killed program may leave on, by number and by the letter that turns each on: cursor
/// keys, the alternate screen, the mouse, focus reports, bracketed paste, and no cursor or wrapping.
const MODES: [(&str, u8); 13] = [
    ("1", b'h'),
    ("47", b'h'),
    ("1047", b'h'),
    ("1049", b'h'),
    ("1000", b'h'),
    ("1002", b'h'),
    ("1003", b'h'),
    ("1006", b'h'),
    ("1004", b'h'),
    ("2004", b'h'),
    ("2026", b'h'),
    ("25", b'l'),
    ("7", b'l'),
];
/// A background job's line is broken after this much.
const MAX_LINE: usize = 4096;

/// Tracks what output has done to the terminal, and routes it through the editor while a line is being typed.
#[derive(Default)]
pub(super) struct Screen {
    /// Set while the editor has the screen.
    printer: Option<Printer>,
    unfinished_line: Vec<u8>,
    modes_left_on: [bool; MODES.len()],
    has_colour: bool,
    is_in_line: bool,
}

impl Screen {
    /// Returns what is to be written to the terminal: nothing, while the editor prints it instead.
    pub(super) fn lay_out(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(printer) = &mut self.printer else {
            self.note_modes(bytes);
            return bytes.to_vec();
        };
        self.unfinished_line.extend_from_slice(bytes);
        let whole = match self.unfinished_line.len() {
            ..MAX_LINE => memchr::memrchr(b'\n', &self.unfinished_line).map_or(0, |at| at + 1),
            all => memchr::memrchr(b'\n', &self.unfinished_line).map_or(all, |at| at + 1),
        };
        if whole > 0 {
            printer.print(in_own_colours(self.unfinished_line.drain(..whole).as_slice()));
        }
        Vec::new()
    }

    /// Sends output through the editor's printer, until `take_back`.
    pub(super) fn lend_to(&mut self, printer: Printer) {
        self.printer = Some(printer);
    }

    pub(super) fn take_back(&mut self) {
        if self.printer.take().is_some() && !self.unfinished_line.is_empty() {
            write(in_own_colours(&std::mem::take(&mut self.unfinished_line)).as_bytes());
        }
    }

    fn note_modes(&mut self, bytes: &[u8]) {
        for found in escapes::sequences(bytes) {
            match found {
                Sequence::Control([b'?', numbers @ ..], letter @ (b'h' | b'l')) => {
                    for number in numbers.split(|byte| *byte == b';') {
                        if let Some(index) = MODES.iter().position(|mode| mode.0.as_bytes() == number) {
                            self.modes_left_on[index] = letter == MODES[index].1;
                        }
                    }
                }
                Sequence::Control(colour, b'm') => self.has_colour = !matches!(colour, b"" | b"0"),
                _ => {}
            }
        }
        self.is_in_line = bytes.last().map_or(self.is_in_line, |last| *last != b'\n');
    }

    /// Turns off the modes and colours that a command left on.
    pub(super) fn undo_modes(&mut self) {
        let left_on = MODES.iter().zip(std::mem::take(&mut self.modes_left_on)).filter(|(_, is_on)| *is_on);
        for ((number, letter), _) in left_on {
            write(format!("\x1b[?{number}{}", if *letter == b'h' { 'l' } else { 'h' }).as_bytes());
        }
        if std::mem::take(&mut self.has_colour) {
            write(b"\x1b[0m");
        }
    }

    /// Moves to a fresh line, if output ended within one. It prints a row of spaces, which wraps unless the
    /// cursor is in the first column. Only the terminal knows whether it is.
    pub(super) fn start_line(&mut self) {
        if std::mem::take(&mut self.is_in_line) {
            match Pty::size_of(io::stdout().as_fd()).ws_col {
                0 => write(b"\r\n"),
                columns => write(format!("{:1$}\r", "", columns.into()).as_bytes()),
            }
        }
    }
}

fn in_own_colours(lines: &[u8]) -> String {
    let text = escapes::plain(lines, escapes::Colours::Keep);
    let reset = if text.contains('\x1b') { "\x1b[0m" } else { "" };
    format!("{}{reset}\n", text.strip_suffix('\n').unwrap_or(&text)).replace('\n', "\r\n")
}

/// Writes to the terminal. Errors are ignored: they mean a hang-up, which the next read reports.
pub(super) fn write(bytes: &[u8]) {
    let _ = write_all(io::stdout().as_fd(), bytes);
}
