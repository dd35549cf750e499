//! Words a mistake in a profile so that the fix is plain.

use std::path::PathBuf;

use toml::de::{DeTable, DeValue};

use super::{Profile, Settings};
use crate::error::Error;

/// Below this, a suggestion misleads more often than it helps.
const LEAST_LIKENESS: f64 = 0.8;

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

/// The candidate that is spelled most like `typed`, if any is close.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    // Jaro-Winkler alone misses swapped letters in a short word.
    let likeness = |candidate: &str| {
        let is_one_slip = typed.len() > 2 && strsim::damerau_levenshtein(&typed, candidate) == 1;
        strsim::jaro_winkler(&typed, candidate).max(if is_one_slip { 0.95 } else { 0.0 })
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 >= LEAST_LIKENESS).map(|best| best.1)
}

/// Turns serde's and toml's words into those of someone who writes a profile.
pub(super) fn explained(message: &str) -> String {
    let (kind, rest) =
        match (message.strip_prefix("unknown field "), message.strip_prefix("unknown variant ")) {
            (Some(rest), _) => ("key", rest),
            (_, Some(rest)) => ("value", rest),
            _ => return in_plain_words(message),
        };
    let mut quoted = rest.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let valid: Vec<&str> = quoted.collect();
    let places = if kind == "key" { places_of(typed) } else { Vec::new() };
    let advice = match nearest(typed, valid.iter().copied()) {
        Some(best) if places.is_empty() => format!("; did you mean `{best}`?"),
        _ if !places.is_empty() => format!("; it belongs {}.", places.join(" or ")),
        _ if valid.contains(&"decisions") => "; a rule's decision belongs under [rules.decisions].".into(),
        _ => ".".into(),
    };
    format!("unknown {kind} `{typed}`{advice} Valid here: {}", valid.join(", "))
}

/// Where the format has a key of this name.
fn places_of(key: &str) -> Vec<String> {
    let top = toml::Table::try_from(Settings::default()).unwrap_or_default();
    let is_on_top = key == "extends" || top.get(key).is_some_and(|value| !value.is_table());
    let sections = top.iter().filter(|(_, section)| section.get(key).is_some());
    (is_on_top.then(|| "above the first section".to_owned()).into_iter())
        .chain(sections.map(|(name, _)| format!("under [{name}]")))
        .collect()
}

fn in_plain_words(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((found, "a sequence")) => format!("{found}, expected a list in brackets, as in [\"a\", \"b\"]"),
        Some((found, "u8" | "u16" | "u32" | "u64" | "usize")) if found.starts_with("invalid type") => {
            format!("{found}, expected a whole number, with no quotes")
        }
        Some((problem @ ("string values must be quoted" | "missing opening quote"), _)) => {
            format!("{problem}; use straight quotes, and look for a no-break space on the line")
        }
        _ => message.to_owned(),
    }
}
