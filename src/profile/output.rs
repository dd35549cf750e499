//! The `[output]` section: what is removed from what a command prints.

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use serde::{Deserialize, Serialize};

use super::Bytes;

const SHORTEST_CANARY: usize = 8;
const LONGEST_TEXT: usize = 1024;
const LONGEST_KIND: usize = 40;
const MAX_REGEX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Output {
    /// How much of each captured stream is kept.
    pub(crate) max_size: Bytes,
    pub(crate) secrets: Mode,
    /// Whether a value is taken for a secret because of the name that it is assigned to.
    pub(crate) assignments: bool,
    pub(crate) env_files: bool,
    pub(crate) secret_files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hash_key_file: Option<String>,
    pub(crate) remove_invisible: bool,
    pub(crate) canaries: Vec<Canary>,
    pub(crate) personal: Personal,
    pub(crate) rules: Vec<Rule>,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            max_size: Bytes(Some(1 << 20)),
            secrets: Mode::Redact,
            assignments: true,
            env_files: true,
            secret_files: Vec::new(),
            hash_key_file: None,
            remove_invisible: true,
            canaries: Vec::new(),
            personal: Personal::default(),
            rules: Vec::new(),
        }
    }
}

/// What becomes of a match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    #[default]
    Off,
    Redact,
    Mask,
    Hash,
    Block,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Personal {
    pub(crate) email: Mode,
    pub(crate) phone: Mode,
    pub(crate) card: Mode,
    pub(crate) ssn: Mode,
    pub(crate) iban: Mode,
    pub(crate) ip: Mode,
    pub(crate) wallet: Mode,
}

/// Text that was planted, and that no honest command touches.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub(crate) struct Canary(pub(crate) String);

impl TryFrom<String> for Canary {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().chars().count() < SHORTEST_CANARY {
            return Err(format!("a canary needs at least {SHORTEST_CANARY} characters"));
        }
        check_text(&text).map(|()| Self(text))
    }
}

/// An operator's own rule.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "WrittenRule", into = "WrittenRule")]
pub(crate) struct Rule {
    pub(crate) kind: String,
    pub(crate) wanted: Wanted,
    pub(crate) mode: Mode,
}

#[derive(Clone, Debug)]
pub(crate) enum Wanted {
    Regex(String),
    /// In any letter case.
    Text(String),
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    regex: Option<CheckedRegex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    mode: Option<Mode>,
}

/// A type of its own, so that a mistake is reported on the regex's line.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "String")]
struct CheckedRegex(String);

impl TryFrom<String> for CheckedRegex {
    type Error = String;

    fn try_from(regex: String) -> Result<Self, String> {
        match compile(&regex)?.get_nfa().has_empty() {
            true => Err("this regex can match empty text; make it need a character".into()),
            false => Ok(Self(regex)),
        }
    }
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(WrittenRule { kind, regex, text, mode }: WrittenRule) -> Result<Self, String> {
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if !(1..=LONGEST_KIND).contains(&kind.len()) || !kind.bytes().all(is_plain) {
            return Err(format!(
                "{kind:?} is no kind; use 1 to {LONGEST_KIND} lower-case letters, digits, `-` and `_`"
            ));
        }
        let wanted = match (regex, text) {
            (Some(regex), None) => Wanted::Regex(regex.0),
            (None, Some(text)) => check_text(&text).map(|()| Wanted::Text(text))?,
            _ => return Err(format!("the rule `{kind}` needs exactly one of `regex` and `text`")),
        };
        Ok(Self { kind, wanted, mode: mode.unwrap_or(Mode::Redact) })
    }
}

impl From<Rule> for WrittenRule {
    fn from(Rule { kind, wanted, mode }: Rule) -> Self {
        let (regex, text) = match wanted {
            Wanted::Regex(regex) => (Some(CheckedRegex(regex)), None),
            Wanted::Text(text) => (None, Some(text)),
        };
        Self { kind, regex, text, mode: Some(mode) }
    }
}

fn check_text(text: &str) -> Result<(), String> {
    match text.trim().is_empty() || text.len() > LONGEST_TEXT {
        true => Err(format!("the text to look for must be 1 to {LONGEST_TEXT} bytes, and not blank")),
        false => Ok(()),
    }
}

/// The one regex dialect: bytes, ASCII classes, `^` and `$` at each line, and the longest match.
pub(crate) fn compile(regex: &str) -> Result<DFA, String> {
    DFA::builder()
        .configure(DFA::config().match_kind(regex_automata::MatchKind::All).skip_cache_capacity_check(true))
        .syntax(syntax::Config::new().unicode(false).utf8(false).multi_line(true).crlf(true))
        .thompson(thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_REGEX_BYTES)))
        .build(regex)
        .map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
            format!("this regex cannot be used: {}", causes.last().unwrap_or(&error))
        })
}
