//! Which paths undo leaves alone: directories that a tool rebuilds, and what git manages by itself.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::fingerprint;
use crate::change::{Author, Change, ChangeKind, Place};
use crate::git;
use crate::paths::{is_at_or_below, is_within_any, read_small, split};

/// Directories that hold only what a tool has installed or cached.
const REBUILT_NAMES: &[&str] = &[
    "node_modules",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
];
/// Files with which a tool marks such a directory.
const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// All that a virtual environment holds, apart from dot files. One with more was made on top of a project.
const IN_ENVIRONMENTS: &[&str] =
    &["bin", "etc", "include", "lib", "lib64", "man", "share", "CACHEDIR.TAG", "pyvenv.cfg"];
/// Names that may as well hold source or data. They count only beside one of these files.
const BESIDE_PROJECT: &[(&str, &[&str])] = &[
    ("target", &["Cargo.toml", "pom.xml", "build.sbt", "project.clj"]),
    ("build", &["build.gradle", "build.gradle.kts"]),
    ("_build", &["mix.exs", "dune-project"]),
];
/// Programs that change files on request, and rebuild nothing.
const FILE_TOOLS: &[&str] = &[
    "rm", "unlink", "find", "mv", "cp", "tee", "truncate", "dd", "shred", "rsync", "tar", "sed", "awk",
    "perl", "patch", "git", "bash", "sh", "dash",
];
/// What git, or an editor that runs it, rewrites all the time. None of it is work.
const GIT_SCRATCH_FILES: &[&str] = &["FETCH_HEAD", "COMMIT_EDITMSG", "gc.log", "gc.pid"];

/// Whether a tool can make this directory's content again, so that deleting it loses no work.
pub(crate) fn is_rebuildable(directory: &Path) -> bool {
    let has = |path: PathBuf| path.symlink_metadata().is_ok();
    let is_named = |name: &str| directory.ends_with(name);
    let is_expected = |name: &str| name.starts_with('.') || IN_ENVIRONMENTS.contains(&name);
    let is_marked = || match has(directory.join("pyvenv.cfg")) {
        true => directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .all(|it| it.file_name().to_str().is_some_and(is_expected)),
        false => has(directory.join("CACHEDIR.TAG")),
    };
    REBUILT_NAMES.iter().any(|name| is_named(name))
        || is_marked() && !has(directory.join(".git"))
        || BESIDE_PROJECT.iter().any(|(name, files)| {
            is_named(name) && files.iter().any(|file| has(directory.with_file_name(file)))
        })
}

/// Whether `author` changes the rebuilt `directory` because it was told to, and is not just rebuilding it.
pub(super) fn is_by_hand(author: Author, directory: &Path) -> bool {
    let program = author.program();
    FILE_TOOLS.contains(&&*program) || program.starts_with("python") && directory.ends_with("node_modules")
}

/// What follows the last `.git` in a path that lies inside one.
pub(super) fn inside_git_directory(path: &Path) -> Option<&Path> {
    memchr::memmem::find(path.as_os_str().as_encoded_bytes(), b".git/")?;
    path.strip_prefix(path.ancestors().skip(1).find(|above| above.ends_with(".git"))?).ok()
}

/// Whether this path, relative to a git directory, is among its objects or those of a submodule or of LFS.
pub(super) fn is_among_objects(inside: &Path) -> bool {
    inside.iter().take_while(|part| *part != "refs").any(|part| part == "objects")
}

/// Whether a path is that of a remote-tracking branch, or of its log.
pub(super) fn is_remote_branch(path: &Path) -> bool {
    inside_git_directory(path)
        .is_some_and(|inside| inside.ancestors().any(|above| above.ends_with("refs/remotes")))
}

/// How undo treats a place.
#[derive(Clone, PartialEq)]
pub(super) enum Zone {
    Recorded,
    Outside,
    /// Git's own business. Its objects only ever come and go with the history that names them.
    LeftToGit,
    /// In this directory, which a tool rebuilds.
    Rebuilt(std::rc::Rc<Path>),
}

/// Decides the zone of each place for one command.
pub(super) struct Scope {
    /// The workspace, and then the git directory outside it if there is one.
    roots: Vec<PathBuf>,
    /// Whether each directory was rebuildable when first seen, since `rm -r` may take a marker first. `None`
    /// once something of the user's has been moved into one, so that nothing is skipped any more.
    rebuildable: Option<HashMap<PathBuf, bool>>,
    has_moved_users_files: bool,
    /// The git directories that the command made. Undo takes all of those away.
    new_repositories: Vec<PathBuf>,
    /// The sorted paths in each work tree's index.
    tracked: HashMap<PathBuf, Vec<Vec<u8>>>,
    last: Option<(PathBuf, Zone)>,
}

impl Scope {
    pub(super) fn new(roots: Vec<PathBuf>) -> Self {
        Self {
            roots,
            rebuildable: Some(HashMap::new()),
            has_moved_users_files: false,
            new_repositories: Vec::new(),
            tracked: HashMap::new(),
            last: None,
        }
    }

    pub(super) fn record_rebuilt_directories_too(&mut self) {
        (self.rebuildable, self.last) = (None, None);
    }

    pub(super) fn zone_of(&mut self, place: &Place, author: Option<Author>) -> Zone {
        let directory = place.parent();
        let zone = match &self.last {
            Some((last, zone)) if last.as_os_str() == directory.as_os_str() => zone.clone(),
            _ => self.zone_in(directory),
        };
        let is_gits = |inside: &Path| {
            (is_among_objects(inside)
                || GIT_SCRATCH_FILES.iter().any(|name| place.name() == *name)
                || inside.starts_with("lfs/tmp"))
                && !is_within_any(&place.path, &self.new_repositories)
                && author.is_some_and(Author::is_git)
        };
        if zone == Zone::Recorded && self.inside_git_directory(&place.path).is_some_and(is_gits) {
            Zone::LeftToGit
        } else {
            zone
        }
    }

