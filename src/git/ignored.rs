//! Which of a workspace's paths git ignores.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::paths::read_small;

/// Reads each ignore file once, so a command that edits one does not change what is recorded.
pub(crate) struct Ignored {
    workspace: PathBuf,
    /// For each directory, relative to the workspace, its patterns; `None` if it is ignored.
    directories: HashMap<PathBuf, Option<Gitignore>>,
}

impl Ignored {
    pub(crate) fn new(workspace: &Path) -> Self {
        Self { workspace: workspace.to_owned(), directories: HashMap::new() }
    }

    /// Whether this directory, or one above it, is ignored.
    pub(crate) fn has_directory(&mut self, directory: &Path) -> bool {
        if let Some(known) = self.directories.get(directory) {
            return known.is_none();
        }
        let is_ignored = directory
            .parent()
            .is_some_and(|parent| self.has_directory(parent) || self.matches(directory, true));
        self.directories.insert(directory.to_owned(), (!is_ignored).then(|| self.patterns_in(directory)));
        is_ignored
    }

    /// Whether a pattern names this very path. Ask `has_directory` about its parent first.
    pub(crate) fn matches(&self, path: &Path, is_directory: bool) -> bool {
        let verdicts = path.ancestors().skip(1).filter_map(|directory| {
            Some(
                self.directories
                    .get(directory)?
                    .as_ref()?
                    .matched(path.strip_prefix(directory).ok()?, is_directory),
            )
        });
        verdicts.into_iter().find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// A file that cannot be read ignores nothing, so that more is kept and not less.
    fn patterns_in(&self, directory: &Path) -> Gitignore {
        let mut builder = GitignoreBuilder::new("");
        for name in [".git/info/exclude", ".gitignore"] {
            let bytes = read_small(&self.workspace.join(directory).join(name)).unwrap_or_default();
            for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
                let _ = builder.add_line(None, line);
            }
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }
}
