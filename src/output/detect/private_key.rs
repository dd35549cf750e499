//! Private keys in PEM, OpenSSH and PGP armour, line by line.
//!
//! Lines may carry a prefix (`grep -n`, a diff, a log) or sit in a quoted string. A key ends at its
//! `END` line or at the first line that is no key material, so a lone header swallows nothing.

use crate::output::shape;
use crate::output::text::{LONGEST_SECRET, Read, Seen, Text};

pub(in crate::output) const BEGIN: &str = "-----BEGIN ";
const END: &[u8] = b"-----END ";
const DASHES: &[u8] = b"-----";
/// All that may lie between two pieces of key material.
const LONGEST_GAP: usize = 512;
const SHORTEST_FULL_LINE: usize = 32;
const USUAL_LINE: usize = 64;
const ARMOUR_HEADERS: &[&str] = &["Proc-Type:", "DEK-Info:", "Comment:", "Version:", "Charset:", "Hash:"];

pub(in crate::output) enum Line {
    /// Key material up to this place, and maybe more after it.
    Body(usize),
    /// The key ends at this place.
    Last(usize),
    NoKey,
}

pub(in crate::output) fn start(text: Text, at: usize, _keyword: &str) -> Read<Seen> {
    let text = text.holding(at);
    let Some(header_end) = armour_end(text, at, BEGIN.as_bytes())? else {
        return Ok(Seen::Nothing);
    };
    Ok(match next_line(text, header_end, false)? {
        Line::Body(end) => Seen::KeyStart(at..end),
        Line::Last(end) => Seen::Match(at..end),
        Line::NoKey => Seen::Nothing,
    })
}

/// The end of a private key's `BEGIN` or `END` line.
fn armour_end(text: Text, at: usize, opening: &[u8]) -> Read<Option<usize>> {
    if !text.has(at, opening)? {
        return Ok(None);
    }
    let end = text.run(at + opening.len(), 48, |byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' '))?;
    let is_private = shape::contains(&text.bytes[at..end], "PRIVATE KEY") && text.has(end, DASHES)?;
    Ok(is_private.then_some(end + DASHES.len()))
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Reads on from the header, or from the last key material if `has_body`.
pub(in crate::output) fn next_line(text: Text, from: usize, has_body: bool) -> Read<Line> {
    let (mut at, mut line_start) = (from, from);
    // A last line and a checksum are too short to tell from words, unless `END` follows.
    let mut short_lines = 0;
    while at - from < LONGEST_GAP {
        if let Some(end) = armour_end(text, at, END)? {
            return Ok(if has_body || short_lines > 0 { Line::Last(end) } else { Line::NoKey });
        }
        if text.get(at)?.is_none() || text.has(at, BEGIN.as_bytes())? {
            break;
        }
        if let Some(next) = line_break_end(text, at)? {
            match judge_line(&text.bytes[line_start..at]) {
                Passed::Filler => {}
                Passed::Short if short_lines < 2 => short_lines += 1,
                _ => break,
            }
            (at, line_start) = (next, next);
            continue;
        }
        let end = text.run(at, LONGEST_SECRET, is_base64)?;
        let is_in_header = || end - at < USUAL_LINE && is_armour_header(&text.bytes[line_start..at]);
        if short_lines == 0 && is_material(&text.bytes[at..end], has_body) && !is_in_header() {
            return Ok(Line::Body(end));
        }
        at = end.max(at + 1);
    }
    Ok(Line::NoKey)
}

fn line_break_end(text: Text, at: usize) -> Read<Option<usize>> {
    Ok(match text.get(at)? {
        Some(b'\n' | b'\r') => Some(at + 1),
        Some(b'\\') if text.is(at + 1, |letter| matches!(letter, b'n' | b'r'))? => Some(at + 2),
        _ => None,
    })
}

/// Mixed case sets base64 apart from a commit's hash, and randomness from a path or a name.
fn is_material(run: &[u8], has_body: bool) -> bool {
    let capitals = run.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let has_padding =
        has_body && run.len() >= 4 && run.len().is_multiple_of(4) && run.ends_with(b"=") && capitals > 0;
    has_padding
        || run.len() >= SHORTEST_FULL_LINE
            && (capitals * 5 >= run.len() || capitals > 0 && shape::is_generated(run))
}

enum Passed {
    Filler,
    Short,
    Other,
}

fn is_armour_header(line: &[u8]) -> bool {
    ARMOUR_HEADERS.iter().any(|header| shape::contains(line, header))
}

fn judge_line(line: &[u8]) -> Passed {
    let is_only_prefix = line.last().is_some_and(|last| b":-| \t".contains(last));
    if is_only_prefix || !line.iter().any(u8::is_ascii_alphabetic) || is_armour_header(line) {
        return Passed::Filler;
    }
    let mut runs = line.rsplit(|&byte| !is_base64(byte));
    let last = runs.find(|run| run.iter().any(u8::is_ascii_alphanumeric)).unwrap_or_default();
    // Less a diff's `+` and a checksum's `=`.
    let marks = last.iter().take(2).take_while(|byte| b"+=".contains(byte)).count();
    let is_whole_groups = last.len() >= 4 && last.len() % 4 <= marks;
    if is_whole_groups || shape::is_generated(last) { Passed::Short } else { Passed::Other }
}
