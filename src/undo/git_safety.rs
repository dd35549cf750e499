//! Finds out whether an undo would break a repository, because of what git has done there since.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::check::{holds_others, open_image};
use super::fingerprint;
use super::record::{Entry, Left, Record, Was};
use super::scope::{inside_git_directory, is_among_objects};
use crate::change::Place;
use crate::git::{self, Objects};
use crate::paths::read_small;

/// Says why putting `entries` back would break a repository, if it would.
pub(super) fn danger(record: &Record, entries: &[&Entry], workspace: &Path) -> Option<String> {
    let recorded: HashSet<&Path> = entries.iter().filter_map(|entry| entry.later_path()).collect();
    let is_object = |entry: &&Entry| inside_git_directory(&entry.path).is_some_and(is_among_objects);
    let brings_objects = entries.iter().any(|entry| is_object(entry) && !matches!(entry.was, Was::Nothing));
    let mut stores = HashMap::new();
    entries.iter().filter(|entry| !is_object(entry)).find_map(|entry| {
        let path = entry.later_path()?;
        let levels = inside_git_directory(path)?.iter().count();
        // That of a submodule is nearer than its parent's.
        let git_directory =
            path.ancestors().take(levels + 1).find(|above| workspace.join(above).join("objects").is_dir())?;
        let inside = path.strip_prefix(git_directory).ok()?;
        match (&entry.was, &entry.left) {
            (Was::Nothing, Left::File { .. }) if inside == Path::new("HEAD") => {
                has_later_work(workspace, git_directory, &recorded).then(|| {
                    format!("the repository {git_directory:?}, which the command made, has been used since")
                })
            }
            (Was::Nothing, Left::File { .. }) if inside.starts_with("refs/heads") => {
                is_checked_out(workspace, git_directory, inside, &recorded).then(|| {
                    format!("the branch {inside:?}, which the command made, has been checked out since")
                })
            }
            (Was::File { .. }, _) if !brings_objects && names_objects(inside) => {
                let store = stores
                    .entry(git_directory)
                    .or_insert_with(|| Objects::open(&workspace.join(git_directory).join("objects")));
                let store = store.as_ref()?;
                let now = Place::on_host(&workspace.join(path))
                    .ok()
                    .and_then(|place| fingerprint::open(&place).ok());
                let (old, now) = (ids_in(open_image(record, &entry.was).ok()), ids_in(now));
                (!old.difference(&now).all(|id| store.has(id)))
                    .then(|| format!("git has since deleted objects that {path:?} would name again"))
            }
            _ => None,
        }
    })
}

fn has_later_work(workspace: &Path, git_directory: &Path, recorded: &HashSet<&Path>) -> bool {
    let is_later = |name: &str| {
        let path = git_directory.join(name);
        !recorded.contains(&*path) && workspace.join(path).exists()
    };
    is_later("index")
        || is_later("packed-refs")
        || holds_others(workspace, &git_directory.join("refs"), recorded, &HashSet::new())
}

/// Whether a `HEAD` that the undo leaves alone is on `branch`, unless it was on it before its first commit.
fn is_checked_out(workspace: &Path, git_directory: &Path, branch: &Path, recorded: &HashSet<&Path>) -> bool {
    let worktrees =
        workspace.join(git_directory).join("worktrees").read_dir().into_iter().flatten().flatten();
    let worktrees = worktrees.map(|entry| git_directory.join("worktrees").join(entry.file_name()));
    let wanted = [b"ref: ", branch.as_os_str().as_encoded_bytes()].concat();
    worktrees.chain([git_directory.to_owned()]).any(|directory: PathBuf| {
        let head = directory.join("HEAD");
        // A first commit changes the log of `HEAD`, but not `HEAD` itself.
        ![&head, &directory.join("logs/HEAD")].iter().any(|path| recorded.contains(path.as_path()))
            && read_small(&workspace.join(head)).is_some_and(|text| text.trim_ascii_end() == wanted)
    })
}

fn names_objects(inside: &Path) -> bool {
    inside
        .iter()
        .any(|part| ["refs", "logs", "packed-refs", "HEAD", "index"].iter().any(|name| part == *name))
}

fn ids_in(file: Option<std::fs::File>) -> HashSet<Vec<u8>> {
    let mut content = Vec::new();
    let _ = file.map(|file| file.take(fingerprint::MAX_INDEX_BYTES).read_to_end(&mut content));
    git::ids_in(&content)
}
