//! Detects the regexes and texts of the profile's own rules, and canaries.

use super::pattern::{Pattern, SearchCache};
use crate::output::text::{Answer, OrWait, Text};
use crate::profile::output::Wanted;

pub(in crate::output) struct Rule {
    /// What every match begins with, in some letter case. May be empty.
    pub(in crate::output) start: String,
    pattern: Pattern,
}

impl Rule {
    pub(in crate::output) fn new(wanted: &Wanted) -> Self {
        match wanted {
            Wanted::Regex(regex) => Self { start: String::new(), pattern: Pattern::new(regex.clone()) },
            Wanted::Text(text) => Self {
                start: text.chars().take_while(char::is_ascii).collect(),
                pattern: Pattern::new(text.chars().map(in_any_case).collect::<String>()),
            },
        }
    }

    pub(in crate::output) fn look(&self, text: Text, at: usize, cache: &mut SearchCache) -> OrWait<Answer> {
        if !text.has_in_any_case(at, self.start.as_bytes())? {
            return Ok(Answer::Nothing);
        }
        Ok(self.pattern.longest(text, at, cache)?.map_or(Answer::Nothing, |end| Answer::Match(at..end)))
    }
}

fn in_any_case(character: char) -> String {
    let cases =
        [character.to_string(), character.to_lowercase().collect(), character.to_uppercase().collect()];
    let escaped = cases.map(|case| case.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>());
    format!("(?:{})", escaped.join("|"))
}
