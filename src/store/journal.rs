//! Journals: files of one JSON value a line, each written before the change that it describes.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Collects lines, and writes them when asked to.
#[derive(Default)]
pub(crate) struct Lines(Vec<u8>);

impl Lines {
    pub(crate) fn push(&mut self, line: &impl Serialize) {
        // The newline comes first, so that it ends a line that a killed writer left torn.
        self.0.push(b'\n');
        serde_json::to_writer(&mut self.0, line).expect("a journal's lines have only text keys");
    }

    pub(crate) fn write_to(&mut self, mut file: &File) -> io::Result<()> {
        // Writing past this limit would end wardsh with SIGXFSZ.
        let most = super::Space::largest_file();
        let fits = most == u64::MAX || file.metadata()?.len() + self.0.len() as u64 <= most;
        let written = if fits { file.write_all(&self.0) } else { Err(io::ErrorKind::FileTooLarge.into()) };
        self.0.clear();
        written
    }
}

/// Each line of a journal, or `None` for one that is torn or damaged.
pub(crate) fn parse<T: DeserializeOwned>(journal: &[u8]) -> impl Iterator<Item = Option<T>> {
    let lines = journal.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    lines.map(|line| serde_json::from_slice(line).ok())
}

/// A path in a journal: a string, or a list of bytes if it is not UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoredPath(pub(crate) PathBuf);

impl std::ops::Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for StoredPath {
    fn from(path: &P) -> Self {
        Self(path.as_ref().to_owned())
    }
}

impl Serialize for StoredPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(self.0.as_os_str().as_encoded_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Form {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(Self(match Form::deserialize(deserializer)? {
            Form::Text(text) => text.into(),
            Form::Bytes(bytes) => OsString::from_vec(bytes).into(),
        }))
    }
}
