//! Describes tools by table rows, where a subcommand and its flags are enough to show the harm.
//!
//! A pattern is words with spaces between them:
//!
//! | Word | Matches |
//! |---|---|
//! | `rm\|delete*` | The next operand, by any of these globs. What may be an option's value is skipped. |
//! | `..` | Any number of operands. |
//! | `-f\|--force`, `--mode=all` | That option, anywhere. |
//! | `!word`, `!--option` | Nothing: it must be absent. |

use super::ProgramCall;
use crate::analysis::effect::Harm;
use crate::analysis::paths::glob_matches;
use crate::analysis::value::{Source, Taint, Text};
use crate::analysis::walker::Walker;

/// Options with which any tool is assumed to change nothing.
const DRY_RUN_OPTIONS: &str = "--dry-run|--dryrun|--help|--what-if|--generate-cli-skeleton";

/// One table row: programs, and the patterns of arguments with which they do harm or print a secret.
pub(super) struct Tool {
    pub(super) names: &'static [&'static str],
    /// This tool's own options with which it changes nothing, separated by `|`.
    pub(super) harmless_options: &'static str,
    pub(super) harms: &'static [(&'static str, Harm)],
    /// Patterns of the calls that print a credential.
    pub(super) secrets: &'static [&'static str],
}

/// Makes a row from the programs' names and their pairs of pattern and harm. The first pattern that matches
/// counts.
pub(super) const fn tool(names: &'static [&'static str], harms: &'static [(&'static str, Harm)]) -> Tool {
    Tool { names, harmless_options: "", harms, secrets: &[] }
}

impl Tool {
    /// Adds options, separated by `|`, with which the tool changes nothing.
    pub(super) const fn harmless_with(self, harmless_options: &'static str) -> Self {
        Self { harmless_options, ..self }
    }

    /// Adds the patterns of the calls that print a credential.
    pub(super) const fn printing_secrets(self, secrets: &'static [&'static str]) -> Self {
        Self { secrets, ..self }
    }

    /// Reports the harm that `call` does and the secret that it prints, unless it is a dry run.
    pub(super) fn describe(&self, walker: &mut Walker, call: &ProgramCall) {
        let matcher = ArgumentMatcher::new(call.arguments);
        let found =
            self.harms.iter().find_map(|(pattern, harm)| Some((matcher.matched(call.name, pattern)?, *harm)));
        let secret = self.secrets.iter().find_map(|pattern| matcher.matched(call.name, pattern));
        if found.is_none() && secret.is_none() || matcher.is_dry_run(self.harmless_options) {
            return;
        }
        if let Some((what, harm)) = found {
            walker.harm(harm, what);
        }
        if let Some(what) = secret {
            walker.print_unknown(Taint::secret(Source::Command, &what));
        }
    }
}

/// A program's arguments, prepared for matching against the patterns that this module describes.
pub(in crate::analysis) struct ArgumentMatcher<'a> {
    words: &'a [Text],
    /// Each operand, and whether it follows an option that might take it as a value.
    operands: Vec<(&'a str, bool)>,
}

impl<'a> ArgumentMatcher<'a> {
    pub(in crate::analysis) fn new(words: &'a [Text]) -> Self {
        let is_option = |word: &Text| word.starts_with(['-', '+']);
        let follows_option =
            |index: usize| index > 0 && is_option(&words[index - 1]) && !words[index - 1].contains('=');
        let operands = words.iter().enumerate().filter(|(_, word)| !is_option(word));
        let operands = operands.map(|(index, word)| (word.as_str(), follows_option(index)));
        Self { words, operands: operands.collect() }
    }

    pub(in crate::analysis) fn matches(&self, pattern: &str) -> bool {
        self.matched("", pattern).is_some()
    }

