//! The `[approval]`, `[judge]` and `[audit]` sections: who else has a say, and what is recorded.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use super::{Bytes, Time, is_secret_name};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Approval {
    /// Asked in place of the terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) program: Option<FixedPath>,
    pub(crate) terminal: Prompting,
    pub(crate) timeout: Time,
}

impl Approval {
    /// Whether someone is asked also where no person watches wardsh's messages.
    pub(crate) fn names_approver(&self) -> bool {
        self.program.is_some() || self.terminal == Prompting::Always
    }
}

impl Default for Approval {
    fn default() -> Self {
        Self { program: None, terminal: Prompting::Auto, timeout: Time(Some(Duration::from_secs(300))) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Prompting {
    /// Only where wardsh's own messages go to a terminal.
    Auto,
    Always,
    Never,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Judge {
    pub(crate) protocol: Protocol,
    pub(crate) url: Endpoint,
    pub(crate) model: String,
    /// Has no default, since scores mean something else with each model.
    pub(crate) threshold: Threshold,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key_variable: Option<KeyVariable>,
    #[serde(default = "half_a_minute")]
    pub(crate) timeout: Time,
    #[serde(default)]
    pub(crate) calls: OnCall,
    #[serde(default)]
    pub(crate) output: OnOutput,
}

fn half_a_minute() -> Time {
    Time(Some(Duration::from_secs(30)))
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    Jev,
    OpenAi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnCall {
    Off,
    Review,
    #[default]
    Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnOutput {
    Off,
    #[default]
    Block,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "f64")]
pub(crate) struct Threshold(pub(crate) f64);

impl TryFrom<f64> for Threshold {
    type Error = &'static str;

    fn try_from(score: f64) -> Result<Self, Self::Error> {
        (score > 0.0 && score <= 1.0).then_some(Self(score)).ok_or("a threshold is above 0 and at most 1")
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub(crate) struct Endpoint(pub(crate) String);

impl Endpoint {
    pub(crate) fn is_loopback(&self) -> bool {
        self.0.parse::<Uri>().is_ok_and(|uri| {
            let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
            host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
        })
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let is_web = url.starts_with("http://") || url.starts_with("https://");
        let has_host = url.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        (is_web && has_host && !url.contains(['@', '?', '#'])).then_some(Self(url)).ok_or(
            "write the judge's address like \"http://localhost:11434\", with no password or query; \
             a key goes in the variable that `key_variable` names",
        )
    }
}

/// Named like a secret, so that its value is redacted and kept from commands.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub(crate) struct KeyVariable(pub(crate) String);

impl TryFrom<String> for KeyVariable {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (is_name && is_secret_name(&name))
            .then_some(Self(name))
            .ok_or("give the name of a variable that ends in _KEY or _TOKEN, not the key itself")
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Audit {
    pub(crate) record: Recorded,
    /// A command runs only once its record is on disk.
    pub(crate) required: bool,
    /// False where records are only forwarded.
    pub(crate) file: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) path: Option<FixedPath>,
    pub(crate) max_size: Bytes,
    /// How many full files are kept beside the current one.
    pub(crate) keep: std::num::NonZeroU8,
    pub(crate) forward: Forward,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) socket: Option<FixedPath>,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            record: Recorded::Runs,
            required: false,
            file: true,
            path: None,
            max_size: Bytes(Some(16 << 20)),
            keep: const { std::num::NonZeroU8::new(4).unwrap() },
            forward: Forward::None,
            socket: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Recorded {
    None,
    Runs,
    /// Checks too.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Forward {
    None,
    Syslog,
    Journald,
}

/// A path that does not depend on the workspace or on PATH.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub(crate) struct FixedPath(pub(crate) String);

impl TryFrom<String> for FixedPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let is_rooted = path.starts_with('/') || path.starts_with("~/");
        match is_rooted && !path.ends_with('/') && !path.split('/').any(|part| part == "..") {
            true => Ok(Self(path)),
            false => Err(format!("{path:?} must name a file, start with `/` or `~/`, and hold no `..`")),
        }
    }
}
