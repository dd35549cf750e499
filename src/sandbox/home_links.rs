//! Knows a file by the links to it in the home directory, as a repository of dotfiles makes them.
//!
//! With `~/.netrc` a link to `~/dotfiles/netrc`, only the link's name says that the file is a secret.

use std::path::{Path, PathBuf};

use crate::analysis::{is_secret_path, runs_later};

/// How many names in one directory are looked at.
const MAX_ENTRIES: usize = 1024;

/// Each link with its real target.
pub(crate) struct HomeLinks(Vec<(PathBuf, PathBuf)>);

impl HomeLinks {
    /// Finds the links among the dot files, in each dot directory, and in each directory of `.config`.
    pub(crate) fn find(home: &Path) -> Self {
        let entries =
            |directory: &Path| directory.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
        let mut found =
            Vec::from_iter(entries(home).filter(|it| it.file_name().as_encoded_bytes()[0] == b'.'));
        let directories =
            found.iter().map(|it| it.path()).chain(entries(&home.join(".config")).map(|it| it.path()));
        found.extend(Vec::from_iter(directories).iter().flat_map(|directory| entries(directory)));
        let links = found.iter().filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink()));
        let pairs = links.filter_map(|link| Some((link.path(), link.path().canonicalize().ok()?)));
        // A history file is often a link to /dev/null.
        Self(pairs.filter(|(_, target)| !target.starts_with("/dev") && !home.starts_with(target)).collect())
    }

    /// A real path, and the paths that lead to it through a link.
    pub(crate) fn names(&self, real: &Path) -> Vec<PathBuf> {
        let through = |(link, target): &(PathBuf, PathBuf)| {
            Some(link.iter().chain(real.strip_prefix(target).ok()?).collect())
        };
        [real.to_owned()].into_iter().chain(self.0.iter().filter_map(through)).collect()
    }

    pub(crate) fn is_secret(&self, real: &Path) -> bool {
        self.names(real).iter().any(|name| is_secret_path(name))
    }

    pub(crate) fn runs_later(&self, real: &Path) -> bool {
        self.names(real).iter().any(|name| runs_later(name))
    }

    /// Whether a real path is a secret, or holds one that a link leads to.
    pub(crate) fn opens_secret(&self, real: &Path) -> bool {
        self.is_secret(real)
            || self.0.iter().any(|(link, target)| target.starts_with(real) && is_secret_path(link))
    }
}
