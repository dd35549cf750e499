//! Recognises one known value in the ways that programs print it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::output::index::{Comparison, KEY_BYTES};
use crate::output::text::{Answer, OrWait, Text};

/// The shortest base64 form that is searched for. A shorter one would appear by chance in hashes.
const SHORTEST_ENCODED: usize = 8;
/// After a partial match fails, the search resumes this many bytes before the mismatch. Only a value that
/// repeats itself could start further back.
const OVERLAP: usize = 32;
/// The longest gap allowed inside encoded text: enough for a line break and an indent.
const MAX_GAP: usize = 16;

/// One form of a known value to search for.
pub(in crate::output) enum Needle {
    /// The value as it is, or with any of its symbols escaped as in URLs, JSON and shells.
    Literal(String),
    /// The value in base64, at one of three alignments.
    Base64 {
        /// The characters that depend on the value alone, and not on the bytes around it.
        core: String,
        /// Whether one more character holds the value's last bits.
        has_partial_end: bool,
    },
    Hex(String),
}

pub(in crate::output) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

impl Needle {
    /// Returns every form of `value`: literal, hex, and base64 at each alignment.
    pub(in crate::output) fn all_for(value: &str) -> impl Iterator<Item = Self> {
        let aligned = (0..3).filter_map(|shift: usize| {
            let bits = 8 * (shift + value.len());
            let encoded = STANDARD_NO_PAD.encode([&[0; 2][..shift], value.as_bytes()].concat());
            let core = encoded.get((8 * shift).div_ceil(6)..bits / 6)?.to_owned();
            (core.len() >= SHORTEST_ENCODED)
                .then_some(Self::Base64 { core, has_partial_end: !bits.is_multiple_of(6) })
        });
        [Self::Literal(value.to_owned()), Self::Hex(hex(value.as_bytes()))].into_iter().chain(aligned)
    }

    /// How the index must compare this form's starts. Case is ignored wherever hex digits may appear, as
    /// they do in escapes.
    pub(in crate::output) fn comparison(&self) -> Comparison {
        match self {
            Self::Base64 { .. } => Comparison::Exact,
            Self::Literal(value)
                if value.bytes().take(KEY_BYTES).all(|byte| byte.is_ascii_alphanumeric()) =>
            {
                Comparison::Exact
            }
            _ => Comparison::AnyCase,
        }
    }

    /// Returns every way in which a match can begin, for the index.
    pub(in crate::output) fn starts(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Literal(value) => literal_starts(value),
            Self::Hex(digits) => {
                let (first, second) = (&digits.as_bytes()[..2], &digits.as_bytes()[2..4]);
                let joined = [&b""[..], b" ", b":"].map(|joint| [first, joint, second].concat());
                joined
                    .into_iter()
                    .chain([&b"\n"[..], b"\r", b"  ", b":\n"].map(|gap| [first, gap].concat()))
                    .collect()
            }
            Self::Base64 { core, .. } => {
                let standard = [0, 1, 2].map(|at| core.as_bytes()[at]);
                let for_urls = Some(standard.map(url_safe)).filter(|changed| *changed != standard);
                let wrapped = |[a, b, c]: [u8; KEY_BYTES]| {
                    [[a, b, c], [a, b, b'\n'], [a, b, b'\r'], [a, b'\n', b], [a, b'\r', b'\n']]
                };
                [standard].into_iter().chain(for_urls).flat_map(wrapped).map(Vec::from).collect()
            }
        }
    }

    pub(in crate::output) fn look(&self, text: Text, at: usize) -> OrWait<Answer> {
        let reached = match self {
            Self::Literal(value) => match match_literal(text, at, value, Prefer::Plain)? {
                // Its own `\` and `%` may or may not have been escaped.
                Err(_) if value.contains(['\\', '%']) => match_literal(text, at, value, Prefer::Escaped)?,
                reached => reached,
            },
            Self::Hex(digits) => match_encoded(text, at, digits, b"\r\n :", |seen, wanted| {
                seen.to_ascii_lowercase() == wanted
            })?,
            Self::Base64 { core, has_partial_end } => {
                match match_encoded(text, at, core, b"\r\n ", |seen, wanted| {
                    url_safe(seen) == url_safe(wanted)
                })? {
                    Ok(end) if *has_partial_end => {
                        let end =
                            text.run(end, 1, |byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte))?;
                        Ok(text.run(end, 2, |byte| byte == b'=')?)
                    }
                    reached => reached,
                }
            }
        };
        Ok(match reached {
            Ok(end) => Answer::Match(at..end),
            Err(miss) if miss > at + OVERLAP => Answer::NothingBefore(miss - OVERLAP),
            Err(_) => Answer::Nothing,
        })
    }
}

