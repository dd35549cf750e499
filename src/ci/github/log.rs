//! Handles GitHub's workflow commands, such as `::add-mask::`: filters those in a step's output, and writes
//! wardsh's own annotations.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::Write;
use std::path::Path;

use memchr::memmem;

use super::is_runner_attached;
use crate::ci::notes::{Level, Note};
use crate::ci::variable;
use crate::delivery::{Filter, Piece};
use crate::output::Redactor;
use crate::printable::printable;

/// The most that is buffered of one line. A longer line is broken.
const MAX_LINE: usize = 16 << 20;
pub(super) const MAX_MASKS: usize = 1024;
/// The commands with a hyphen that may pass. Those without one only change how the log looks, and all pass.
const HARMLESS: &[&str] = &["add-matcher", "remove-matcher", "save-state", "set-output"];
/// Byte order marks, with which the runner would read the output in another encoding than wardsh does.
const BYTE_ORDER_MARKS: &[&[u8]] = &[b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"];

/// The values that this step and earlier ones gave to `add-mask`.
pub(super) struct Masks {
    pub(super) values: Vec<String>,
    pub(super) are_too_many: bool,
    redactor: OnceCell<Redactor>,
}

/// The filter for one output stream. It holds each line until its end, which delays nothing, since the runner
/// also reads whole lines.
pub(super) struct Log<'a> {
    masks: &'a RefCell<Masks>,
    ends_mid_line: &'a Cell<bool>,
    /// The unfinished line before redaction, and after it.
    held: [Vec<u8>; 2],
    /// The `add-mask` lines, which skip redaction so that the runner gets their values whole.
    bypassing: Vec<u8>,
    /// The line that ends the current `stop-commands`. wardsh honours that command itself, and never passes
    /// it on, so the runner always acts on `add-mask`.
    paused_until: Option<Vec<u8>>,
    has_begun: bool,
}

impl Masks {
    pub(super) fn new(values: Vec<String>) -> Self {
        Self { values, are_too_many: false, redactor: OnceCell::new() }
    }

    /// Adds a value to mask. Each of its lines is masked by itself, as by the runner.
    fn add(&mut self, value: &str) {
        for line in value.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()) {
            if self.values.iter().all(|known| known != line) {
                self.are_too_many |= self.values.len() >= MAX_MASKS;
                if !self.are_too_many {
                    self.values.push(line.into());
                    self.redactor.take();
                }
            }
        }
    }

    /// Redacts the masked values in `text`.
    pub(super) fn apply(&self, text: Vec<u8>) -> Vec<u8> {
        match self.values.is_empty() || text.is_empty() {
            true => text,
            false => self.redactor.get_or_init(|| Redactor::of_values(&self.values)).pass_through(&text),
        }
    }
}

impl<'a> Log<'a> {
    pub(super) fn new(masks: &'a RefCell<Masks>, ends_mid_line: &'a Cell<bool>) -> Self {
        Self {
            masks,
            ends_mid_line,
            held: Default::default(),
            bypassing: Vec::new(),
            paused_until: None,
            has_begun: false,
        }
    }
}

impl Filter for Log<'_> {
    fn before_redaction(&mut self, bytes: &[u8], piece: Piece) -> Vec<u8> {
        let text = whole_lines(&mut self.held[0], bytes, piece);
        if !may_hold_commands(&text) {
            return text;
        }
        let mut rest = Vec::with_capacity(text.len());
        for line in lines(&text) {
            let Some(escaped) = data_of("add-mask", line) else {
                rest.extend_from_slice(line);
                continue;
            };
            let value = unescaped(&String::from_utf8_lossy(escaped));
            self.masks.borrow_mut().add(&value);
            self.bypassing.extend(format!("::add-mask::{}\n", escaped_data(&value)).bytes());
        }
        rest
    }

    fn after_redaction(&mut self, bytes: &[u8], piece: Piece) -> Vec<u8> {
        let text = self.masks.borrow().apply(whole_lines(&mut self.held[1], bytes, piece));
        let mut out = std::mem::take(&mut self.bypassing);
        if !self.has_begun && BYTE_ORDER_MARKS.iter().any(|mark| text.starts_with(mark)) {
            out.push(b'\n');
        }
        self.has_begun |= !text.is_empty();
        if may_hold_commands(&text) {
            lines(&text).for_each(|line| self.pass(line, &mut out));
        } else {
            out.extend(text);
        }
        if piece == Piece::Last && out.last().is_some_and(|last| *last != b'\n') {
            // What a Makefile's next line prints could complete a command.
            match variable("ACTIONS_ALLOW_UNSECURE_COMMANDS") {
                Some(_) => out.push(b'\n'),
                None => self.ends_mid_line.set(true),
            }
        }
        out
    }
}

