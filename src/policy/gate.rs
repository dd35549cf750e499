//! Judges each program as it starts, by the rules that judge a command's text.

use std::path::{Path, PathBuf};

use super::{Decision, Finding, RuleSet};
use crate::analysis::{self, Act, Effect, Harm};
use crate::profile::Site;
use crate::request::Request;
use crate::syntax;

pub(crate) struct Gate<'a> {
    rules: &'a RuleSet,
    /// Its directory is that of the program being judged.
    site: Site,
}

/// Code that is computed can be left to the gate, which sees what it turns out to start.
pub(crate) fn is_left_to_gate(effect: &Effect) -> bool {
    matches!(effect.act, Act::Harm { harm: Harm::ComputedProgram | Harm::ComputedCode, .. })
        && !effect.circumstances.is_remote
}

/// Most programs of a build are unknown ones, whose arguments need not even be read.
pub(crate) fn needs_arguments(rules: &RuleSet, program: &str) -> bool {
    rules.judges_every_program() || analysis::can_find_harm_in(program)
}

impl<'a> Gate<'a> {
    pub(crate) fn new(rules: &'a RuleSet, site: &Site) -> Self {
        Self { rules, site: site.clone() }
    }

    /// `is_disposable` says whether a path is a tool's own to change, such as a checkout in a cache.
    pub(crate) fn judge(
        &mut self,
        words: &[String],
        directory: &Path,
        is_below_git: &dyn Fn() -> bool,
        is_disposable: &mut dyn FnMut(&Path) -> bool,
    ) -> Vec<Finding> {
        directory.clone_into(&mut self.site.directory);
        let verdict = super::failing_closed(|| {
            let mut effects = analysis::effects(&syntax::parse(&Request::argv(words).text), &self.site, &[]);
            // What a wrapper or a shell starts comes to the gate itself, if it really does start.
            let is_local_run =
                |effect: &Effect| matches!(effect.act, Act::Run(_)) && !effect.circumstances.is_remote;
            let starts_others = effects
                .iter()
                .filter(|effect| is_local_run(effect) && !effect.circumstances.is_guess)
                .count()
                > 1;
            let mut is_first = true;
            effects.retain(|effect| match &effect.act {
                _ if effect.circumstances.is_guess || effect.circumstances.assumes_empty => false,
                Act::Run(_) if is_local_run(effect) => std::mem::take(&mut is_first),
                _ if effect.circumstances.is_remote => true,
                Act::Run(_) | Act::Send { .. } => true,
                Act::Unreadable(_) | Act::Print(_) => false,
                Act::Write(place) | Act::Delete { place, .. } | Act::Restrict { place, .. } => {
                    let is_own_work = !starts_others && !analysis::has_hole(&place.path);
                    is_own_work && !is_disposable(Path::new(&place.path))
                }
                Act::Harm { harm, .. } if is_gits(*harm) => {
                    let repository = repository_of(words, directory);
                    let stays_local = || {
                        !matches!(harm, Harm::ForcePush | Harm::DeleteRemoteRef)
                            || has_only_local_remotes(words, &repository)
                    };
                    !(starts_others
                        || is_disposable(&repository.join(".git")) && stays_local()
                        || is_below_git())
                }
                // The check of git's control files puts a planted setting back.
                Act::Harm { harm, .. } => !matches!(
                    harm,
                    Harm::ComputedProgram | Harm::ComputedCode | Harm::UnreadableCode | Harm::GitRunsProgram
                ),
            });
            self.rules.judge(&effects, &self.site)
        });
        let is_denied_anyway =
            |finding: &Finding| finding.decision == Decision::Review && !finding.approvable;
        let findings = verdict.findings.into_iter().filter(|finding| !is_denied_anyway(finding));
        findings.map(|finding| Finding { span: [0, 0], ..finding }).collect()
    }
}

fn is_gits(harm: Harm) -> bool {
    use Harm::*;
    matches!(
        harm,
        DiscardChanges
            | DeleteUntracked
            | DeleteBranch
            | DropStash
            | EraseHistory
            | ForcePush
            | DeleteRemoteRef
    )
}

/// The top of the repository that git would work in.
fn repository_of(words: &[String], directory: &Path) -> PathBuf {
    let mut start = directory.to_owned();
    for (index, word) in words.iter().enumerate() {
        match word.strip_prefix("--work-tree=").or(word.strip_prefix("--git-dir=")) {
            Some(path) => start.push(path),
            None if ["-C", "--work-tree", "--git-dir"].contains(&word.as_str()) => {
                start.extend(words.get(index + 1))
            }
            None => {}
        }
    }
    let start = start.canonicalize().unwrap_or(start);
    start.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&start).to_owned()
}

/// A throw-away clone can still push to a real server.
fn has_only_local_remotes(words: &[String], repository: &Path) -> bool {
    let is_remote = |text: &str| {
        text.contains("://") && !text.contains("file://") || text.contains('@') && text.contains(':')
    };
    let config = crate::paths::read_small(&repository.join(".git/config")).unwrap_or_default();
    let config = String::from_utf8_lossy(&config);
    !config.lines().filter(|line| line.contains("url")).chain(words.iter().map(String::as_str)).any(is_remote)
}
