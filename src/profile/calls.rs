//! The `[calls]` section: which tools may be called, when, how often, and with what in them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Decision;

const LONGEST_TOOL_NAME: usize = 128;
const MOST_CALLS: u32 = 1_000_000;
const PERIODS: [(&str, u64); 4] = [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400)];

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Calls {
    /// An empty list allows every tool.
    pub(crate) allow_tools: Vec<ToolGlob>,
    pub(crate) deny_tools: Vec<ToolGlob>,
    pub(crate) secrets: Action,
    /// Values that are as often a fixture as a secret.
    pub(crate) possible_secrets: Action,
    pub(crate) personal: Action,
    pub(crate) markers: Action,
    /// The machine's own, unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_zone: Option<Zone>,
    /// Each with the reason to show.
    pub(crate) review_tools: ByTool<String>,
    pub(crate) rate_limits: ByTool<Rate>,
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

/// What becomes of a command that holds something sensitive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Off,
    /// A finding that refuses nothing.
    Flag,
    Review,
    Block,
}

impl Action {
    pub(crate) fn decision(self) -> Option<Decision> {
        match self {
            Self::Off => None,
            Self::Flag => Some(Decision::Allow),
            Self::Review => Some(Decision::Review),
            Self::Block => Some(Decision::Block),
        }
    }
}

pub(crate) fn is_tool_name(name: &str) -> bool {
    (1..=LONGEST_TOOL_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/".contains(&byte))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct ByTool<T>(BTreeMap<ToolGlob, T>);

impl<T> ByTool<T> {
    /// The entry whose glob spells out most of the name, so that an exception beats `*`.
    pub(crate) fn most_specific(&self, tool: &str) -> Option<(&ToolGlob, &T)> {
        self.0.iter().filter(|(glob, _)| glob.matches(tool)).min_by_key(|(glob, _)| {
            let wildcards = glob.0.matches(['*', '?']).count();
            (std::cmp::Reverse(glob.0.len() - wildcards), wildcards)
        })
    }
}

/// At most `count` calls in any stretch of `period`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Rate {
    pub(crate) count: u32,
    pub(crate) period: Duration,
    pub(crate) text: String,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(count, unit)| {
            let count = count.parse().ok().filter(|count| (1..=MOST_CALLS).contains(count))?;
            Some((count, PERIODS.iter().find(|(name, _)| *name == unit)?.1))
        });
        match parsed {
            Some((count, seconds)) => Ok(Self { count, period: Duration::from_secs(seconds), text }),
            None => Err(format!(
                "{text:?} is no rate; write it like \"100/hour\", with 1 to {MOST_CALLS} calls a \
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

/// A time of day, with its first and last minute included.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Window {
    first: (i8, i8),
    last: (i8, i8),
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
        let below = |digits: &str, limit| digits.parse().ok().filter(|number| (0..limit).contains(number));
        let clock = |time: &str| {
            let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
            below(hour, 24).zip(below(minute, 60))
        };
        match text.split_once('-').and_then(|(first, last)| clock(first).zip(clock(last))) {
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

#[derive(Clone, Debug, Deserialize, Serialize)]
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