    /// Whether the arguments ask only for help or a dry run. `further` adds options that mean so, separated
    /// by `|`.
    pub(super) fn is_dry_run(&self, further: &str) -> bool {
        let is_asked_for = self.option(DRY_RUN_OPTIONS).is_some() || self.option(further).is_some();
        self.operands.first() == Some(&("help", false))
            || is_asked_for && self.option("--no-dryrun|--no-dry-run").is_none()
    }

    /// If `pattern` matches, returns the text for a finding: `name` and the words that matched.
    fn matched(&self, name: &str, pattern: &str) -> Option<String> {
        let (mut shown, mut next, mut skips) = (vec![name], vec![0], false);
        for word in pattern.split(' ').filter(|word| !word.is_empty()) {
            if word == ".." {
                skips = true;
            } else if let Some(absent) = word.strip_prefix('!') {
                let has_operand =
                    || self.operands.iter().any(|(operand, _)| alternative(absent, operand).is_some());
                if self.option(absent).is_some() || has_operand() {
                    return None;
                }
            } else if word.starts_with('-') {
                shown.push(self.option(word)?);
            } else {
                shown.push(self.operand(word, &mut next, std::mem::take(&mut skips))?);
            }
        }
        shown.retain(|word| *word != "*");
        Some(shown.join(" "))
    }

    /// Matches one operand word of a pattern, and returns the text to show for it.
    ///
    /// `next` holds the indexes of the operands where matching may go on, and is updated. There can be
    /// several, since an option's value looks like an operand. With `skips`, any later operand may match
    /// too.
    fn operand<'p>(&'p self, globs: &'p str, next: &mut Vec<usize>, skips: bool) -> Option<&'p str> {
        let mut starts = std::mem::take(next).into_iter().peekable();
        let (mut shown, mut is_reached) = (None, false);
        for (index, &(operand, may_be_value)) in self.operands.iter().enumerate() {
            is_reached |= starts.next_if_eq(&index).is_some();
            if is_reached && let Some(glob) = alternative(globs, operand) {
                next.push(index + 1);
                // Anything but a plain subcommand might be a secret, so a finding shows the glob.
                let is_plain =
                    glob != "*" && operand.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'-' | b':'));
                shown.get_or_insert(if is_plain { operand } else { glob });
            }
            is_reached &= skips || may_be_value;
        }
        shown
    }

    /// Returns the first of the `|`-separated options that is among the arguments.
    fn option<'p>(&self, alternatives: &'p str) -> Option<&'p str> {
        alternatives.split('|').filter(|wanted| wanted.starts_with('-')).find(|wanted| {
            (0..self.words.len())
                .any(|index| is_option(wanted, &self.words[index], self.words.get(index + 1)))
        })
    }
}

fn alternative<'p>(globs: &'p str, operand: &str) -> Option<&'p str> {
    globs.split('|').find(|glob| glob_matches(glob, operand))
}

/// Whether `word` is the option `wanted`, whose value may be in `next`. One dash or two makes no
/// difference, since Go programs take both.
fn is_option(wanted: &str, word: &str, next: Option<&Text>) -> bool {
    let Some(after_dash) = word.strip_prefix('-') else { return false };
    let split = |option| match str::split_once(option, '=') {
        Some((name, value)) => (name, Some(value)),
        None => (option, None),
    };
    let (name, value) = split(after_dash.trim_start_matches('-'));
    let (wanted_name, wanted_value) = split(wanted.trim_start_matches('-'));
    let is_cluster = after_dash.len() <= 4 && after_dash.bytes().all(|byte| byte.is_ascii_alphabetic());
    match wanted_value {
        Some(glob) if name == wanted_name => {
            value.or(next.map(Text::as_str)).is_some_and(|value| glob_matches(glob, value))
        }
        Some(glob) => {
            wanted_name.len() == 1
                && after_dash.strip_prefix(wanted_name).is_some_and(|value| glob_matches(glob, value))
        }
        None if name == wanted_name => !matches!(value, Some("false" | "none")),
        None => wanted_name.len() == 1 && is_cluster && after_dash.contains(wanted_name),
    }
}
