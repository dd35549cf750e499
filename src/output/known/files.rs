//! Reads the files that known secrets come from. A command may have planted them, so only regular files are
//! read, and only up to a size limit.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_ENV_FILES: usize = 16;
const MAX_ENTRIES_LISTED: usize = 4096;
/// Words that mark a `.env` file as a template. Templates hold placeholders that also appear in source
/// code.
const TEMPLATE_WORDS: &[&str] = &["example", "sample", "template", "dist", "defaults", "schema"];

/// Reads a file that the profile names. One that is too large or not a regular file is an error.
pub(in crate::output) fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = read_start(path)?;
    match bytes.len() as u64 > MAX_FILE_BYTES {
        true => Err(io::Error::other("it is over 256 KiB")),
        false => Ok(bytes),
    }
}

/// Reads each `.env`, `.env.*`, `*.env` and `.envrc` in one directory of the project at `top`, up to the size limit.
///
/// One that cannot be read is skipped, or a command could stop all later commands by leaving it there.
pub(super) fn env_files(directory: &Path, top: &Path) -> impl Iterator<Item = String> {
    let listed = fs::read_dir(directory).into_iter().flatten().take(MAX_ENTRIES_LISTED).flatten();
    let mut names: Vec<String> = listed
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| is_env_file(name))
        .collect();
    names.push(".env".into());
    names.sort_by(|a, b| (a != ".env", a).cmp(&(b != ".env", b)));
    names.dedup();
    names.into_iter().take(MAX_ENV_FILES).filter_map(move |name| {
        let mut path = directory.join(name);
        if path.symlink_metadata().ok()?.is_symlink() {
            // Redacting the values of a file outside the project would let a command test guesses at
            // them.
            path = path.canonicalize().ok().filter(|target| target.starts_with(top))?;
        }
        Some(String::from_utf8_lossy(&read_start(&path).ok()?).into_owned())
    })
}

fn is_env_file(name: &str) -> bool {
    (name.starts_with(".env.") || name.ends_with(".env") || name == ".envrc")
        && !name.split('.').any(|word| TEMPLATE_WORDS.contains(&word))
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let size = |metadata: fs::Metadata| match metadata.is_file() {
        true => Ok(metadata.len().min(MAX_FILE_BYTES + 1)),
        false => Err(io::Error::other("it is no regular file")),
    };
    // ProtectionReport before, since opening a device can act on it, and after, in case it was swapped.
    size(path.metadata()?)?;
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let size = size(file.metadata()?)?;
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}
