//! Reads the records that earlier releases wrote, in format 1.
//!
//! Their journal has each path's state before the command and after it, and their images are named by digest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use serde::Deserialize;

use super::fingerprint::{Fingerprint, Stamp};
use super::record::{Attributes, Entry, Later, Left, Record, Was};
use crate::store::journal;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Start { time: String, undoes: Option<u64> },
    Before { path: OsString, state: State },
    After { path: OsString, state: State },
    End { command: String, is_complete: bool },
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Absent,
    File { mode: u32, digest: String },
    Directory { mode: u32 },
    Link(OsString),
    Special,
}

/// Fills in `record` from its journal.
pub(super) fn read(journal: &[u8], record: &mut Record) -> io::Result<()> {
    let (summary, mut before, mut after) = (&mut record.summary, BTreeMap::new(), BTreeMap::new());
    let mut lines = journal::parse(journal).peekable();
    while let Some(line) = lines.next() {
        match line {
            Some(Line::Start { time, undoes }) => (summary.time, summary.undoes) = (time, undoes),
            Some(Line::Before { path, state }) => drop(before.insert(path, state)),
            Some(Line::After { path, state }) => drop(after.insert(path, state)),
            Some(Line::End { command, is_complete }) => {
                (summary.command, summary.is_complete) = (Some(command), is_complete)
            }
            // A crash can tear only the last line, unless it hit an undo that was later continued.
            None if lines.peek().is_none() || summary.undoes.is_some() => {}
            None => return Err(io::Error::other("its journal is damaged")),
        }
    }
    for (path, before) in before {
        // A record that was cut short does not say what was left, so all of it needs `--force`.
        let (left, is_shared) = match after.remove(&path) {
            Some(state) => (left(state), false),
            None if summary.command.is_some() => continue,
            None => (Left::Special, true),
        };
        record.entries.push(Entry {
            path: (&path).into(),
            later: Later::SamePath,
            was: was(before),
            left,
            is_spare: false,
            is_shared,
            lost: None,
        });
    }
    Ok(())
}

/// Two paths whose image is named by size and time, and so may hold the content of only one of them.
pub(super) fn paths_sharing_an_image(record: &Record) -> Option<[&std::path::Path; 2]> {
    let mut owners = BTreeMap::new();
    record.entries.iter().find_map(|entry| match &entry.was {
        Was::File { image, .. } if stamp_in(image).is_some() => {
            owners.insert(image, &*entry.path).map(|other| [other, &*entry.path])
        }
        _ => None,
    })
}

fn was(state: State) -> Was {
    match state {
        State::Absent | State::Special => Was::Nothing,
        State::Directory { mode } => Was::Directory(Attributes { mode, owner: None }),
        State::Link(target) => Was::Link((&target).into()),
        State::File { mode, digest } => Was::File {
            attributes: Attributes { mode, owner: None },
            content: fingerprint(&digest),
            image: digest,
            offset: None,
            inode: None,
        },
    }
}

fn left(state: State) -> Left {
    match state {
        State::Absent => Left::Nothing,
        State::Special => Left::Special,
        State::Directory { .. } => Left::Directory,
        State::Link(target) => Left::Link((&target).into()),
        State::File { mode, digest } => Left::File { mode, content: fingerprint(&digest) },
    }
}

/// A digest is a SHA-256, or for a file over 64 MiB `size@seconds.nanoseconds`.
fn fingerprint(digest: &str) -> Fingerprint {
    Fingerprint { stamp: stamp_in(digest), digest: (digest.len() == 64).then(|| digest.to_owned()) }
}

fn stamp_in(digest: &str) -> Option<Stamp> {
    let (size, time) = digest.split_once('@')?;
    let (seconds, nanoseconds) = time.split_once('.')?;
    Some(Stamp(size.parse().ok()?, seconds.parse().ok()?, nanoseconds.parse().ok()?))
}
