//! Finds the pipe through which make shares out its `-j` slots.

use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::variable;

/// make's jobserver, in either of its forms. Empty if there is none.
#[derive(Default)]
pub(super) struct Jobserver {
    /// The two ends of an inherited pipe.
    pub(super) descriptors: Vec<RawFd>,
    /// A named pipe, which make uses from version 4.4.
    pub(super) fifo: Option<PathBuf>,
}

/// Reads the jobserver from MAKEFLAGS. make names its descriptors to every line, but leaves them open only
/// for a recursive one, so each is checked to be a pipe.
pub(super) fn find() -> Jobserver {
    let flags = variable("MAKEFLAGS").unwrap_or_default().to_string_lossy().into_owned();
    let mut options = flags.split(' ').take_while(|word| *word != "--");
    let named = options.by_ref().filter_map(|word| {
        word.strip_prefix("--jobserver-auth=").or_else(|| word.strip_prefix("--jobserver-fds="))
    });
    let Some(named) = named.last() else { return Jobserver::default() };
    if let Some(path) = named.strip_prefix("fifo:").map(Path::new) {
        let is_fifo =
            path.is_absolute() && path.symlink_metadata().is_ok_and(|file| file.file_type().is_fifo());
        return Jobserver { fifo: is_fifo.then(|| path.to_owned()), ..Jobserver::default() };
    }
    let is_pipe = |number: &RawFd| {
        *number > 2
            && std::fs::metadata(format!("/proc/self/fd/{number}"))
                .is_ok_and(|file| file.file_type().is_fifo())
    };
    let numbers = named.split(',').take(2).filter_map(|number| number.parse().ok());
    Jobserver { descriptors: numbers.filter(is_pipe).collect(), fifo: None }
}