impl Log<'_> {
    fn pass(&mut self, line: &[u8], out: &mut Vec<u8>) {
        match (&self.paused_until, data_of("stop-commands", line)) {
            (None, Some(token)) => self.paused_until = Some([b"::", token, b"::"].concat()),
            (Some(token), _) if line.trim_ascii() == token => self.paused_until = None,
            (paused, _) => disable_commands(line, paused.is_some(), out),
        }
    }
}

/// Adds `bytes` to `held`, and takes out the lines that are now complete.
fn whole_lines(held: &mut Vec<u8>, bytes: &[u8], piece: Piece) -> Vec<u8> {
    let whole = if piece == Piece::Last {
        Some(bytes.len())
    } else {
        memchr::memrchr2(b'\n', b'\r', bytes).map(|end| end + 1)
    };
    held.extend_from_slice(&bytes[..whole.unwrap_or(bytes.len())]);
    match whole {
        Some(length) => std::mem::replace(held, bytes[length..].to_vec()),
        None if held.len() > MAX_LINE => [std::mem::take(held), vec![b'\n']].concat(),
        None => Vec::new(),
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| b"\r\n".contains(byte))
}

fn may_hold_commands(text: &[u8]) -> bool {
    memmem::find(text, b"::").or_else(|| memmem::find(text, b"##[")).is_some()
}

/// What follows the command `name`, if the line starts with that in either form.
fn data_of<'a>(name: &str, line: &'a [u8]) -> Option<&'a [u8]> {
    let line = line.trim_ascii();
    let between = |opening: &[u8], closing: &[u8]| {
        let (found, rest) = line.strip_prefix(opening)?.split_at_checked(name.len())?;
        rest.strip_prefix(closing).filter(|_| found.eq_ignore_ascii_case(name.as_bytes()))
    };
    between(b"::", b"::").or_else(|| between(b"##[", b"]"))
}

/// Appends `line` to `out`, with a space in the opening of each command that is not known to be harmless. The
/// runner then takes it for plain text.
fn disable_commands(line: &[u8], is_paused: bool, out: &mut Vec<u8>) {
    // The runner skips more kinds of white space than ASCII has.
    let start = line.iter().position(u8::is_ascii_graphic).filter(|start| line[*start..].starts_with(b"::"));
    let openings = start.map(|at| (at + 1, at + 2)).into_iter();
    let mut done = 0;
    for (gap, name) in openings.chain(memmem::find_iter(line, b"##[").map(|at| (at + 2, at + 3))) {
        let length = line[name..].iter().take_while(|byte| !b" :]#".contains(byte)).count();
        let name = &line[name..name + length];
        let is_harmless = !name.contains(&b'-') || HARMLESS.iter().any(|known| known.as_bytes() == name);
        if is_paused || !is_harmless {
            out.extend_from_slice(&line[done..gap]);
            out.push(b' ');
            done = gap;
        }
    }
    out.extend_from_slice(&line[done..]);
}

/// Disables any workflow command in wardsh's own message, in which a step may have chosen a path or a name.
pub(in crate::ci) fn without_commands(text: &str) -> String {
    let mut out = Vec::new();
    lines(text.as_bytes()).for_each(|line| match is_runner_attached() {
        true => disable_commands(line, true, &mut out),
        false => out.extend_from_slice(line),
    });
    String::from_utf8_lossy(&out).into_owned()
}

/// Prints a note as an annotation. It goes to stderr, since make's `$(shell)` captures stdout.
pub(in crate::ci) fn annotate(note: &Note, file: Option<&Path>) {
    let command = if note.level == Level::Error { "error" } else { "warning" };
    let mut properties = format!("title={}", escaped_property(&format!("wardsh: {}", note.title)));
    // The log shows neither the title nor the place.
    let mut text = vec![format!("wardsh: {}: {}", note.title, note.message)];
    if let Some((number, line)) = &note.line {
        properties.extend(file.map(|file| format!(",file={}", escaped_property(&file.to_string_lossy()))));
        properties += &format!(",line={number}");
        text.push(format!("  line {number}: {line}"));
    }
    text.extend((!note.hint.is_empty()).then(|| format!("  hint: {}", note.hint)));
    let text: Vec<String> = text.iter().map(|line| printable(line)).collect();
    let line = format!("::{command} {properties}::{}\n", escaped_data(&without_commands(&text.join("\n"))));
    let _ = crate::stdio::stderr().write_all(line.as_bytes());
}

fn escaped_data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escaped_property(text: &str) -> String {
    escaped_data(text).replace(':', "%3A").replace(',', "%2C")
}

fn unescaped(text: &str) -> String {
    text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
}