    /// Whether this is one of the objects of the workspace's own repository.
    pub(super) fn is_own_object(&self, place: &Place) -> bool {
        let is_named_by_hash =
            place.name().len() >= 38 && !place.name().as_encoded_bytes().starts_with(b".tmp");
        let objects = || {
            self.roots
                .get(1)
                .map_or_else(|| self.roots[0].join(".git/objects"), |outer| outer.join("objects"))
        };
        is_named_by_hash && place.is_file() && is_at_or_below(&place.path, &objects())
    }

    /// Follows a recorded change that can alter zones. `is_users` says whether a place held something before the command.
    pub(super) fn note(&mut self, change: &Change, is_users: impl Fn(&Path) -> bool) {
        let place = &change.place;
        match &change.kind {
            ChangeKind::MakeDirectory if place.name() == ".git" => {
                self.new_repositories.push(place.path.clone())
            }
            ChangeKind::MakeDirectory
                if place.path.parent().is_some_and(|parent| parent.ends_with(".git/modules")) =>
            {
                self.new_repositories.push(place.path.clone());
            }
            // A directory that the command made becomes a rebuilt one with its marker.
            ChangeKind::Write(_) if MARKERS.iter().any(|marker| place.name() == *marker) => {
                if !self.has_moved_users_files
                    && !is_users(place.parent())
                    && let Some(known) = &mut self.rebuildable
                {
                    known.insert(place.parent().to_owned(), true);
                    self.last = None;
                }
            }
            ChangeKind::Move { from, .. } => self.note_move(from, place, is_users(&from.path)),
            _ => {}
        }
    }

    fn note_move(&mut self, from: &Place, to: &Place, is_users: bool) {
        let is_rebuilt = |scope: &mut Self, place: &Place| {
            matches!(scope.zone_of(place, None), Zone::Rebuilt(_))
                || from.is_directory() && is_rebuildable(&place.path)
        };
        if is_users && !is_rebuilt(self, from) {
            self.has_moved_users_files = true;
            if is_rebuilt(self, to) {
                self.record_rebuilt_directories_too();
            }
        }
        if from.is_directory() {
            self.last = None;
            if let Some(known) = &mut self.rebuildable {
                known.retain(|path, _| !is_at_or_below(path, &from.path) && !is_at_or_below(path, &to.path));
            }
            for repository in &mut self.new_repositories {
                if let Ok(inside) = repository.strip_prefix(&from.path) {
                    *repository = to.path.join(inside).components().collect();
                }
            }
        }
    }

    fn inside_git_directory<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        inside_git_directory(path).or_else(|| path.strip_prefix(self.roots.get(1)?).ok())
    }

    fn zone_in(&mut self, directory: &Path) -> Zone {
        let root = self.roots[0].as_os_str().len();
        let zone = if !is_at_or_below(directory, &self.roots[0]) {
            if is_within_any(directory, &self.roots) { Zone::Recorded } else { Zone::Outside }
        } else {
            let below_root = std::iter::successors(Some(directory), |below| Some(split(below).0));
            let below_root = Vec::from_iter(below_root.take_while(|above| above.as_os_str().len() > root));
            let outermost = below_root.into_iter().rev().find(|above| self.is_skipped(above));
            outermost.map_or(Zone::Recorded, |rebuilt| Zone::Rebuilt(rebuilt.into()))
        };
        self.last.insert((directory.to_owned(), zone)).1.clone()
    }

    fn is_skipped(&mut self, directory: &Path) -> bool {
        let Some(known) = &self.rebuildable else { return false };
        known.get(directory).copied().unwrap_or_else(|| {
            let is_skipped = is_rebuildable(directory) && !self.has_tracked_files(directory);
            self.rebuildable.as_mut().map(|known| known.insert(directory.to_owned(), is_skipped));
            is_skipped
        })
    }

    fn has_tracked_files(&mut self, directory: &Path) -> bool {
        // These are written by every run of some tool, which should not wait for a large index to be read.
        if directory.ends_with("__pycache__") || split(directory).1.as_encoded_bytes().ends_with(b"_cache") {
            return false;
        }
        let Some(top) = directory.ancestors().skip(1).find(|above| above.join(".git").exists()) else {
            return false;
        };
        let tracked =
            self.tracked.entry(top.to_owned()).or_insert_with(|| tracked_in(top).unwrap_or_default());
        let start = directory.strip_prefix(top).unwrap_or(directory).join("");
        let start = start.as_os_str().as_encoded_bytes();
        tracked
            .get(tracked.partition_point(|path| path.as_slice() < start))
            .is_some_and(|path| path.starts_with(start))
    }
}

fn tracked_in(work_tree: &Path) -> Option<Vec<Vec<u8>>> {
    let pointer = read_small(&work_tree.join(".git")).and_then(|text| String::from_utf8(text).ok());
    let git_directory =
        pointer.as_deref().and_then(|text| text.strip_prefix("gitdir: ")).map_or(".git", str::trim_end);
    let path = work_tree.join(git_directory).canonicalize().ok()?.join("index");
    let mut index = Vec::new();
    fingerprint::open(&Place::on_host(&path).ok()?)
        .ok()?
        .take(fingerprint::MAX_INDEX_BYTES)
        .read_to_end(&mut index)
        .ok()?;
    git::fold_staged(&index, |paths: &mut Vec<Vec<u8>>, staged| paths.push(staged.path.into()))
}
