//! Finds the git commands that would stop half way, because the workspace is only a subfolder of their repository.

use std::path::Path;

use super::stakes::{Inspection, exact, is_certain};
use crate::analysis::paths::basename;
use crate::analysis::{Act, Checkout, Effect, Harm, Writes};

/// The harms that the text shows before the start: first the sure ones, and then those that only the exec gate
/// can rule out.
pub(super) fn before_start(effects: &[Effect], workspace: &dyn Inspection) -> (Vec<Effect>, Vec<Effect>) {
    let (mut sure, mut possible) = (Vec::new(), Vec::new());
    let is_git = |effect: &&Effect| matches!(&effect.act, Act::Run(words) if basename(&words[0]) == "git");
    let first = effects.iter().find(is_git).map(|effect| effect.span);
    for (effect, directory, writes) in work_tree_writes(effects) {
        let files = directory.and_then(|directory| workspace.unwritable_files(directory, writes));
        match files {
            Some(files) if !files.is_empty() => {
                // An earlier git command may change what this one has to do.
                let harms = if first == Some(effect.span) { &mut sure } else { &mut possible };
                harms.push(harm(effect, files));
            }
            // Its fetch may bring more.
            Some(_) if !matches!(writes, Writes::Checkout(Checkout::Pull { .. })) => {}
            _ => possible.push(harm(effect, Vec::new())),
        }
    }
    (sure, possible)
}

/// The harms of a program that is about to start. What cannot be told counts as one.
pub(super) fn at_gate(
    effects: &[Effect],
    workspace: &dyn Inspection,
    is_started_by_git: impl Fn() -> bool,
) -> Vec<Effect> {
    let judge = |(effect, directory, writes): (&Effect, Option<&Path>, &Writes)| {
        // These are steps of a command that was judged as a whole, such as `git stash`.
        if matches!(writes, Writes::BelowDirectory | Writes::Plumbing) && is_started_by_git() {
            return None;
        }
        match directory.and_then(|directory| workspace.unwritable_files(directory, writes)) {
            Some(files) if files.is_empty() => None,
            files => Some(harm(effect, files.unwrap_or_default())),
        }
    };
    work_tree_writes(effects).filter_map(judge).collect()
}

fn work_tree_writes(effects: &[Effect]) -> impl Iterator<Item = (&Effect, Option<&Path>, &Writes)> {
    effects.iter().filter(|effect| is_certain(effect)).filter_map(|effect| match &effect.act {
        Act::WriteWorkTree { directory, writes } => Some((effect, exact(directory), writes)),
        _ => None,
    })
}

fn harm(effect: &Effect, files: Vec<String>) -> Effect {
    let what = if files.is_empty() { "this git command may have" } else { "git would have" };
    let harm = Harm::WriteOutsideSubfolder;
    let act = Act::Harm { harm, what: what.into(), repository: None, discard: None, at_stake: files };
    Effect { act, ..effect.clone() }
}
