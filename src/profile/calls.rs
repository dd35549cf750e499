//! The `[calls]` section: which tools may be called, when, how often, and with what sensitive content.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Decision;

const MAX_TOOL_NAME_BYTES: usize = 128;
const MAX_CALLS: u32 = 1_000_000;
const PERIODS: [(&str, u64); 4] = [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400)];

/// The `[calls]` section.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Calls {
    /// The tools that may be called. An empty list allows every tool.
    pub(crate) allow_tools: Vec<ToolGlob>,
    /// The tools that may not be called, even if `allow_tools` matches them.
    pub(crate) deny_tools: Vec<ToolGlob>,
    /// What to do with a command that contains a known secret, a provider's token or a private key.
    pub(crate) secrets: Action,
    /// What to do with a command that contains what may be a secret or only test data, such as a JWT.
    pub(crate) possible_secrets: Action,
    /// What to do with a command that contains personal data.
    pub(crate) personal: Action,
    /// What to do with a command that contains `[REDACTED:kind]`, which it might write over the real value.
    pub(crate) markers: Action,
    /// The time zone of `time_windows`. The default is `TZ`, or else the machine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_zone: Option<Zone>,
    /// The tools whose calls need approval, each with the reason to show.
    pub(crate) review_tools: ByTool<String>,
    /// How often each tool may be called.
    pub(crate) rate_limits: ByTool<Rate>,
    /// The time of day at which each tool may be called.
    pub(crate) time_windows: ByTool<Window>,
}

impl Default for Calls {
    fn default() -> Self {
        Self {
            allow_tools: Vec::new(),
            deny_tools: Vec::new(),
            secrets: Action::Block,
            possible_secrets: Action::Flag,
            personal: Action::Off,
            markers: Action::Review,
            time_zone: None,
            review_tools: ByTool(BTreeMap::new()),
            rate_limits: ByTool(BTreeMap::new()),
            time_windows: ByTool(BTreeMap::new()),
        }
    }
}

/// What to do with a command that contains something sensitive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    /// Do not look for it.
    Off,
    /// Report a finding, and allow the command.
    Flag,
    /// Run the command only with approval.
    Review,
    /// Refuse the command.
    Block,
}

impl Action {
    /// The decision of the finding to report, or `None` for no finding.
    pub(crate) fn decision(self) -> Option<Decision> {
        match self {
            Self::Off => None,
            Self::Flag => Some(Decision::Allow),
            Self::Review => Some(Decision::Review),
            Self::Block => Some(Decision::Block),
        }
    }
}

/// Whether `name` has the length and characters of a valid tool name.
pub(crate) fn is_tool_name(name: &str) -> bool {
    (1..=MAX_TOOL_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/".contains(&byte))
}

/// A pattern for tool names, with the wildcards `*` and `?`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub(crate) struct ToolGlob(pub(crate) String);

impl ToolGlob {
    pub(crate) fn matches(&self, tool: &str) -> bool {
        WildMatch::new(&self.0).matches(tool)
    }
}

impl TryFrom<String> for ToolGlob {
    type Error = String;

    fn try_from(glob: String) -> Result<Self, String> {
        match is_tool_name(&glob.replace(['*', '?'], "_")) {
            true => Ok(Self(glob)),
            false => Err(format!("{glob:?} can match no tool; use letters, digits, `_-.:/`, `*` and `?`")),
        }
    }
}

/// A table whose keys are patterns for tool names. Only the most specific match applies.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct ByTool<T>(BTreeMap<ToolGlob, T>);

impl<T> ByTool<T> {
    /// Finds the matching entry with the most literal characters, so that `read_*` wins over `*`.
    pub(crate) fn most_specific(&self, tool: &str) -> Option<(&ToolGlob, &T)> {
        self.0.iter().filter(|(glob, _)| glob.matches(tool)).min_by_key(|(glob, _)| {
            let wildcards = glob.0.matches(['*', '?']).count();
            (std::cmp::Reverse(glob.0.len() - wildcards), wildcards)
        })
    }
}

/// A rate limit such as `100/hour`: the most calls in any second, minute, hour or day.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Rate {
    pub(crate) count: u32,
    pub(crate) period: Duration,
    /// The limit as the profile wrote it.
    pub(crate) text: String,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(count, unit)| {
            let count = count.parse().ok().filter(|count| (1..=MAX_CALLS).contains(count))?;
            Some((count, PERIODS.iter().find(|(name, _)| *name == unit)?.1))
        });
        match parsed {
            Some((count, seconds)) => Ok(Self { count, period: Duration::from_secs(seconds), text }),
            None => Err(format!(
                "{text:?} is no rate; write it like \"100/hour\", with 1 to {MAX_CALLS} calls a \
                 second, minute, hour or day"
            )),
        }
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        rate.text
    }
}

/// A range of the day such as `09:00-17:00`. It includes both ends, and may cross midnight.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Window {
    /// The hour and minute at which the window opens.
    first: (i8, i8),
    /// The last hour and minute at which it is open.
    last: (i8, i8),
    /// The window as the profile wrote it.
    pub(crate) text: String,
}

impl Window {
    pub(crate) fn contains(&self, hour: i8, minute: i8) -> bool {
        let (has_opened, has_not_closed) = ((hour, minute) >= self.first, (hour, minute) <= self.last);
        if self.first <= self.last { has_opened && has_not_closed } else { has_opened || has_not_closed }
    }
}

impl TryFrom<String> for Window {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number_below =
            |digits: &str, limit| digits.parse().ok().filter(|number| (0..limit).contains(number));
        let hour_and_minute = |time: &str| {
            let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
            number_below(hour, 24).zip(number_below(minute, 60))
        };
        match text.split_once('-').and_then(|(first, last)| hour_and_minute(first).zip(hour_and_minute(last)))
        {
            Some((first, last)) => Ok(Self { first, last, text }),
            None => Err(format!("{text:?} is no window; write it like \"09:00-17:00\" or \"22:00-05:59\"")),
        }
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        window.text
    }
}

/// A time zone, by its IANA name, such as `Europe/Oslo`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Zone {
    pub(crate) rules: jiff::tz::TimeZone,
    name: String,
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        // UTC needs no database, which small containers lack.
        match if name == "UTC" { Ok(jiff::tz::TimeZone::UTC) } else { jiff::tz::TimeZone::get(&name) } {
            Ok(rules) => Ok(Self { rules, name }),
            Err(_) => {
                Err(format!("this machine knows no time zone {name:?}; try \"UTC\" or \"Europe/Oslo\""))
            }
        }
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_includes_both_ends_and_may_cross_midnight() {
        let times = [(0, 0), (5, 59), (6, 0), (6, 1), (21, 59), (22, 0), (22, 1), (23, 59)];
        let open = |text: &str| {
            let window = Window::try_from(text.to_owned()).unwrap();
            times.map(|(hour, minute)| u8::from(window.contains(hour, minute)))
        };
        assert_eq!(open("06:00-22:00"), [0, 0, 1, 1, 1, 1, 0, 0]);
        assert_eq!(open("22:00-06:00"), [1, 1, 1, 0, 0, 1, 1, 1]);
        assert_eq!(open("6:00-6:00"), [0, 0, 1, 0, 0, 0, 0, 0]);
    }
}
