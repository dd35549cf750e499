//! What an approval lets through the exec gate: the reviews that the approver was shown, and no others.

use std::path::Path;
use std::slice;

use super::{Decision, Finding, RuleSet, Verdict};
use crate::analysis::paths::basename;
use crate::analysis::{Act, Effect, Place, has_hole};
use crate::profile::Workspace;

/// Empty for a command that nobody approved.
#[derive(Default)]
pub(crate) struct Waivers(Vec<Waiver>);

/// One approved finding.
struct Waiver {
    rule: String,
    /// The command lines that the finding points at. Parts of a word may be unknown.
    lines: Vec<Vec<String>>,
    /// The file or repository at stake, if the text says exactly which.
    path: Option<String>,
}

impl Waivers {
    /// For an approved command with these `effects`, whose approver saw the findings of `shown`.
    pub(crate) fn new(shown: &Verdict, effects: &[Effect], rules: &RuleSet, workspace: &Workspace) -> Self {
        let mut lines_at = std::collections::BTreeMap::<_, Vec<Vec<String>>>::new();
        for effect in effects {
            if let Act::Run(words) = &effect.act {
                lines_at.entry(effect.span).or_default().push(words.clone());
            }
        }
        let was_shown = |finding: &Finding| shown.findings.iter().any(|seen| seen.rule == finding.rule);
        let mut waivers = Vec::new();
        for effect in effects {
            for finding in
                rules.judge(slice::from_ref(effect), workspace).findings.into_iter().filter(was_shown)
            {
                let exact = place_of(effect).filter(|place| !place.is_glob && !has_hole(&place.path));
                waivers.push(Waiver {
                    rule: finding.rule,
                    lines: lines_at.get(&effect.span).cloned().unwrap_or_default(),
                    path: exact.map(|place| place.path.clone()),
                });
            }
        }
        Self(waivers)
    }

    /// Whether `finding`, on an effect of the program with these `words`, is one that was approved.
    pub(super) fn cover(
        &self,
        finding: &Finding,
        effect: &Effect,
        words: &[String],
        is_same_file: impl Fn(&Path, &Path) -> bool,
    ) -> bool {
        let is_at_stake = |shown: &String| {
            place_of(effect)
                .is_none_or(|real| *shown == real.path || is_same_file(shown.as_ref(), real.path.as_ref()))
        };
        finding.decision == Decision::Review
            && self.0.iter().any(|waiver| {
                waiver.rule == finding.rule
                    && waiver.lines.iter().any(|line| can_become(line, words))
                    && waiver.path.as_ref().is_none_or(is_at_stake)
            })
    }
}

fn place_of(effect: &Effect) -> Option<&Place> {
    match &effect.act {
        Act::Write(place) | Act::Delete { place, .. } | Act::Restrict { place, .. } => Some(place),
        Act::Harm { repository, .. } => repository.as_ref(),
        Act::Unreadable(_) | Act::Run(_) | Act::Print(_) | Act::Send { .. } => None,
    }
}

/// Whether the line that was `shown` can have expanded to the `real` one. A word with a pattern or an
/// unknown part stands for any number of words.
fn can_become(shown: &[String], real: &[String]) -> bool {
    let ([shown_program, shown @ ..], [real_program, real @ ..]) = (shown, real) else { return false };
    let is_open = |word: &str| has_hole(word) || word.contains(['*', '?', '[']);
    // For each number of real words, whether the shown words so far can stand for that many.
    let mut fits = vec![false; real.len() + 1];
    fits[0] = is_open(basename(shown_program)) || basename(shown_program) == basename(real_program);
    for word in shown {
        if is_open(word) {
            let first = fits.iter().position(|fits| *fits).unwrap_or(fits.len());
            fits[first..].fill(true);
        } else {
            (1..fits.len()).rev().for_each(|count| fits[count] = fits[count - 1] && real[count - 1] == *word);
            fits[0] = false;
        }
    }
    fits[real.len()]
}
