//! Reads from a git command's arguments which files of the work tree it may write.

use super::git_operations::{discard, operands};
use crate::analysis::git_operation::{Checkout, Discard, Uncommitted, Writes};
use crate::analysis::options::Options;
use crate::analysis::value::Text;

/// `checkout` is what the command checks out, if the text says so.
pub(super) fn writes(
    name: &str,
    words: &[Text],
    options: &Options,
    checkout: Option<Checkout>,
) -> Vec<Writes> {
    let everywhere = |kind| Writes::Uncommitted { kind, paths: Vec::new() };
    let with_paths = |skipped: usize, make: &dyn Fn(Vec<String>) -> Writes| {
        let paths = operands(options).filter(|_| !options.has("pathspec-from-file"));
        paths.map_or(Writes::Unknown, |paths| make(paths.into_iter().skip(skipped).collect()))
    };
    let is_dry_run = options.has("n dry-run");
    let action = if options.dashes_at == Some(0) { "" } else { options.operand(0) };
    let main = match (name, action) {
        ("stash", "" | "push" | "save") => {
            let kind = match (options.has("a all"), options.has("u include-untracked")) {
                (true, _) => Uncommitted::Ignored,
                (_, true) => Uncommitted::Untracked,
                _ => Uncommitted::Tracked,
            };
            match action {
                "save" => everywhere(kind),
                _ => with_paths(usize::from(action == "push"), &|paths| Writes::Uncommitted { kind, paths }),
            }
        }
        ("stash", "apply" | "pop") => checkout.map_or(Writes::Unknown, Writes::Checkout),
        ("merge" | "cherry-pick" | "revert" | "am", _) if options.has("abort skip") => {
            everywhere(Uncommitted::Staged)
        }
        ("merge" | "cherry-pick" | "revert" | "am", _) if options.has("continue") => return Vec::new(),
        ("merge" | "cherry-pick" | "revert" | "am" | "rebase", _)
            if options.has("quit edit-todo show-current-patch") =>
        {
            return Vec::new();
        }
        ("checkout" | "switch", _) if options.has("pathspec-from-file") => Writes::Unknown,
        ("switch", _) if options.has("orphan") => Writes::Unknown,
        ("checkout", "") if options.has("p patch") => everywhere(Uncommitted::Tracked),
        ("checkout" | "switch", _) if checkout.is_none() && options.operands.is_empty() => return Vec::new(),
        ("restore", _) if options.has("S staged") && !options.has("W worktree") => return Vec::new(),
        ("reset", _) if !options.has("hard keep merge") => return Vec::new(),
        (
            "checkout" | "switch" | "restore" | "reset" | "merge" | "pull" | "rebase" | "cherry-pick"
            | "revert" | "am",
            _,
        ) => checkout.map_or(Writes::Unknown, Writes::Checkout),
        ("clean", _) if !is_dry_run => match discard(name, words, options) {
            Some(Discard::Untracked { arguments }) => Writes::Cleaned { arguments },
            _ => Writes::Unknown,
        },
        ("rm", _) if !is_dry_run && !options.has("cached") => {
            with_paths(0, &|paths| Writes::Tracked { paths })
        }
        ("mv", _) if !is_dry_run => with_paths(0, &|paths| Writes::Named { paths }),
        ("submodule", "update" | "deinit") => with_paths(1, &|paths| Writes::Submodules { paths }),
        ("apply", _) if options.has("apply") || !options.has("check stat numstat summary cached") => {
            Writes::BelowDirectory
        }
        ("checkout-index", _) if !options.has("prefix temp") => Writes::Plumbing,
        ("read-tree", _) if options.has("u") => Writes::Plumbing,
        ("bisect", "log" | "terms" | "view" | "visualize") | ("sparse-checkout", "list" | "check-rules") => {
            return Vec::new();
        }
        ("bisect" | "sparse-checkout" | "filter-branch" | "filter-repo", _)
        | ("stash", "branch")
        | ("submodule", "add")
        | ("lfs", "checkout" | "pull") => Writes::Unknown,
        _ => return Vec::new(),
    };
    // A rebase either needs a clean work tree, or stashes what is in it.
    let may_stash = name == "rebase" || options.has("autostash");
    [main].into_iter().chain(may_stash.then(|| everywhere(Uncommitted::Tracked))).collect()
}
