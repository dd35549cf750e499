//! The names at the top of the home directory that no command can make, change or remove.
//!
//! Landlock cannot tell names apart, and a mount needs a path that exists. So Landlock grants no
//! writing where home lies, and the broker makes each change there that is not to a sealed name.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wildmatch::WildMatch;

use super::grants::{Grants, HOST_SHARED_MEMORY, HOST_TMP};
use crate::error::{Error, Result};
use crate::paths::is_at_or_below;
use crate::profile::Site;

pub(crate) struct Seal {
    /// The writable tree that holds home.
    pub(super) tree: PathBuf,
    home: PathBuf,
    patterns: Vec<WildMatch>,
    /// Names that sealed links lead through, as `dotfiles` in `.bashrc -> dotfiles/bashrc`.
    linked: OnceLock<Vec<OsString>>,
}

impl Seal {
    /// `None` where nothing is sealed, or home cannot be written anyway.
    pub(super) fn new(patterns: &[String], site: &Site, grants: &Grants) -> Result<Option<Self>> {
        let Some(home) = (!patterns.is_empty()).then(|| site.home.canonicalize().ok()).flatten() else {
            return Ok(None);
        };
        if home.starts_with(HOST_TMP) || home.starts_with(HOST_SHARED_MEMORY) {
            return Err(Error::new(format!(
                "cannot seal the home directory {home:?}, since commands write where it lies; move it"
            )));
        }
        let tree = grants.writable.iter().find(|tree| is_at_or_below(&home, &tree.path));
        Ok(tree.map(|tree| Self {
            tree: tree.path.clone(),
            home,
            patterns: patterns.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            linked: OnceLock::new(),
        }))
    }

    /// Whether the broker makes changes to this real path.
    pub(crate) fn is_open(&self, path: &Path) -> bool {
        is_at_or_below(path, &self.tree) && !self.covers(path)
    }

    /// Home itself and the folders above it count, since a rename of one would carry all names away.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let is_sealed = |name: &OsStr| {
            self.matches(name)
                || self.linked.get_or_init(|| self.find_linked()).iter().any(|known| known == name)
        };
        self.home.starts_with(path) || self.top_name(path).is_some_and(is_sealed)
    }

    fn top_name<'a>(&self, path: &'a Path) -> Option<&'a OsStr> {
        path.strip_prefix(&self.home).ok()?.iter().next()
    }

    fn matches(&self, name: &OsStr) -> bool {
        let text = name.to_string_lossy();
        // `.bashrc.custom` beside a `.bashrc` is more likely read by it than temporary.
        let is_temporary = || {
            has_temporary_shape(&text) && self.home.join(name).with_extension("").symlink_metadata().is_err()
        };
        self.patterns.iter().any(|pattern| pattern.matches(&text)) && !is_temporary()
    }

    /// Follows the sealed names that are links, and the links directly inside those that are folders.
    fn find_linked(&self) -> Vec<OsString> {
        let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
        let sealed = entries(&self.home).filter(|entry| self.matches(&entry.file_name()));
        let starts = sealed.flat_map(|entry| {
            let links =
                entries(&entry.path()).filter(|inner| inner.file_type().is_ok_and(|kind| kind.is_symlink()));
            links.map(|inner| inner.path()).chain([entry.path()])
        });
        let passed = starts.flat_map(|start| crate::paths::way_to(&start));
        passed.filter_map(|path| self.top_name(&path).map(OsStr::to_owned)).collect()
    }
}

/// The files and links that rsync makes before it renames them, and editors' swap files.
fn has_temporary_shape(name: &str) -> bool {
    name.strip_prefix('.').and_then(|rest| rest.rsplit_once('.')).is_some_and(|(_, ending)| {
        ending.len() == 6 || ending.parse::<u32>().is_ok() || ending.len() == 3 && ending.starts_with("sw")
    })
}
