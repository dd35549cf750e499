//! Keys that were typed and not yet used, and which of them the line editor may have.

use super::escapes::{self, CTRL_C, ESC, Sequence};

pub(super) const CTRL_D: u8 = 0x04;
pub(super) const CTRL_Z: u8 = 0x1a;
pub(super) const CTRL_BACKSLASH: u8 = 0x1c;
/// The most bytes given to the editor at once. An empty pty always has room for them.
const MAX_PIECE: usize = 512;
/// How many of the bytes sent to a command are remembered, at least. It is more than a pty can hold unread.
const MAX_REMEMBERED: usize = 256 << 10;

/// Takes keys up to the first that may end a line, since the editor drops what it has read beyond that.
///
/// Leaves out the terminal's reports, which a command may have asked for and worded.
pub(super) fn take_for_editor(waiting: &mut Vec<u8>) -> Vec<u8> {
    let (mut piece, mut taken) = (Vec::new(), 0);
    while let Some(&first) = waiting.get(taken).filter(|_| piece.len() < MAX_PIECE) {
        let rest = &waiting[taken..];
        let (kept, length): (&[u8], usize) = match first {
            ESC => match escapes::sequence(rest) {
                None => break,
                Some((found, length)) if is_report(&found) || length > MAX_PIECE => (b"", length),
                Some((_, length)) => (&rest[..length], length),
            },
            // The editor would stop wardsh, which a login has nobody to continue.
            CTRL_Z => (b"", 1),
            _ => match first_character(rest) {
                None => break,
                Some(character) => character,
            },
        };
        piece.extend_from_slice(kept);
        taken += length;
        if matches!(first, b'\r' | b'\n' | CTRL_C | CTRL_D | CTRL_BACKSLASH) {
            break;
        }
    }
    waiting.drain(..taken);
    piece
}

fn is_report(sequence: &Sequence) -> bool {
    matches!(sequence, Sequence::Text | Sequence::Control([b'<'..=b'?', ..], _))
        || matches!(sequence, Sequence::Control(_, b'R' | b'n' | b't' | b'x' | b'y' | b'I' | b'O'))
}

/// The first character and how many bytes it took, or `None` if it is incomplete. Invalid UTF-8 becomes
/// U+FFFD, since the editor would give up at it, even in the middle of a paste.
fn first_character(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let start = &bytes[..bytes.len().min(4)];
    match start.utf8_chunks().next()?.valid().chars().next() {
        Some(character) => Some((&start[..character.len_utf8()], character.len_utf8())),
        None => Some(("\u{fffd}".as_bytes(), str::from_utf8(start).err()?.error_len()?)),
    }
}

/// The keys that one command was sent.
#[derive(Default)]
pub(super) struct SentKeys {
    keys: Vec<u8>,
    may_hold_password: bool,
}

/// What becomes of the keys that a command left unread.
#[derive(Debug, PartialEq)]
pub(super) enum TypeAhead {
    /// Whole lines as the user typed them, which count as typed at the prompt.
    Keys(Vec<u8>),
    /// Text that is put in the editor and waits for Enter, since the command may have shaped it, by what it
    /// read or by its terminal's modes.
    Draft(String),
}

impl SentKeys {
    pub(super) fn note(&mut self, keys: &[u8], are_hidden: bool) {
        self.may_hold_password |= are_hidden;
        self.keys.extend_from_slice(keys);
        if self.keys.len() > 2 * MAX_REMEMBERED {
            self.keys.drain(..MAX_REMEMBERED);
        }
    }

    /// Decides what becomes of the keys that the command left `unread`.
    pub(super) fn type_ahead(self, unread: &[u8]) -> TypeAhead {
        if self.may_hold_password || escapes::sequences(&self.keys).any(|found| found == Sequence::Text) {
            return TypeAhead::Draft(String::new());
        }
        let (read, tail) = self.keys.split_at(self.keys.len().saturating_sub(unread.len()));
        let is_same = |(typed, held): (&u8, &u8)| {
            typed == held || matches!((*typed, *held), (b'\r', b'\n') | (CTRL_D, 0))
        };
        let starts_line = matches!(read, [] | [.., b'\r' | b'\n' | CTRL_C | CTRL_D | CTRL_Z]);
        match starts_line && tail.len() == unread.len() && tail.iter().zip(unread).all(is_same) {
            true => TypeAhead::Keys(tail.to_vec()),
            false => {
                let lines: Vec<u8> =
                    unread.iter().map(|&key| if key == b'\r' { b'\n' } else { key }).collect();
                TypeAhead::Draft(
                    escapes::plain(&lines, escapes::Colours::Remove).trim_end_matches('\n').into(),
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_editor_gets_the_same_keys_however_they_are_split() {
        let typed = b"a\x1b]lx\rb\x1b\\\x1b[A\x1b[?62;4c\xc3\xa9\x1a\xff\x1b_.\x1bP1$r\n\x1b\\\x1b[3;1R\r";
        for size in 1..=typed.len() {
            let (mut waiting, mut given) = (Vec::new(), Vec::new());
            for piece in typed.chunks(size) {
                waiting.extend(piece);
                given.extend(take_for_editor(&mut waiting));
            }
            assert_eq!(String::from_utf8(given).unwrap(), "a\x1b[Aé\u{fffd}\x1b_.\r");
        }
    }
}
