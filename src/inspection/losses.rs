//! Finds what a git command would destroy that exists nowhere else.
//!
//! Each function returns `None` if it cannot tell. The reflog does not count as a copy, since it expires.

use std::path::Path;

use super::repository::{Difference, Repository, SUBMODULE_MODE, with};
use super::sizes::holds_nothing;
use crate::analysis::{Discard, Work};
use crate::policy::Loss;

pub(super) fn of(repository: &Repository, discard: &Discard) -> Option<Vec<Loss>> {
    match discard {
        Discard::Reset { target } => {
            let target = repository.commit(target)?;
            let branch = repository.lines(&["branch", "--show-current"])?;
            let commits = only_in(repository, &["HEAD".into(), format!("^{target}")], &branch)?;
            all([
                changes(repository, &[], Staged::Lost),
                overwritten(repository, &target, &[]),
                Some(commits),
            ])
        }
        Discard::Changes { source, paths } => {
            let source = repository.commit_or_remote_branch(source)?;
            // A forced switch leaves the commits of a detached `HEAD` behind.
            let commits = if paths.is_empty() {
                only_in(repository, &["HEAD".into(), format!("^{source}")], &[])?
            } else {
                Vec::new()
            };
            all([
                changes(repository, paths, Staged::Lost),
                overwritten(repository, &source, paths),
                Some(commits),
            ])
        }
        Discard::Unstaged { paths } => changes(repository, paths, Staged::Kept),
        Discard::Untracked { arguments } => untracked(repository, arguments),
        Discard::Worktree { path } => {
            let directory = repository.directory.join(path).canonicalize().ok()?;
            let worktree = repository.at(directory);
            worktree.top().filter(|top| *top == worktree.directory && !top.join(".gitmodules").exists())?;
            let commits = only_in(&worktree, &["HEAD".into()], &[]);
            all([changes(&worktree, &[], Staged::Lost), untracked(&worktree, &["-ffdx".into()]), commits])
        }
        Discard::Branches { names } => {
            only_in(repository, &Vec::from_iter(names.iter().map(|name| format!("refs/heads/{name}"))), names)
        }
        Discard::Stash { entry: Some(entry) } => stashed(repository, entry),
        Discard::Stash { entry: None } => {
            let entries =
                repository.lines(&["log", "-g", "--format=%gd", "--ignore-missing", "refs/stash", "--"])?;
            all(entries.iter().map(|entry| stashed(repository, entry)))
        }
    }
}

