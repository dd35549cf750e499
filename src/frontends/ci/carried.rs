//! What a job's sandboxed steps hand on to each other, and to no other step.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::audit::Lacking;
use crate::error::{Doing, Error, Result};
use crate::sandbox::Variables;
use crate::state::{Locked, open_locked};

pub(super) const FILE_NAME: &str = "carried.json";
const VERSION: u32 = 1;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Carried {
    version: u32,
    values: BTreeMap<String, Value>,
    /// Oldest first.
    directories: Vec<Directory>,
    pub(super) masks: Vec<String>,
    pub(super) lacking: Lacking,
    /// The titles of the warnings that a job gets once.
    pub(super) warnings: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Value {
    text: String,
    /// Then a later step gets it only by name, whatever it is called.
    is_secret: bool,
    /// The digest of the runner's value at the time. Another value is newer, or a step's own `env:`.
    replaces: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Directory {
    path: String,
    /// The first entry of the runner's PATH at the time. Entries before that one are newer.
    precedes: String,
}

impl Carried {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        match folder.join(FILE_NAME).exists() {
            true => Self::open(folder).map(|(carried, _)| carried),
            false => Ok(Self::default()),
        }
    }

    /// Under a lock, since make runs lines side by side.
    pub(super) fn change<T>(folder: &Path, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let (mut carried, locked) = Self::open(folder)?;
        let result = change(&mut carried);
        let json =
            serde_json::to_vec(&Self { version: VERSION, ..carried }).doing("keep the job's variables")?;
        (locked.file.write_all_at(&json, 0).and_then(|()| locked.file.set_len(json.len() as u64)))
            .doing("keep the job's variables")
            .map(|()| result)
    }

    fn open(folder: &Path) -> Result<(Self, Locked)> {
        let (path, mut json) = (folder.join(FILE_NAME), Vec::new());
        let mut locked = open_locked(&path, false).doing(format_args!("open {path:?}"))?;
        locked.file.read_to_end(&mut json).doing(format_args!("read {path:?}"))?;
        if json.is_empty() {
            return Ok((Self::default(), locked));
        }
        match serde_json::from_slice::<Self>(&json) {
            Ok(carried) if carried.version == VERSION => Ok((carried, locked)),
            _ => Err(Error::new(format!(
                "{path:?} is damaged or from another wardsh; use one version in a job"
            ))),
        }
    }

    pub(super) fn set(&mut self, name: String, text: String, is_secret: bool) {
        let replaces = std::env::var_os(&name).as_deref().map(digest);
        self.values.insert(name, Value { text, is_secret, replaces });
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.values.values().filter(|value| value.is_secret).map(|value| value.text.clone())
    }

    pub(super) fn unset(&mut self, name: &str) {
        self.values.remove(name);
    }

    pub(super) fn prepend(&mut self, path: &str) {
        let precedes = std::env::var("PATH").unwrap_or_default().split(':').take(1).collect();
        self.directories.retain(|known| known.path != path);
        self.directories.push(Directory { path: path.into(), precedes });
    }

    pub(super) fn variables(&self, inherited: &Variables) -> Variables {
        let is_current = |(name, value): &(&String, &Value)| {
            inherited.get(*name).is_none_or(|theirs| value.replaces == Some(digest(theirs)))
        };
        let current = self.values.iter().filter(is_current);
        let mut variables: Variables =
            current.map(|(name, value)| (name.clone(), OsString::from(&value.text))).collect();
        if !self.directories.is_empty() {
            let search = variables.get("PATH").or(inherited.get("PATH")).cloned().unwrap_or_default();
            variables.insert("PATH".into(), self.search_path(&search.to_string_lossy()).into());
        }
        variables
    }

    fn search_path(&self, runners: &str) -> String {
        let runners: Vec<&str> = runners.split(':').collect();
        let place = |directory: &Directory| runners.iter().position(|entry| *entry == directory.precedes);
        let ours =
            self.directories.iter().rev().map(|directory| (place(directory).unwrap_or(0), &*directory.path));
        let mut all: Vec<(usize, &str)> = ours.chain(runners.iter().copied().enumerate()).collect();
        all.sort_by_key(|(place, _)| *place);
        all.into_iter().map(|(_, entry)| entry).collect::<Vec<_>>().join(":")
    }
}

fn digest(value: &OsStr) -> String {
    format!("{:x}", Sha256::digest(value.as_encoded_bytes()))
}
