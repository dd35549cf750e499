//! Completes file names. This runs outside the sandbox, so it lists only what `ls` inside would.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustyline::completion::{Pair, Quote, escape, extract_word, unescape};

use crate::paths::{descriptor_path, is_within_any, normalized, open_exact};
use crate::printable::is_unprintable;
use crate::sandbox::Sandbox;

/// Directories that may have other contents inside the sandbox.
const REPLACED: [&str; 3] = ["/tmp", "/proc", "/dev"];
const MAX_LOOKED_AT: usize = 100_000;

/// Completes file names within the workspace.
pub(super) struct FileCompleter {
    /// The workspace, if commands can read it.
    root: Option<PathBuf>,
    home: PathBuf,
    hidden: Vec<PathBuf>,
}

impl FileCompleter {
    pub(super) fn new(sandbox: &Sandbox) -> Self {
        let workspace = sandbox.workspace;
        let files = &sandbox.profile.settings.files;
        let is_granted =
            files.read.iter().chain(&files.write).any(|entry| workspace.resolve(entry) == workspace.root);
        let is_same_inside = !REPLACED.iter().any(|path| Path::new(path).starts_with(&workspace.root));
        Self {
            root: (is_granted && is_same_inside && sandbox.owner.is_none()).then(|| workspace.root.clone()),
            home: workspace.home.clone(),
            hidden: sandbox.hidden().to_vec(),
        }
    }

    /// Where the last word of `line` starts, and what it could become.
    pub(super) fn complete(&self, line: &str, directory: &Path) -> (usize, Vec<Pair>) {
        let (start, word) = extract_word(line, line.len(), Some('\\'), is_special);
        let word = unescape(word, Some('\\'));
        let (parent, prefix) = word.split_at(word.rfind('/').map_or(0, |slash| slash + 1));
        let path =
            parent.strip_prefix("~/").map_or_else(|| directory.join(parent), |rest| self.home.join(rest));
        let mut names = self.names_in(&path).unwrap_or_default();
        names.retain(|name| name.starts_with(prefix) && (!name.starts_with('.') || !prefix.is_empty()));
        names.sort();
        let pair = |name: String| Pair {
            replacement: escape(format!("{parent}{name}"), Some('\\'), is_special, Quote::None),
            display: name,
        };
        (start, names.into_iter().map(pair).collect())
    }

    /// Lists a directory, if commands could. Subdirectories' names end in a slash. No link is followed.
    fn names_in(&self, path: &Path) -> Option<Vec<String>> {
        let directory = normalized(path);
        let root = self
            .root
            .as_ref()
            .filter(|root| directory.starts_with(root) && !is_within_any(&directory, &self.hidden))?;
        // Root may look anywhere, but its commands may not.
        let is_open = |above: &Path| {
            above.metadata().is_ok_and(|status| {
                status.uid() == nix::unistd::geteuid().as_raw() && status.mode() & 0o500 == 0o500
            })
        };
        let opened = open_exact(&directory).ok()?;
        let is_reachable = directory.ancestors().take_while(|above| above.starts_with(root)).all(is_open);
        let entries = std::fs::read_dir(descriptor_path(&opened)).ok().filter(|_| is_reachable)?;
        let names = entries.flatten().take(MAX_LOOKED_AT).filter_map(|entry| {
            let name = entry.file_name().into_string().ok().filter(|name| !name.contains(is_unprintable))?;
            Some(if entry.file_type().ok()?.is_dir() { name + "/" } else { name })
        });
        Some(names.collect())
    }
}

fn is_special(character: char) -> bool {
    " \t\n\"'`\\$&|;<>(){}[]*?!#=".contains(character)
}