fn all(parts: impl IntoIterator<Item = Option<Vec<Loss>>>) -> Option<Vec<Loss>> {
    Some(parts.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn named(work: Work, names: impl IntoIterator<Item = impl Into<String>>) -> Vec<Loss> {
    names.into_iter().map(|name| Loss { work, name: name.into() }).collect()
}

/// What becomes of changes that are in the index.
#[derive(Clone, Copy)]
enum Staged {
    Kept,
    Lost,
}

/// The tracked files with uncommitted content. A file that is only deleted has none.
fn changes(repository: &Repository, paths: &[String], staged: Staged) -> Option<Vec<Loss>> {
    let status = [
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=no",
        "--ignore-submodules=dirty",
        "--",
    ];
    let (top, mut losses) = (repository.top()?, Vec::new());
    for record in repository.records(&with(&status, paths))? {
        let (states, path) = record.split_at_checked(3)?;
        let is_lost = match (states.as_bytes(), staged) {
            // Something else may have taken the deleted file's place.
            ([b' ', b'D', _] | [b'D', b' ', _], _) | ([_, b'D', _], Staged::Kept) => {
                top.join(path).symlink_metadata().is_ok()
            }
            ([_, b' ', _], Staged::Kept) => false,
            _ => true,
        };
        losses.extend(named(Work::Change, is_lost.then_some(path)));
    }
    // `status` passes over files that are marked as unchanged, and over the files of submodules.
    let everything = [":/".to_owned()];
    let listed = if paths.is_empty() { &everything } else { paths };
    for record in
        repository.records(&with(&["ls-files", "-z", "--stage", "-v", "--full-name", "--"], listed))?
    {
        let (fields, path) = record.split_once('\t')?;
        let [tag, mode, id, _] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
        if mode == SUBMODULE_MODE && top.join(path).join(".git").exists() {
            let submodule = repository.at(top.join(path));
            submodule.top().filter(|inner| *inner == submodule.directory)?;
            let inner = changes(&submodule, &[], Staged::Lost)?;
            losses.extend(named(Work::Change, inner.iter().map(|loss| format!("{path}/{}", loss.name))));
        } else if !["H", "M"].contains(&tag)
            && top.join(path).is_file()
            && !holds(repository, &top.join(path), id)
        {
            losses.extend(named(Work::Change, [path]));
        }
    }
    Some(losses)
}

/// Whether the file at `path` has the content of this blob.
fn holds(repository: &Repository, path: &Path, id: &str) -> bool {
    path.is_file()
        && repository
            .lines(&["hash-object", "--", &path.to_string_lossy()])
            .is_some_and(|found| found == [id])
}

/// The untracked and ignored files that are in the way of those in `commit`.
fn overwritten(repository: &Repository, commit: &str, paths: &[String]) -> Option<Vec<Loss>> {
    let differences =
        repository.differences("diff-index", &with(&["--cached", "-R", commit, "--"], paths))?;
    if differences.is_empty() {
        return Some(Vec::new());
    }
    let top = repository.top()?;
    let is_tracked =
        |path: &Path| differences.iter().any(|other| other.old.is_some() && path == Path::new(&other.path));
    let in_the_way = |difference: &Difference| {
        let (path, new) =
            (Path::new(&difference.path), difference.new.as_ref().filter(|_| difference.old.is_none())?);
        let is_taken = top.join(path).symlink_metadata().is_ok()
            && !holds_nothing(&top.join(path), repository.deadline)
            && !holds(repository, &top.join(path), &new.id);
        let is_no_directory =
            |above: &&Path| top.join(above).symlink_metadata().is_ok_and(|status| !status.is_dir());
        let above = || path.ancestors().skip(1).find(is_no_directory).filter(|above| !is_tracked(above));
        is_taken.then_some(path).or_else(above).map(|path| path.display().to_string())
    };
    Some(named(Work::UntrackedFile, differences.iter().filter_map(in_the_way)))
}

/// What `git clean` would remove with these arguments.
fn untracked(repository: &Repository, arguments: &[String]) -> Option<Vec<Loss>> {
    let lines = repository.lines(&with(&["clean", "--dry-run"], arguments))?;
    let paths = lines.iter().filter_map(|line| line.strip_prefix("Would remove "));
    let is_lost = |path: &&str| !holds_nothing(&repository.directory.join(path), repository.deadline);
    Some(named(Work::UntrackedFile, paths.filter(is_lost)))
}

/// The commits in `revisions` that no tag, remote or branch has, apart from the `doomed` branches.
fn only_in(repository: &Repository, revisions: &[String], doomed: &[String]) -> Option<Vec<Loss>> {
    let mut arguments = [revisions, &["--not".into()]].concat();
    arguments.extend(doomed.iter().map(|branch| format!("--exclude={branch}")));
    arguments.extend(["--branches", "--tags", "--remotes", "--"].map(String::from));
    let commits =
        repository.bytes(&with(&["log", "--max-count=1000", "--format=commit %h (%s)"], &arguments))?;
    Some(named(Work::Commit, String::from_utf8_lossy(&commits).lines()))
}

/// The files in a stash entry whose content is neither in `HEAD` nor in the work tree.
fn stashed(repository: &Repository, entry: &str) -> Option<Vec<Loss>> {
    let (stash, top) = (repository.commit(entry)?, repository.top()?);
    let (base, index) = (format!("{stash}^1"), format!("{stash}^2"));
    let mut files = repository.differences("diff-tree", &[&base, &stash])?;
    files.extend(repository.differences("diff-tree", &[&base, &index])?);
    if let Some(untracked) = repository.commit(&format!("{stash}^3")) {
        files.extend(repository.differences("diff-tree", &["--root", "--no-commit-id", &untracked])?);
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    files.dedup_by(|one, other| one.path == other.path && one.new == other.new);
    let committed = repository.records(&["ls-tree", "-r", "-z", "--full-tree", "HEAD"])?;
    let committed: std::collections::HashSet<&str> =
        committed.iter().filter_map(|record| record.split([' ', '\t']).nth(2)).collect();
    let is_lost = |file: &&Difference| {
        file.new.as_ref().is_some_and(|new| {
            !committed.contains(&*new.id) && !holds(repository, &top.join(&file.path), &new.id)
        })
    };
    let names = files.iter().filter(is_lost).map(|file| format!("{} in {entry}", file.path));
    all([Some(named(Work::Stash, names)), only_in(repository, &[base], &[])])
}
