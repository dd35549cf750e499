//! Collects a stream's output up to a size limit, keeping its start and its end.

use std::collections::VecDeque;

use crate::profile::output::Output;

/// The bytes reserved for the note that says how much was left out, enough for any count.
const NOTE_BYTES: usize = 52;

/// A buffer of at most `max_size` bytes, which drops the middle of longer output.
pub(crate) struct Capture {
    cap: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub(crate) fn new(settings: &Output) -> Self {
        let cap = settings.max_size.0.and_then(|cap| cap.try_into().ok()).unwrap_or(usize::MAX);
        Self { cap, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.cap / 2 - self.head.len()));
        self.head.extend_from_slice(head);
        let room = self.cap - self.cap / 2;
        let rest = &rest[rest.len().saturating_sub(room)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(room));
        self.tail.extend(rest);
    }

    /// Returns the text, and whether some of it was left out.
    pub(crate) fn finish(mut self) -> (String, bool) {
        if self.total <= self.cap as u64 {
            self.head.extend(self.tail);
            return (String::from_utf8_lossy(&self.head).into_owned(), false);
        }
        let tail = self.tail.make_contiguous();
        // Each cut moves inwards to a character's start, which is at most three bytes away.
        let is_start = |byte: &u8| byte & 0xc0 != 0x80;
        let head = &self.head[..self.head.len().saturating_sub(NOTE_BYTES / 2 - 1)];
        let head = &head[..head.len() - head.iter().rev().take(4).position(is_start).map_or(0, |n| n + 1)];
        let tail = &tail[tail.len().min(NOTE_BYTES / 2)..];
        let tail = &tail[tail.iter().take(4).position(is_start).unwrap_or(0)..];
        let left_out = self.total - (head.len() + tail.len()) as u64;
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        (format!("{head}\n[wardsh: {left_out} bytes left out]\n{tail}"), true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Bytes;

    fn captured(cap: u64, input: &[u8], piece: usize) -> (String, bool) {
        let mut capture = Capture::new(&Output { max_size: Bytes(Some(cap)), ..Output::default() });
        input.chunks(piece).for_each(|piece| capture.push(piece));
        capture.finish()
    }

    #[test]
    fn output_that_fits_is_whole() {
        assert_eq!(captured(9, "aéé€b".as_bytes(), 2), ("aéé€b".into(), false));
        assert_eq!(captured(9, b"a\xffb", 1), ("a\u{fffd}b".into(), false));
    }

    #[test]
    fn long_output_keeps_both_ends_and_counts_the_rest() {
        let input = format!("first{}last", "é€😀".repeat(500));
        for (cap, piece) in (100..140).zip([1, 7, 64, 10_000].into_iter().cycle()) {
            let (text, is_truncated) = captured(cap, input.as_bytes(), piece);
            let (head, rest) = text.split_once("\n[wardsh: ").unwrap();
            let (count, tail) = rest.split_once(" bytes left out]\n").unwrap();
            assert!(is_truncated && text.len() as u64 <= cap);
            assert!(head.starts_with("first") && input.starts_with(head));
            assert!(tail.ends_with("last") && input.ends_with(tail));
            assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), input.len());
        }
    }

    #[test]
    fn a_cap_smaller_than_the_note_leaves_the_note() {
        assert_eq!(captured(1, b"abc", 1), ("\n[wardsh: 3 bytes left out]\n".into(), true));
    }
}
