//! The operator's own rules and list of programs.

use super::{Decision, catalogue};
use crate::analysis::paths::{basename, dirname, glob_matches};
use crate::analysis::{self, Act, has_hole};
use crate::error::Error;
use crate::profile::rules::{CustomRule, Mode, SYSTEM_DIRECTORIES};
use crate::profile::{InRules, Profile, Workspace};

/// Whether a custom rule matches a program and its arguments.
pub(super) fn fires(rule: &CustomRule, words: &[String]) -> bool {
    let (programs, pattern) = rule.command.trim().split_once(' ').unwrap_or((rule.command.trim(), ""));
    programs.split('|').any(|glob| glob_matches(glob, basename(&words[0])))
        && analysis::arguments_match(pattern, &words[1..])
}

/// Whether `[rules] programs` allows this program.
pub(super) fn is_listed(programs: &[String], program: &str) -> bool {
    let name = if SYSTEM_DIRECTORIES.contains(&dirname(program)) { basename(program) } else { program };
    let covers =
        |entry: &String, text: &str| entry.contains('/') == text.contains('/') && glob_matches(entry, text);
    !has_hole(program)
        && !program.contains("..")
        && programs.iter().any(|entry| covers(entry, name) || covers(entry, program))
}

/// Finds the mistakes that would make a rule silently do nothing.
pub(super) fn check(profile: &Profile, workspace: &Workspace) -> Result<(), Error> {
    let settings = &profile.settings.rules;
    if settings.mode == Mode::Open && !settings.programs.is_empty() {
        let message = r#"[rules] lists `programs`, which count only with mode = "allow-list""#;
        return Err(profile.mistake(InRules::Programs, message));
    }
    for (index, rule) in settings.custom.iter().enumerate() {
        let is_taken = settings.custom[..index].iter().any(|earlier| earlier.id == rule.id)
            || catalogue::rules().any(|built_in| built_in.id == rule.id || built_in.category == rule.id);
        let mistake = match is_taken {
            true => Err("its id is already in use".into()),
            false => check_rule(rule, workspace),
        };
        mistake.map_err(|mistake| {
            profile.mistake(InRules::Custom(&rule.id), &format!("the custom rule `{}`: {mistake}", rule.id))
        })?;
    }
    Ok(())
}

fn check_rule(rule: &CustomRule, workspace: &Workspace) -> Result<(), String> {
    if rule.id.is_empty()
        || !rule.id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    {
        return Err("an id is lower-case letters, digits, `-` and `.`".into());
    }
    if rule.decision == Decision::Allow {
        return Err("its decision must be review or block; to allow something, use [rules.decisions]".into());
    }
    if rule.refuses.is_empty() {
        return Err("`refuses` needs at least one example".into());
    }
    let expected = rule
        .refuses
        .iter()
        .map(|example| (example, true))
        .chain(rule.allows.iter().map(|example| (example, false)));
    for (example, must_fire) in expected {
        let effects = analysis::effects(&crate::syntax::parse(example.as_bytes()), workspace, &[]);
        if effects.iter().any(|effect| matches!(effect.act, Act::Unreadable(_))) {
            return Err(format!("the example {example:?} is no valid command"));
        }
        if effects.iter().any(|effect| matches!(&effect.act, Act::Run(words) if fires(rule, words)))
            != must_fire
        {
            let (verb, list) = if must_fire { ("does not match", "refuses") } else { ("matches", "allows") };
            return Err(format!("command = {:?} {verb} {example:?}, which is in `{list}`", rule.command));
        }
    }
    Ok(())
}
