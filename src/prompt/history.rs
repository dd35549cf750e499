//! Earlier commands, kept with the workspace's records, where no command can read or plant one.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::printable::is_unprintable;
use crate::state;

const VERSION: u32 = 1;
/// The longest command that is stored. A longer one is most likely a pasted file.
const MAX_STORED: usize = 16 << 10;

/// One line of the file.
#[derive(Deserialize, Serialize)]
struct Entry {
    version: u32,
    command: String,
}

pub(super) struct History {
    file: PathBuf,
    most: usize,
    pub(super) commands: Vec<String>,
    /// How many of the commands the editor has been given.
    told: usize,
}

impl History {
    /// Loads the last `most` commands. Errors are ignored, since the prompt works without the file.
    pub(super) fn load(records: &Path, most: usize) -> Self {
        let file = records.join("history.jsonl");
        let commands = if most == 0 { Vec::new() } else { read_and_trim(&file, most).unwrap_or_default() };
        Self { file, most, commands, told: 0 }
    }

    pub(super) fn add(&mut self, command: &str, may_be_stored: bool) {
        let is_repeated = self.commands.last().is_some_and(|last| last == command);
        if self.most == 0 || is_repeated || command.starts_with(' ') || !is_text(command) {
            return;
        }
        self.commands.push(command.into());
        if may_be_stored && command.len() <= MAX_STORED {
            let _ = self.store(Entry { version: VERSION, command: command.into() });
        }
        if self.commands.len().is_multiple_of(self.most) {
            let _ = read_and_trim(&self.file, self.most);
        }
    }

    fn store(&self, entry: Entry) -> io::Result<()> {
        let line = serde_json::to_string(&entry)? + "\n";
        (&state::open_locked(&self.file, state::Writing::AtEnd)?.file).write_all(line.as_bytes())
    }

    /// The commands that were added since the last call, for the editor.
    pub(super) fn take_new(&mut self) -> Vec<String> {
        self.commands[std::mem::replace(&mut self.told, self.commands.len())..].to_vec()
    }
}

/// Whether a command is safe to recall. The editor would print its control characters unescaped.
fn is_text(command: &str) -> bool {
    !command.contains(|c| is_unprintable(c) && c != '\n' && c != '\t')
}

fn read_and_trim(path: &Path, most: usize) -> io::Result<Vec<String>> {
    let (locked, mut bytes) = (state::open_locked(path, state::Writing::AtEnd)?, Vec::new());
    (&locked.file).read_to_end(&mut bytes)?;
    let lines: Vec<&[u8]> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let kept = &lines[lines.len().saturating_sub(most)..];
    if kept.len() < lines.len() {
        locked.file.set_len(0)?;
        (&locked.file).write_all(&kept.concat())?;
    }
    let entries = kept.iter().filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
    Ok(entries
        .filter(|entry| entry.version == VERSION && is_text(&entry.command))
        .map(|entry| entry.command)
        .collect())
}
