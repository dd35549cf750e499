//! Recognises one known value in the ways that programs print it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::output::index::{Fit, GRAM};
use crate::output::text::{Read, Seen, Text};

/// A shorter encoding would turn up by chance in hashes.
const SHORTEST_ENCODED: usize = 8;
/// After a near miss, only a value that repeats itself could start further back than this.
const OVERLAP: usize = 32;
/// Room for a line break and an indent inside encoded text.
const LONGEST_GAP: usize = 16;

pub(in crate::output) enum Needle {
    /// As it is, or with any of its symbols escaped as in URLs, JSON and shells.
    Spelled(String),
    /// The characters that the value alone decides. One more may share its last bits.
    Base64 {
        core: String,
        has_partial_end: bool,
    },
    Hex(String),
}

pub(in crate::output) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

impl Needle {
    pub(in crate::output) fn all_for(value: &str) -> impl Iterator<Item = Self> {
        let aligned = (0..3).filter_map(|shift: usize| {
            let bits = 8 * (shift + value.len());
            let encoded = STANDARD_NO_PAD.encode([&[0; 2][..shift], value.as_bytes()].concat());
            let core = encoded.get((8 * shift).div_ceil(6)..bits / 6)?.to_owned();
            (core.len() >= SHORTEST_ENCODED)
                .then_some(Self::Base64 { core, has_partial_end: !bits.is_multiple_of(6) })
        });
        [Self::Spelled(value.to_owned()), Self::Hex(hex(value.as_bytes()))].into_iter().chain(aligned)
    }

    /// Hex digits come in either case, in escapes too.
    pub(in crate::output) fn fit(&self) -> Fit {
        match self {
            Self::Base64 { .. } => Fit::Exact,
            Self::Spelled(value) if value.bytes().take(GRAM).all(|byte| byte.is_ascii_alphanumeric()) => {
                Fit::Exact
            }
            _ => Fit::AnyCase,
        }
    }

    /// Every way in which a match can begin.
    pub(in crate::output) fn starts(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Spelled(value) => spelled_starts(value),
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
                let wrapped = |[a, b, c]: [u8; GRAM]| {
                    [[a, b, c], [a, b, b'\n'], [a, b, b'\r'], [a, b'\n', b], [a, b'\r', b'\n']]
                };
                [standard].into_iter().chain(for_urls).flat_map(wrapped).map(Vec::from).collect()
            }
        }
    }

    pub(in crate::output) fn look(&self, text: Text, at: usize) -> Read<Seen> {
        let reached = match self {
            Self::Spelled(value) => match follow_spelled(text, at, value, false)? {
                // Its own `\` and `%` may or may not have been escaped.
                Err(_) if value.contains(['\\', '%']) => follow_spelled(text, at, value, true)?,
                reached => reached,
            },
            Self::Hex(digits) => follow_encoded(text, at, digits, b"\r\n :", |seen, wanted| {
                seen.to_ascii_lowercase() == wanted
            })?,
            Self::Base64 { core, has_partial_end } => {
                match follow_encoded(text, at, core, b"\r\n ", |seen, wanted| {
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
            Ok(end) => Seen::Match(at..end),
            Err(miss) if miss > at + OVERLAP => Seen::NothingBefore(miss - OVERLAP),
            Err(_) => Seen::Nothing,
        })
    }
}

/// The end of the match, or the place of the miss.
type Reached = Result<usize, usize>;

fn url_safe(byte: u8) -> u8 {
    match byte {
        b'+' => b'-',
        b'/' => b'_',
        other => other,
    }
}

fn follow_encoded(
    text: Text,
    start: usize,
    encoded: &str,
    gaps: &[u8],
    same: fn(u8, u8) -> bool,
) -> Read<Reached> {
    let (mut at, mut spare) = (start, encoded.len() + LONGEST_GAP);
    for wanted in encoded.bytes() {
        if at > start {
            let gap = text.run(at, LONGEST_GAP.min(spare), |byte| gaps.contains(&byte))? - at;
            (at, spare) = (at + gap, spare - gap);
        }
        if !text.is(at, |seen| same(seen, wanted))? {
            return Ok(Err(at));
        }
        at += 1;
    }
    Ok(Ok(at))
}

fn follow_spelled(text: Text, mut at: usize, value: &str, prefers_escapes: bool) -> Read<Reached> {
    for character in value.chars() {
        let mut buffer = [0; 4];
        let plain = character.encode_utf8(&mut buffer).as_bytes();
        let is_plain = text.has(at, plain)?;
        let may_be_escaped = !character.is_ascii_alphanumeric()
            && (prefers_escapes || !is_plain)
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

fn spelled_starts(value: &str) -> Vec<Vec<u8>> {
    let unescapable = value.bytes().take(8).take_while(u8::is_ascii_alphanumeric);
    if unescapable.clone().count() >= GRAM {
        return vec![unescapable.collect()];
    }
    let (mut starts, mut unfinished) = (Vec::new(), vec![String::new()]);
    for character in value.chars().take(GRAM) {
        let mut spellings = if character.is_ascii_alphanumeric() { Vec::new() } else { escapes(character) };
        spellings.push(character.into());
        for begun in std::mem::take(&mut unfinished) {
            for longer in spellings.iter().map(|spelling| begun.clone() + spelling) {
                match longer.len() >= GRAM {
                    true => starts.push(longer.into_bytes()),
                    false => unfinished.push(longer),
                }
            }
        }
    }
    starts
}
