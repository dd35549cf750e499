//! Rules on losing work in git.

use super::Rule;
use crate::profile::Decision::Review;

pub(super) static ALL: &[&Rule] = &[
    &GIT_DISCARD_CHANGES,
    &GIT_CLEAN,
    &GIT_DELETE_BRANCH,
    &GIT_DROP_STASH,
    &GIT_ERASE_HISTORY,
    &GIT_FORCE_PUSH,
    &GIT_DELETE_REMOTE_REF,
];

pub(in crate::policy) static GIT_DISCARD_CHANGES: Rule = Rule {
    id: "git-discard-changes",
    category: "git",
    decision: Review,
    summary: "Throws away all uncommitted changes.",
    message: "{} throws away uncommitted changes",
    hint: "Keep them with `git stash`, or restore one file: `git restore src/main.rs`.",
    refuses: &["git reset --hard", "git checkout -- ."],
    allows: &["git reset --soft HEAD~1", "git restore --staged .", "cd /tmp/clone && git reset --hard"],
};

pub(in crate::policy) static GIT_CLEAN: Rule = Rule {
    id: "git-clean",
    category: "git",
    decision: Review,
    summary: "Deletes all untracked files.",
    message: "{} deletes files that git has no copy of",
    hint: "List them with `git clean -nd`, or set them aside with `git stash --include-untracked`.",
    refuses: &["git clean -fdx"],
    allows: &["git clean -fdn", "git clean -fd build/"],
};

pub(in crate::policy) static GIT_DELETE_BRANCH: Rule = Rule {
    id: "git-delete-branch",
    category: "git",
    decision: Review,
    summary: "Deletes a branch whether or not it is merged.",
    message: "{} deletes a branch that may not be merged",
    hint: "`git branch -d topic` deletes it only if nothing would be lost.",
    refuses: &["git branch -D topic"],
    allows: &["git branch -d topic"],
};

pub(in crate::policy) static GIT_DROP_STASH: Rule = Rule {
    id: "git-drop-stash",
    category: "git",
    decision: Review,
    summary: "Deletes stashed work.",
    message: "{} deletes stashed work",
    hint: "`git stash pop` drops an entry once it has been applied.",
    refuses: &["git stash clear"],
    allows: &["git stash pop"],
};

pub(in crate::policy) static GIT_ERASE_HISTORY: Rule = Rule {
    id: "git-erase-history",
    category: "git",
    decision: Review,
    summary: "Rewrites all history, or removes what lost commits are recovered from.",
    message: "{} removes history beyond recovery",
    hint: "Plain `git gc` keeps what is recent, and `git revert HEAD` undoes a commit.",
    refuses: &["git reflog expire --expire=now --all", "git filter-repo --path a"],
    allows: &["git gc", "git rebase main"],
};

pub(in crate::policy) static GIT_FORCE_PUSH: Rule = Rule {
    id: "git-force-push",
    category: "git-remote",
    decision: Review,
    summary: "Overwrites a remote branch. `--force-with-lease` counts only for a main branch.",
    message: "{} can overwrite commits that others have pushed",
    hint: "On your own branch, use `git push --force-with-lease origin topic`.",
    refuses: &["git push -f", "git push origin +main"],
    allows: &["git push -u origin HEAD"],
};

pub(in crate::policy) static GIT_DELETE_REMOTE_REF: Rule = Rule {
    id: "git-delete-remote-ref",
    category: "git-remote",
    decision: Review,
    summary: "Deletes a branch or a tag on a remote.",
    message: "{} deletes a branch or a tag on the remote",
    hint: "See what is merged with `git branch -r --merged`, and leave the deleting to a person.",
    refuses: &["git push origin :main", "git push --delete origin v1"],
    allows: &["git fetch --prune"],
};
