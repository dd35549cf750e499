//! Works out which files a git command would write outside a workspace that is a subfolder of its repository.

use std::path::{Path, PathBuf};

use super::checkouts;
use super::repository::{Repository, SUBMODULE_MODE, with};
use crate::analysis::{Checkout, Uncommitted, Writes};
use crate::paths::{is_within_any, normalized};
use crate::profile::Workspace;

/// Whether git, started in `directory`, finds the repository at `top` and no nested one.
pub(super) fn belongs_to(directory: &Path, top: &Path) -> bool {
    directory.ancestors().find(|above| above.join(".git").exists()) == Some(top)
}

/// The files that commands cannot write, each by its path from `top`. `None` if git cannot tell.
pub(super) fn unwritable(
    repository: &Repository,
    writes: &Writes,
    top: &Path,
    workspace: &Workspace,
) -> Option<Vec<String>> {
    // Git's variables can name another work tree, as they do while `git worktree add` fills one.
    if repository.top()? != top {
        return Some(Vec::new());
    }
    let mut paths = written(repository, writes, top)?;
    paths.retain(|path| !is_within_any(path, &workspace.writable));
    paths.sort();
    paths.dedup();
    Some(paths.iter().map(|path| path.strip_prefix(top).unwrap_or(path).display().to_string()).collect())
}

fn written(repository: &Repository, writes: &Writes, top: &Path) -> Option<Vec<PathBuf>> {
    let from_here = |path: &str| normalized(&repository.directory.join(path));
    let from_top = match writes {
        Writes::Checkout(checkout) => checked_out(repository, checkout, top)?,
        Writes::Uncommitted { kind, paths } => uncommitted(repository, *kind, paths)?,
        Writes::Tracked { paths } => {
            repository.records(&with(&["ls-files", "-z", "--full-name", "--"], paths))?
        }
        Writes::Submodules { paths } => {
            let entries =
                repository.records(&with(&["ls-files", "-z", "--stage", "--full-name", "--"], paths))?;
            let submodules = entries.iter().filter(|entry| entry.starts_with(SUBMODULE_MODE));
            submodules.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect()
        }
        Writes::Cleaned { arguments } => {
            let lines = repository.lines(&with(&["clean", "--dry-run"], arguments))?;
            let paths = lines.iter().filter_map(|line| line.strip_prefix("Would remove "));
            return Some(paths.map(|path| from_here(path.trim_matches('"'))).collect());
        }
        Writes::Named { paths } => return Some(paths.iter().map(|path| from_here(path)).collect()),
        Writes::BelowDirectory | Writes::Plumbing | Writes::Unknown => return None,
    };
    Some(from_top.iter().map(|path| top.join(path)).collect())
}

fn checked_out(repository: &Repository, checkout: &Checkout, top: &Path) -> Option<Vec<String>> {
    let differences = match checkout {
        // `git am` applies a patch from the top, wherever it starts.
        Checkout::Patch { files } => {
            let absolute = |file: &String| repository.directory.join(file).to_str().map(String::from);
            let files = files.iter().map(absolute).collect::<Option<_>>()?;
            checkouts::differences(&repository.at(top.into()), &Checkout::Patch { files })
        }
        // With no commit yet, a pull checks out all that it fetches, and starts no merge for the gate to judge.
        Checkout::Pull { .. } => {
            repository.commit("HEAD")?;
            checkouts::differences(repository, checkout).or(Some(Vec::new()))
        }
        _ => checkouts::differences(repository, checkout),
    };
    let Some(differences) = differences else {
        return fails_by_itself(repository, checkout).then(Vec::new);
    };
    let mut paths = Vec::from_iter(differences.into_iter().map(|it| it.path).filter(|path| !path.is_empty()));
    let stashes =
        || repository.lines(&["config", "--bool", "merge.autoStash"]).is_some_and(|it| it == ["true"]);
    if matches!(checkout, Checkout::Merge { .. }) && stashes() {
        paths.extend(uncommitted(repository, Uncommitted::Tracked, &[])?);
    }
    Some(paths)
}

/// Whether the command names a revision that does not exist. Git's own message is then the better one.
fn fails_by_itself(repository: &Repository, checkout: &Checkout) -> bool {
    let revision = match checkout {
        Checkout::Switch { target } => target,
        Checkout::ApplyStash { entry } => entry,
        Checkout::Merge { commits } if commits.len() == 1 => &commits[0],
        _ => return false,
    };
    // The second question shows that git still answers in time.
    repository.commit_or_remote_branch(revision).is_none() && repository.top().is_some()
}

fn uncommitted(repository: &Repository, kind: Uncommitted, paths: &[String]) -> Option<Vec<String>> {
    let others: &[&str] = match kind {
        Uncommitted::Staged | Uncommitted::Tracked => &["--untracked-files=no"],
        Uncommitted::Untracked => &["--untracked-files=all"],
        Uncommitted::Ignored => &["--untracked-files=all", "--ignored=matching"],
    };
    let status =
        [&["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"], others, &["--"]];
    let records = repository.records(&with(&status.concat(), paths))?;
    let counted = records.iter().filter(|record| kind != Uncommitted::Staged || !record.starts_with(' '));
    counted.map(|record| record.get(3..).map(String::from)).collect()
}
