//! A file that wardsh makes for one step, mostly in place of one of the runner's.
//!
//! We read it through our own descriptor, so no link or FIFO can take its place.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::paths::give_to_owner_of;

/// The most that is read from one file. It is GitHub's own limit for a summary, and for a job's outputs.
const MAX_BYTES: u64 = 1 << 20;

/// The open file, which is removed when this is dropped.
pub(super) struct StepFile {
    /// The environment variable through which the step finds the file.
    pub(super) variable: &'static str,
    pub(super) path: PathBuf,
    file: File,
}

impl StepFile {
    pub(super) fn new(variable: &'static str, directory: &Path, workspace: &File) -> io::Result<Self> {
        let path = directory.join(format!("{}-{}", variable.to_lowercase(), uuid::Uuid::new_v4().simple()));
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        give_to_owner_of(workspace, &file);
        Ok(Self { variable, path, file })
    }

    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        (&self.file).write_all(text.as_bytes())
    }

    pub(super) fn read(&self) -> io::Result<String> {
        if self.file.metadata()?.nlink() == 0 {
            return Err(io::Error::other("it was removed or replaced; append to it instead"));
        }
        let mut bytes = Vec::new();
        (&self.file).rewind()?;
        (&self.file).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(io::Error::other("it is over the limit of 1 MiB"));
        }
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }
}

impl Drop for StepFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
