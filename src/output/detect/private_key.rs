//! Detects private keys in PEM, OpenSSH and PGP armour, line by line.
//!
//! Lines may carry a prefix (`grep -n`, a diff, a log) or sit in a quoted string. A key ends at its
//! `END` line or at the first line that is no key material, so a lone header swallows nothing.

use crate::output::shape;
use crate::output::text::{Answer, MAX_SECRET, OrWait, Text};

pub(in crate::output) const BEGIN: &str = "-----BEGIN ";
const END: &[u8] = b"-----END ";
const DASHES: &[u8] = b"-----";
/// The most bytes that may lie between two pieces of key material.
const MAX_GAP: usize = 512;
const SHORTEST_FULL_LINE: usize = 32;
const USUAL_LINE: usize = 64;
const ARMOUR_HEADERS: &[&str] = &["Proc-Type:", "DEK-Info:", "Comment:", "Version:", "Charset:", "Hash:"];

/// What comes next in a private key.
pub(in crate::output) enum Line {
    /// Key material up to this position, and maybe more after it.
    Body(usize),
    /// The key ends at this position.
    Last(usize),
    NoKey,
}

/// Looks for a private key's `BEGIN` line at `at`, with key material after it.
pub(in crate::output) fn start(text: Text, at: usize, _keyword: &str) -> OrWait<Answer> {
    let text = text.holding(at);
    let Some(header_end) = armour_end(text, at, BEGIN.as_bytes())? else {
        return Ok(Answer::Nothing);
    };
    Ok(match next_line(text, header_end, After::Header)? {
        Line::Body(end) => Answer::KeyStart(at..end),
        Line::Last(end) => Answer::Match(at..end),
        Line::NoKey => Answer::Nothing,
    })
}

/// Returns the end of the private key's `BEGIN` or `END` line at `at`, if there is one.
fn armour_end(text: Text, at: usize, opening: &[u8]) -> OrWait<Option<usize>> {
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

/// The part of a key that has just been read.
#[derive(PartialEq)]
pub(in crate::output) enum After {
    Header,
    Material,
}

/// Looks for the next key material or the `END` line, starting at `from`.
pub(in crate::output) fn next_line(text: Text, from: usize, after: After) -> OrWait<Line> {
    let has_body = after == After::Material;
    let (mut at, mut line_start) = (from, from);
    // A last line and a checksum are too short to tell from words, unless `END` follows.
    let mut short_lines = 0;
    while at - from < MAX_GAP {
        if let Some(end) = armour_end(text, at, END)? {
            return Ok(if has_body || short_lines > 0 { Line::Last(end) } else { Line::NoKey });
        }
        if text.get(at)?.is_none() || text.has(at, BEGIN.as_bytes())? {
            break;
        }
        if let Some(next) = line_break_end(text, at)? {
            match judge_line(&text.bytes[line_start..at]) {
                LineKind::Filler => {}
                LineKind::Short if short_lines < 2 => short_lines += 1,
                _ => break,
            }
            (at, line_start) = (next, next);
            continue;
        }
        let end = text.run(at, MAX_SECRET, is_base64)?;
        let is_in_header = || end - at < USUAL_LINE && is_armour_header(&text.bytes[line_start..at]);
        if short_lines == 0 && is_material(&text.bytes[at..end], has_body) && !is_in_header() {
            return Ok(Line::Body(end));
        }
        at = end.max(at + 1);
    }
    Ok(Line::NoKey)
}

fn line_break_end(text: Text, at: usize) -> OrWait<Option<usize>> {
    Ok(match text.get(at)? {
        Some(b'\n' | b'\r') => Some(at + 1),
        Some(b'\\') if text.is(at + 1, |letter| matches!(letter, b'n' | b'r'))? => Some(at + 2),
        _ => None,
    })
}

/// Whether a run of base64 characters is part of a key. Mixed case sets it apart from a commit's hash, and
/// randomness from a path or a name. With `has_body`, a short run that ends in `=` counts too.
fn is_material(run: &[u8], has_body: bool) -> bool {
    let capitals = run.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let has_padding =
        has_body && run.len() >= 4 && run.len().is_multiple_of(4) && run.ends_with(b"=") && capitals > 0;
    has_padding
        || run.len() >= SHORTEST_FULL_LINE
            && (capitals * 5 >= run.len() || capitals > 0 && shape::is_generated(run))
}

/// What a line with no full run of key material is.
enum LineKind {
    /// A blank line, a prefix alone or an armour header, which a key may contain.
    Filler,
    /// Perhaps a key's short last line, or its checksum.
    Short,
    Other,
}

fn is_armour_header(line: &[u8]) -> bool {
    ARMOUR_HEADERS.iter().any(|header| shape::contains(line, header))
}

fn judge_line(line: &[u8]) -> LineKind {
    let is_only_prefix = line.last().is_some_and(|last| b":-| \t".contains(last));
    if is_only_prefix || !line.iter().any(u8::is_ascii_alphabetic) || is_armour_header(line) {
        return LineKind::Filler;
    }
    let mut runs = line.rsplit(|&byte| !is_base64(byte));
    let last = runs.find(|run| run.iter().any(u8::is_ascii_alphanumeric)).unwrap_or_default();
    // Less a diff's `+` and a checksum's `=`.
    let marks = last.iter().take(2).take_while(|byte| b"+=".contains(byte)).count();
    let is_whole_groups = last.len() >= 4 && last.len() % 4 <= marks;
    if is_whole_groups || shape::is_generated(last) { LineKind::Short } else { LineKind::Other }
}
