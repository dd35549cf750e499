//! Copies a file's content as cheaply as its file system allows.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use super::Space;

/// How much is copied between two looks at `is_cancelled`.
const CHUNK_BYTES: u64 = 4 << 20;

/// Copies the first `length` bytes of `from` into the empty file `to`. Holes stay holes, and the kernel
/// shares the blocks where the file system can.
pub(crate) fn copy_file(
    from: &File,
    mut to: &File,
    length: u64,
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<()> {
    if length > Space::largest_file() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    if from.metadata()?.len() < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut position = 0;
    while position < length {
        let start = match lseek(from, position as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => break,
            start => (start? as u64).min(length),
        };
        position = (lseek(from, start as i64, Whence::SeekHole).map_or(length, |hole| hole as u64))
            .clamp(start, length)
            .min(start + CHUNK_BYTES);
        (&*from).seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        if io::copy(&mut from.take(position - start), &mut to)? < position - start {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
    }
    to.set_len(length)
}

/// Makes `to` share all of `from`'s blocks. Fails at once where the file system has no reflinks.
pub(crate) fn clone_file(from: &File, to: &File) -> io::Result<()> {
    // SAFETY: the request takes a descriptor, which is open.
    Ok(Errno::result(unsafe { libc::ioctl(to.as_raw_fd(), libc::FICLONE, from.as_raw_fd()) }).map(drop)?)
}

/// Whether two files have the same content. False if either cannot be read.
pub(crate) fn are_equal(one: &File, other: &File) -> bool {
    let mut chunks = [Vec::new(), Vec::new()];
    loop {
        for (file, chunk) in [one, other].into_iter().zip(&mut chunks) {
            chunk.clear();
            if file.take(CHUNK_BYTES).read_to_end(chunk).is_err() {
                return false;
            }
        }
        if chunks[0] != chunks[1] || chunks[0].is_empty() {
            return chunks[0] == chunks[1];
        }
    }
}

/// Whether some process has this file open for writing, as far as the kernel tells us. Closes the file.
pub(crate) fn has_writer(file: File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: both requests take integers. A read lease is refused while a writer exists. One who comes
    // before we close the file has a signal sent to us, so that is made one that is ignored.
    let leased = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    Errno::result(leased) == Err(Errno::EAGAIN)
}
