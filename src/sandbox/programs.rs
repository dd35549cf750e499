//! The files that Landlock lets run, where only listed programs may.

use std::fs::File;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::paths::open_trusted;
use crate::profile::rules::SYSTEM_DIRECTORIES;

/// What must be executable for any command to start: bash and the loaders. The exec gate still refuses them
/// by name.
const NEEDED: &[&str] = &[
    "bash",
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-aarch64.so.1",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/ld-musl-aarch64.so.1",
];

/// Opens the listed programs. Leaves out what a command could replace, or reach through a link that it could
/// replace.
pub(super) fn files(listed: &[String], is_writable: impl Fn(&Path) -> bool) -> impl Iterator<Item = File> {
    // Where /bin is a link to /usr/bin, one look is enough.
    let directories: Vec<&Path> =
        SYSTEM_DIRECTORIES.iter().map(Path::new).filter(|path| !path.is_symlink()).collect();
    let entries = listed.iter().map(String::as_str).chain(NEEDED.iter().copied());
    let paths = entries.flat_map(move |entry| match entry.contains('/') {
        true => vec![PathBuf::from(entry)],
        false => directories.iter().map(|directory| directory.join(entry)).collect(),
    });
    paths.filter(|path| path.is_absolute()).flat_map(matching).filter_map(move |path| {
        let (real, handle) = open_trusted(&path, |link| !is_writable(link))?;
        // A rule on a directory would cover all that is below it.
        Some(File::from(handle))
            .filter(|file| !is_writable(&real) && file.metadata().is_ok_and(|it| it.is_file()))
    })
}

/// Expands wildcards in the last component of a path.
fn matching(path: PathBuf) -> Vec<PathBuf> {
    match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
        (Some(directory), Some(name)) if name.contains(['*', '?']) => {
            let (pattern, entries) =
                (WildMatch::new(name), directory.read_dir().into_iter().flatten().flatten());
            entries
                .filter(|entry| pattern.matches(&entry.file_name().to_string_lossy()))
                .map(|entry| entry.path())
                .collect()
        }
        _ => vec![path],
    }
}
