//! The `[output]` section: what is removed from what a command prints.

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use serde::{Deserialize, Serialize};

use super::Bytes;

const MIN_CANARY_CHARS: usize = 8;
const MAX_TEXT_BYTES: usize = 1024;
const MAX_KIND_BYTES: usize = 40;
const MAX_REGEX_BYTES: usize = 1 << 20;

/// The `[output]` section.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Output {
    /// How much of each captured stream is kept.
    pub(crate) max_size: Bytes,
    /// What to do with secrets in the output.
    pub(crate) secrets: Mode,
    /// Whether a value counts as a secret because of the name that it is assigned to, as in `PASSWORD=…`.
    pub(crate) assignments: bool,
    /// Whether to read the workspace's `.env` files, and redact the secrets in them.
    pub(crate) env_files: bool,
    /// More files whose secrets are redacted, relative to the workspace or `~`. A missing one is skipped.
    pub(crate) secret_files: Vec<String>,
    /// A file with the key for the mode `hash`, at least 32 bytes long. Keep it where commands cannot read
    /// it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hash_key_file: Option<String>,
    /// Whether terminal escapes and invisible characters are removed from captured output.
    pub(crate) remove_invisible: bool,
    /// Texts that you plant to detect a leak. A command or captured output that contains one is blocked.
    pub(crate) canaries: Vec<Canary>,
    /// What to do with each kind of personal data.
    pub(crate) personal: Personal,
    /// Your own patterns to redact.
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

/// What to do with sensitive text in the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "OutputMode"))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// Leave it unchanged.
    #[default]
    Off,
    /// Replace it with `[REDACTED:kind]`.
    Redact,
    /// Replace it with a marker that shows a few of its characters.
    Mask,
    /// Replace it with a marker that holds a keyed hash, so that equal texts get equal markers.
    Hash,
    /// Withhold all captured output. Streamed output is redacted instead.
    Block,
}

/// The `[output.personal]` section.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Personal {
    /// What to do with email addresses.
    pub(crate) email: Mode,
    /// What to do with phone numbers.
    pub(crate) phone: Mode,
    /// What to do with payment card numbers.
    pub(crate) card: Mode,
    /// What to do with US Social Security numbers.
    pub(crate) ssn: Mode,
    /// What to do with international bank account numbers.
    pub(crate) iban: Mode,
    /// What to do with IP addresses.
    pub(crate) ip: Mode,
    /// What to do with cryptocurrency wallet addresses.
    pub(crate) wallet: Mode,
}

/// A text of at least 8 characters that is planted to detect a leak.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub(crate) struct Canary(pub(crate) String);

impl TryFrom<String> for Canary {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().chars().count() < MIN_CANARY_CHARS {
            return Err(format!("a canary needs at least {MIN_CANARY_CHARS} characters"));
        }
        check_text(&text).map(|()| Self(text))
    }
}

/// A redaction rule of the operator's own.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "RuleEntry", into = "RuleEntry")]
pub(crate) struct Rule {
    pub(crate) kind: String,
    pub(crate) wanted: Wanted,
    pub(crate) mode: Mode,
}

/// What a rule looks for.
#[derive(Clone, Debug)]
pub(crate) enum Wanted {
    /// A regular expression, in the dialect of [`compile`].
    Regex(String),
    /// A literal text, in any letter case.
    Text(String),
}

/// An entry of `[[output.rules]]` as the file has it. It needs exactly one of `regex` and `text`.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    /// The name in the marker `[REDACTED:kind]`: lower-case letters, digits, `-` and `_`.
    kind: String,
    /// A regular expression to look for, with ASCII classes. The longest match wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    regex: Option<CheckedRegex>,
    /// A literal text to look for, in any letter case.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// What to do with a match. The default is `redact`.
    mode: Option<Mode>,
}

/// A regular expression that compiles, and cannot match empty text.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
// ProtectionReport as it is deserialized, so that a mistake is reported on its own line.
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

impl TryFrom<RuleEntry> for Rule {
    type Error = String;

    fn try_from(RuleEntry { kind, regex, text, mode }: RuleEntry) -> Result<Self, String> {
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if !(1..=MAX_KIND_BYTES).contains(&kind.len()) || !kind.bytes().all(is_plain) {
            return Err(format!(
                "{kind:?} is no kind; use 1 to {MAX_KIND_BYTES} lower-case letters, digits, `-` and `_`"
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

impl From<Rule> for RuleEntry {
    fn from(Rule { kind, wanted, mode }: Rule) -> Self {
        let (regex, text) = match wanted {
            Wanted::Regex(regex) => (Some(CheckedRegex(regex)), None),
            Wanted::Text(text) => (None, Some(text)),
        };
        Self { kind, regex, text, mode: Some(mode) }
    }
}

fn check_text(text: &str) -> Result<(), String> {
    match text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
        true => Err(format!("the text to look for must be 1 to {MAX_TEXT_BYTES} bytes, and not blank")),
        false => Ok(()),
    }
}

/// Compiles a regex for redaction. It matches bytes, has ASCII classes, matches `^` and `$` at each line, and
/// finds the longest match.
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