/// `Ok` with the end of a match, or `Err` with the position of the first mismatch.
type Reached = Result<usize, usize>;

fn url_safe(byte: u8) -> u8 {
    match byte {
        b'+' => b'-',
        b'/' => b'_',
        other => other,
    }
}

/// Matches `encoded` at `start`, allowing short runs of `gaps` bytes between its characters.
fn match_encoded(
    text: Text,
    start: usize,
    encoded: &str,
    gaps: &[u8],
    same: fn(u8, u8) -> bool,
) -> OrWait<Reached> {
    let (mut at, mut spare) = (start, encoded.len() + MAX_GAP);
    for wanted in encoded.bytes() {
        if at > start {
            let gap = text.run(at, MAX_GAP.min(spare), |byte| gaps.contains(&byte))? - at;
            (at, spare) = (at + gap, spare - gap);
        }
        if !text.is(at, |seen| same(seen, wanted))? {
            return Ok(Err(at));
        }
        at += 1;
    }
    Ok(Ok(at))
}

/// Which reading wins where the text could be a symbol itself or the start of its escape, as with `\`.
#[derive(PartialEq)]
enum Prefer {
    Plain,
    Escaped,
}

/// Matches `value` at `at`, with each symbol either as it is or escaped.
fn match_literal(text: Text, mut at: usize, value: &str, prefer: Prefer) -> OrWait<Reached> {
    for character in value.chars() {
        let mut buffer = [0; 4];
        let plain = character.encode_utf8(&mut buffer).as_bytes();
        let is_plain = text.has(at, plain)?;
        let may_be_escaped = !character.is_ascii_alphanumeric()
            && (prefer == Prefer::Escaped || !is_plain)
            && text.is(at, |first| b"%\\+\r&".contains(&first))?;
        let mut length = is_plain.then_some(plain.len());
        if may_be_escaped {
            for escape in escapes(character) {
                if text.has_in_any_case(at, escape.as_bytes())? {
                    length = Some(escape.len());
                    break;
                }
            }
        }
        match length {
            Some(length) => at += length,
            None => return Ok(Err(at)),
        }
    }
    Ok(Ok(at))
}

/// The other ways to write a character that is no ASCII letter or digit.
fn escapes(character: char) -> Vec<String> {
    let percent = character.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect();
    let unicode = character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    let special: &[&str] = match character {
        ' ' => &["+"],
        '\n' => &["\\n", "\r\n"],
        '\r' => &["\\r"],
        '\t' => &["\\t"],
        '&' => &["&amp;"],
        '<' => &["&lt;"],
        '>' => &["&gt;"],
        '"' => &["&quot;"],
        _ => &[],
    };
    [percent, unicode, format!("\\{character}")]
        .into_iter()
        .chain(special.iter().map(|&s| s.into()))
        .collect()
}

fn literal_starts(value: &str) -> Vec<Vec<u8>> {
    let unescapable = value.bytes().take(8).take_while(u8::is_ascii_alphanumeric);
    if unescapable.clone().count() >= KEY_BYTES {
        return vec![unescapable.collect()];
    }
    let (mut starts, mut unfinished) = (Vec::new(), vec![String::new()]);
    for character in value.chars().take(KEY_BYTES) {
        let mut spellings = if character.is_ascii_alphanumeric() { Vec::new() } else { escapes(character) };
        spellings.push(character.into());
        for begun in std::mem::take(&mut unfinished) {
            for longer in spellings.iter().map(|spelling| begun.clone() + spelling) {
                match longer.len() >= KEY_BYTES {
                    true => starts.push(longer.into_bytes()),
                    false => unfinished.push(longer),
                }
            }
        }
    }
    starts
}
