//! Parses and removes terminal escape sequences.

pub(super) const ESC: u8 = 0x1b;
pub(super) const CTRL_C: u8 = 0x03;
const BELL: u8 = 0x07;

#[derive(Debug, PartialEq)]
pub(super) enum Sequence<'a> {
    /// `ESC [`, with its parameters and its last byte.
    Control(&'a [u8], u8),
    /// A title, a clipboard, a setting: text of any length.
    Text,
    /// An unknown sequence. Only its ESC is consumed.
    Other,
}

/// Parses the sequence at the start of `bytes`, and returns it with its length. `None` if its end has not
/// arrived.
pub(super) fn sequence(bytes: &[u8]) -> Option<(Sequence<'_>, usize)> {
    match bytes.get(1)? {
        b'[' => {
            let last = 2 + bytes[2..].iter().position(|byte| !matches!(byte, b' '..=b'?'))?;
            Some(match bytes[last] {
                b'@'..=b'~' => (Sequence::Control(&bytes[2..last], bytes[last]), last + 1),
                _ => (Sequence::Other, 1),
            })
        }
        // These are also keys with Alt, which the next byte tells apart.
        b']' | b'P' | b'_' if matches!(bytes.get(2)?, b'0'..=b'9' | b'l' | b'L' | b'>' | b'!' | b'G') => {
            let end = 2 + memchr::memchr3(BELL, ESC, CTRL_C, &bytes[2..])?;
            let length = match bytes[end] {
                BELL => end + 1,
                ESC if *bytes.get(end + 1)? == b'\\' => end + 2,
                _ => end,
            };
            Some((Sequence::Text, length))
        }
        _ => Some((Sequence::Other, 1)),
    }
}

/// Every complete sequence in `bytes`.
pub(super) fn sequences(bytes: &[u8]) -> impl Iterator<Item = Sequence<'_>> {
    memchr::memchr_iter(ESC, bytes).filter_map(|at| Some(sequence(&bytes[at..])?.0))
}

/// Whether [`plain`] keeps the sequences that set colours.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Colours {
    Keep,
    Remove,
}

/// Removes escape sequences and control characters, so that the text can neither move the cursor nor make the
/// terminal answer.
pub(super) fn plain(mut bytes: &[u8], colours: Colours) -> String {
    let mut text = String::new();
    while !bytes.is_empty() {
        let (before, rest) = bytes.split_at(memchr::memchr(ESC, bytes).unwrap_or(bytes.len()));
        text.extend(
            String::from_utf8_lossy(before).chars().filter(|c| !c.is_control() || "\n\t".contains(*c)),
        );
        let (found, length) = sequence(rest).unwrap_or((Sequence::Other, rest.len().min(1)));
        if colours == Colours::Keep && matches!(found, Sequence::Control([] | [b'0'..=b';', ..], b'm')) {
            text += &String::from_utf8_lossy(&rest[..length]);
        }
        bytes = &rest[length..];
    }
    text
}
