//! Brace expansion: `{a,b}` and `{1..5}`.

use std::borrow::Cow;

use crate::analysis::value::NAME;
use crate::analysis::walker::Walker;
use crate::syntax::{Part, Word};

/// The longest numeric range that is listed in full. A longer one becomes its first number and a [`NAME`].
const MAX_LISTED_NUMBERS: u64 = 3;
const PIECE_WORK: usize = 64;

/// A part of a word: unquoted text, which brace expansion may split, or anything else.
#[derive(Clone)]
pub(super) enum Piece<'w> {
    Bare(Cow<'w, str>),
    Other(&'w Part),
}

type Words<'w> = Vec<Vec<Piece<'w>>>;

/// A `{` whose `}` has not been reached yet.
struct Group<'w> {
    before: Words<'w>,
    alternatives: Words<'w>,
}

pub(super) fn pieces(word: &Word) -> Vec<Piece<'_>> {
    word.0
        .iter()
        .map(|part| if let Part::Bare(text) = part { Piece::Bare(text.into()) } else { Piece::Other(part) })
        .collect()
}

impl Walker<'_> {
    /// Returns the words that brace expansion makes of `word`.
    pub(super) fn expand_braces<'w>(&mut self, word: &'w Word) -> Words<'w> {
        if !word.0.iter().any(|part| matches!(part, Part::Bare(text) if text.contains('{'))) {
            return vec![pieces(word)];
        }
        let (mut current, mut open): (Words, Vec<Group>) = (vec![Vec::new()], Vec::new());
        for (piece, is_syntax) in split_at_braces(word) {
            match (&piece, is_syntax, open.last_mut()) {
                (Piece::Bare(text), true, _) if text == "{" => {
                    let before = std::mem::replace(&mut current, vec![Vec::new()]);
                    open.push(Group { before, alternatives: Vec::new() });
                }
                (Piece::Bare(text), true, Some(group)) if text == "," => {
                    group.alternatives.append(&mut current);
                    current.push(Vec::new());
                }
                (_, true, Some(_)) => {
                    current = open.pop().map(|group| self.close(group, current)).unwrap_or_default()
                }
                _ => current.iter_mut().for_each(|word| word.push(piece.clone())),
            }
            if !self.charge(PIECE_WORK * (1 + current.len())) {
                return Vec::new();
            }
        }
        current
    }

    /// Ends a group whose final alternative is `last`. Returns each word before the group joined with each
    /// alternative.
    fn close<'w>(&mut self, mut group: Group<'w>, mut last: Words<'w>) -> Words<'w> {
        if group.alternatives.is_empty() {
            match last.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
                [[Piece::Bare(text)]] if range(text).is_some() => {
                    last = range(text)
                        .into_iter()
                        .flatten()
                        .map(|item| vec![Piece::Bare(item.into())])
                        .collect();
                }
                _ => last.iter_mut().for_each(|word| {
                    word.insert(0, Piece::Bare("{".into()));
                    word.push(Piece::Bare("}".into()));
                }),
            }
        }
        group.alternatives.append(&mut last);
        let size = |words: &Words| words.iter().map(|word| word.len() + 1).sum::<usize>();
        let copies =
            size(&group.before) * group.alternatives.len() + size(&group.alternatives) * group.before.len();
        if !self.charge(PIECE_WORK * copies) {
            return Vec::new();
        }
        let after = |before: &Vec<Piece<'w>>| {
            group.alternatives.iter().map(|word| [&before[..], word].concat()).collect::<Words>()
        };
        group.before.iter().flat_map(after).collect()
    }
}

/// Splits a word at its unquoted braces and commas. The flag is set for a comma, and for a brace that has a
/// partner.
fn split_at_braces(word: &Word) -> Vec<(Piece<'_>, bool)> {
    let (mut split, mut open) = (Vec::new(), Vec::new());
    for part in &word.0 {
        let Part::Bare(text) = part else {
            split.push((Piece::Other(part), false));
            continue;
        };
        for run in text.split_inclusive(['{', ',', '}']) {
            let plain = run.strip_suffix(['{', ',', '}']).unwrap_or(run);
            let mark = &run[plain.len()..];
            split.extend((!plain.is_empty()).then(|| (Piece::Bare(plain.into()), false)));
            let partner = if mark == "}" { open.pop() } else { None };
            if let Some(index) = partner {
                split[index] = (Piece::Bare("{".into()), true);
            }
            open.extend((mark == "{").then_some(split.len()));
            split.extend(
                (!mark.is_empty()).then(|| (Piece::Bare(mark.into()), mark == "," || partner.is_some())),
            );
        }
    }
    split
}

/// Expands the inside of `{1..3}` or `{a..e}`. `None` if it is not a range.
fn range(text: &str) -> Option<Vec<String>> {
    let mut bounds = text.split("..");
    let (first, last) = (bounds.next()?, bounds.next()?);
    if let (Ok(from), Ok(to)) = (first.parse::<i64>(), last.parse::<i64>()) {
        return Some(match from.abs_diff(to) < MAX_LISTED_NUMBERS {
            true => (from.min(to)..=from.max(to)).map(|number| number.to_string()).collect(),
            false => vec![from.to_string(), NAME.to_owned()],
        });
    }
    let (&[from], &[to]) = (first.as_bytes(), last.as_bytes()) else { return None };
    let letters = (from.min(to)..=from.max(to)).map(|letter| char::from(letter).to_string());
    (from.is_ascii_alphabetic() && to.is_ascii_alphabetic()).then(|| letters.collect())
}
