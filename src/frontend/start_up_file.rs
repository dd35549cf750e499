//! Lets a trap in bash tell wardsh something, without a change to the text that is judged and logged.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::sandbox::Variables;

/// Scripts choose low numbers, and bash gives out those from 10 and below 64.
const LOWEST_NUMBER: RawFd = 100;

/// A file with no name, which the command inherits. Bash reads a trap from it through `BASH_ENV`, and the trap
/// appends to it.
pub(crate) struct StartUpFile {
    file: File,
    script_bytes: u64,
}

impl StartUpFile {
    /// Has bash run `action` on `condition`, such as `EXIT`. It stays out of `set -x`, and of other shells.
    pub(crate) fn with_trap(action: &str, condition: &str) -> io::Result<Self> {
        let low = memfd_create(c"start-up", MFdFlags::MFD_CLOEXEC)?;
        let mut file = crate::supervisor::copy_at_or_above(low.as_raw_fd(), LOWEST_NUMBER)?;
        let action = format!("{{ {{ {action}; }} >&{} || :; }} 2> /dev/null", file.as_raw_fd());
        let script =
            format!("{{ unset BASH_ENV; trap {} {condition}; }} 2> /dev/null\n", shell_words::quote(&action));
        file.write_all(script.as_bytes()).map(|()| Self { file, script_bytes: script.len() as u64 })
    }

    /// Sets `BASH_ENV`, which no profile passes. Returns the descriptor that the command must keep.
    pub(crate) fn give_to(&self, variables: &mut Variables) -> RawFd {
        variables.insert("BASH_ENV".into(), format!("/proc/self/fd/{}", self.file.as_raw_fd()).into());
        self.file.as_raw_fd()
    }

    /// The end of what the trap has printed, up to `most` bytes. The command could have written anything here.
    pub(crate) fn printed(&self, most: usize) -> Option<Vec<u8>> {
        let start = self.file.metadata().ok()?.len().saturating_sub(most as u64).max(self.script_bytes);
        let mut bytes = vec![0; most];
        let length = self.file.read_at(&mut bytes, start).ok()?;
        bytes.truncate(length);
        Some(bytes)
    }
}
