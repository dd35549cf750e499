//! Words a mistake in a profile so that the fix is plain.

use std::path::PathBuf;

use toml::de::{DeTable, DeValue};

use super::Profile;
use crate::error::Error;

/// A place in `[rules]`, which is checked only once the layers are merged.
#[derive(Clone, Copy)]
pub(crate) enum InRules<'a> {
    Programs,
    Decision(&'a str),
    Custom(&'a str),
}

impl Profile {
    /// Names the outermost file that has `place`, and the line.
    pub(crate) fn mistake(&self, place: InRules, message: &str) -> Error {
        let located = |path: &PathBuf| {
            // A pipe has been read already, and opening it again could wait for ever.
            let text = path.is_file().then(|| std::fs::read_to_string(path).ok())??;
            let line = text.get(..place.offset_in(&text)?)?.matches('\n').count() + 1;
            Some(format!("{}:{line}", path.display()))
        };
        Error::new(format!(
            "{}: {message}",
            self.sources.iter().find_map(located).as_ref().unwrap_or(&self.name)
        ))
    }
}

impl InRules<'_> {
    fn offset_in(self, text: &str) -> Option<usize> {
        let file = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
        let rules = file.get("rules")?.get_ref();
        let value = match self {
            Self::Programs => rules.get("programs"),
            Self::Decision(name) => rules.get("decisions")?.get_ref().get(name),
            Self::Custom(id) => (rules.get("custom")?.get_ref().as_array()?.iter())
                .filter_map(|rule| rule.get_ref().get("id"))
                .rfind(|written| written.get_ref().as_str() == Some(id)),
        };
        Some(value?.span().start)
    }
}

/// The candidate that is spelled most like `typed`.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed, candidate);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Adds the nearest valid name to serde's "unknown field `x`, expected one of `a`, `b`".
pub(super) fn explained(message: &str) -> String {
    let (kind, rest) = match message.strip_prefix("unknown field ") {
        Some(rest) => ("key", rest),
        None => match message.strip_prefix("unknown variant ") {
            Some(rest) => ("value", rest),
            None => return message.to_owned(),
        },
    };
    let mut quoted = rest.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let valid: Vec<&str> = quoted.collect();
    match nearest(typed, valid.iter().copied()) {
        Some(best) => {
            format!("unknown {kind} `{typed}`; did you mean `{best}`? Valid here: {}", valid.join(", "))
        }
        None => message.to_owned(),
    }
}
