//! Moves the command's stdin, stdout and stderr onto the read-only mounts of the `full` tier.
//!
//! An inherited descriptor belongs to the host's writable mount, so `fchmod` or `chmod /dev/stdin`
//! would change the file behind it. Like the rest of the guardian, this only makes system calls.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{FileStat, fstat};
use nix::unistd::{Whence, lseek};

use crate::paths::open_exact_with;

const LINKS: [&CStr; 3] = [c"/proc/self/fd/0", c"/proc/self/fd/1", c"/proc/self/fd/2"];

/// The regular files that were opened again. Dropping this gives the caller the command's offsets,
/// so that the caller's next read starts where the command stopped.
#[derive(Default)]
pub(super) struct Streams([Option<ReopenedFile>; 3]);

struct ReopenedFile {
    original: OwnedFd,
    reopened: OwnedFd,
    first_offset: libc::off_t,
}

impl Streams {
    /// Opens the three streams again, through the sandbox's mounts. Call while every mount is read-only, and
    /// none is covered yet.
    pub(super) fn reopen(&mut self) -> nix::Result<()> {
        for (number, (file, link)) in (0..).zip(self.0.iter_mut().zip(LINKS)) {
            *file = replace(number, link)?;
        }
        Ok(())
    }
}

impl Drop for ReopenedFile {
    fn drop(&mut self) {
        // If the command read nothing, another reader's progress must not be undone.
        let offset = lseek(&self.reopened, 0, Whence::SeekCur);
        if let Some(offset) = offset.ok().filter(|offset| *offset != self.first_offset) {
            let _ = lseek(&self.original, offset, Whence::SeekSet);
        }
    }
}

/// Replaces one standard descriptor, if its file can be opened again.
fn replace(number: RawFd, link: &CStr) -> nix::Result<Option<ReopenedFile>> {
    // SAFETY: the guardian has just set up the three standard descriptors, and closes them later.
    let stream = unsafe { BorrowedFd::borrow_raw(number) };
    let (status, flags) = (fstat(stream)?, OFlag::from_bits_retain(fcntl(stream, FcntlArg::F_GETFL)?));
    if !is_same_when_reopened(&status) || flags.contains(OFlag::O_PATH) {
        return Ok(None);
    }
    let Some(reopened) = open_by_name(link, &status, flags) else { return Ok(None) };
    fcntl(&reopened, FcntlArg::F_SETFL(flags))?;
    let mut position = None;
    if let (libc::S_IFREG, Ok(offset)) = (status.st_mode & libc::S_IFMT, lseek(stream, 0, Whence::SeekCur)) {
        let original = stream.try_clone_to_owned().map_err(|_| Errno::EMFILE)?;
        position = Some((original, lseek(&reopened, offset, Whence::SeekSet)?));
    }
    // SAFETY: this replaces a descriptor that no value owns.
    Errno::result(unsafe { libc::dup2(reopened.as_raw_fd(), number) })?;
    Ok(position.map(|(original, first_offset)| ReopenedFile { original, reopened, first_offset }))
}

/// Whether a second open of this file behaves like the first. It does not for all: a FIFO's reader would miss
/// that the writer has left, `/dev/ptmx` would make a new terminal, and a tape would rewind.
fn is_same_when_reopened(status: &FileStat) -> bool {
    match (status.st_mode & libc::S_IFMT, libc::major(status.st_rdev), libc::minor(status.st_rdev)) {
        (libc::S_IFREG | libc::S_IFDIR, ..) => true,
        // null, zero, full, random and urandom; consoles and serial lines; pseudo-terminals.
        (libc::S_IFCHR, 1, 3 | 5 | 7..=9) | (libc::S_IFCHR, 4 | 136..=143, _) => true,
        _ => false,
    }
}

/// Opens the file behind `link` by its path. `None` if the file's name no longer leads to it, or if it is a
/// regular file that is open for writing.
fn open_by_name(link: &CStr, status: &FileStat, flags: OFlag) -> Option<OwnedFd> {
    let mut name = [0u8; libc::PATH_MAX as usize + 1];
    // SAFETY: the kernel writes at most this many bytes, which leaves the last zero in place.
    Errno::result(unsafe { libc::readlink(link.as_ptr(), name.as_mut_ptr().cast(), name.len() - 1) }).ok()?;
    let flags = flags & OFlag::O_ACCMODE | OFlag::O_NOCTTY | OFlag::O_NONBLOCK;
    let file = open_exact_with(CStr::from_bytes_until_nul(&name).ok()?, flags).ok()?;
    fstat(&file).is_ok_and(|new| (new.st_dev, new.st_ino) == (status.st_dev, status.st_ino)).then_some(file)
}
