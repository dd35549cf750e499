//! Protected files below the workspace's root: in agents' worktrees, and in subdirectories' skills.
//!
//! Searching the workspace for them would slow every command, so a directory is recorded when a
//! command first changes something in it. The check is looser than at the root, so that making a
//! worktree, cloning and installing packages still work.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::snapshot::{self, Entries, Entry};
use crate::paths::read_small;

/// Each directory in one of these is a project whose settings an agent loads when it enters.
pub(crate) const WORKTREE_PARENTS: [&str; 2] = [".claude/worktrees", ".gemini/worktrees"];
/// Claude Code loads these from every directory in which it reads a file, `node_modules` included.
pub(crate) const SKILLS: &str = ".claude/skills";

/// A directory inside the workspace that has protected paths of its own.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Nested {
    workspace: OsString,
    pub(super) directory: OsString,
    /// The protected paths, relative to `directory`.
    names: Vec<String>,
}

impl Nested {
    /// The directories whose protected paths a change to `path` may affect. `names` are the
    /// workspace's own protected paths.
    pub(super) fn affected_by(path: &Path, workspace: &Path, names: &[&str]) -> Vec<Self> {
        let is_worktree_parent = |path: &Path| WORKTREE_PARENTS.iter().any(|parent| path.ends_with(parent));
        let nested = |directory: &Path, names: &[&str]| Self {
            workspace: workspace.into(),
            directory: directory.into(),
            names: names.iter().map(|name| name.to_string()).collect(),
        };
        let mut affected = Vec::new();
        for part in path.ancestors().take_while(|part| *part != workspace && part.starts_with(workspace)) {
            let Some(parent) = part.parent().filter(|parent| *parent != workspace) else { break };
            // The worktrees' parent counts as one itself, to notice when it becomes a link.
            if is_worktree_parent(parent) || part == path && is_worktree_parent(part) {
                affected.push(nested(part, names));
            } else if part.ends_with(".claude") && names.contains(&SKILLS) {
                affected.push(nested(parent, &[SKILLS]));
            }
        }
        affected
    }

    /// Like `affected_by`, for all that a rename brings to `to`. The tree is still at `seen`.
    pub(super) fn arriving(seen: &Path, to: &Path, workspace: &Path, names: &[&str]) -> Vec<Self> {
        if !seen.symlink_metadata().is_ok_and(|status| status.is_dir()) {
            return Vec::new();
        }
        let tree = ignore::WalkBuilder::new(seen).standard_filters(false).build().flatten();
        let paths = tree.filter_map(|entry| Some(to.join(entry.path().strip_prefix(seen).ok()?)));
        let mut affected: Vec<Self> = Vec::new();
        for nested in paths.flat_map(|path| Self::affected_by(&path, workspace, names)) {
            if !affected.contains(&nested) {
                affected.push(nested);
            }
        }
        affected
    }

    /// Whether a directory that is renamed to `path` turns the directories in it into worktrees.
    pub(super) fn is_on_the_way_to_worktrees(path: &Path) -> bool {
        let ways = WORKTREE_PARENTS.iter().flat_map(|parent| Path::new(parent).ancestors().take(2));
        ways.into_iter().any(|way| path.ends_with(way))
    }

    pub(super) fn at(&self, directory: OsString) -> Self {
        Self { directory, ..self.clone() }
    }

    pub(super) fn scan(&self, entries: &mut Entries) -> io::Result<()> {
        let directory = Path::new(&self.directory);
        self.names.iter().try_for_each(|name| snapshot::scan(&directory.join(name), entries))?;
        // A link that is accepted as a copy is only as safe as its target.
        let links = entries
            .iter()
            .filter(|(path, entry)| matches!(entry, Entry::Link(_)) && self.is_copy(path, entry));
        let targets: Vec<PathBuf> = (links.filter_map(|(link, _)| link.canonicalize().ok()))
            .filter(|target| target.starts_with(directory) && target != directory)
            .collect();
        targets.iter().try_for_each(|target| snapshot::scan(target, entries))
    }

    /// Whether a file that the command made or changed may stay.
    pub(super) fn allows(&self, path: &Path, now: &Entry) -> bool {
        let is_plain = match now {
            Entry::Link(_) | Entry::Special => false,
            _ if path.ends_with("SKILL.md") => now.content().is_some_and(|(_, bytes)| !runs_commands(&bytes)),
            _ => true,
        };
        self.is_copy(path, now) || is_plain && self.is_in_passive_skill(path)
    }

    /// Whether a file may stay removed. A worktree's settings may be what installs the hook.
    pub(super) fn allows_removal(&self, path: &Path) -> bool {
        self.is_in_skills(path) || Path::new(&self.directory).symlink_metadata().is_err()
    }

    /// Whether the workspace's root has the same under the same name, where it is protected.
    fn is_copy(&self, path: &Path, entry: &Entry) -> bool {
        let Ok(name) = path.strip_prefix(&self.directory) else { return false };
        let original = Path::new(&self.workspace).join(name);
        match entry {
            Entry::Link(target) => original.read_link().is_ok_and(|same| same == Path::new(target)),
            Entry::File { .. } => entry.content().map(|(_, content)| content) == read_small(&original),
            Entry::LargeFile { .. } => {
                let is_file = original.symlink_metadata().is_ok_and(|status| status.is_file());
                is_file && snapshot::matches_image(path, &original).unwrap_or(false)
            }
            Entry::Special => false,
        }
    }

    /// Whether `path` is in a skill that runs no commands. The root's skill of that name counts too,
    /// since its instructions could be copied here later.
    fn is_in_passive_skill(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(Path::new(&self.directory).join(SKILLS));
        let Some(name) = inside.ok().and_then(|inside| inside.iter().next()) else { return false };
        [&self.directory, &self.workspace].iter().all(|project| {
            let skill = Path::new(project).join(SKILLS).join(name);
            let instructions = skill.join("SKILL.md");
            let is_passive = match instructions.canonicalize() {
                Ok(real) => read_small(&real).is_some_and(|bytes| !runs_commands(&bytes)),
                Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
            };
            is_passive && skill.join(".claude-plugin").symlink_metadata().is_err()
        })
    }

    fn is_in_skills(&self, path: &Path) -> bool {
        path.starts_with(Path::new(&self.directory).join(SKILLS))
    }
}

/// Whether a `SKILL.md` may have inline shell, or `hooks` in its front matter.
pub(super) fn runs_commands(instructions: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(instructions) else { return true };
    let lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    let mut front_matter = lines.skip(1).take_while(|line| *line != "---");
    // A YAML escape can spell any key.
    text.contains("!`")
        || text.contains("```!")
        || front_matter.any(|line| line.contains("hooks") || line.contains('\\'))
}
