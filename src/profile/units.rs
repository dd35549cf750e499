//! Times and sizes as people write them: `30s`, `512MiB`, `none`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const NONE: &str = "none";
/// The longest time that a profile can hold. It is short enough to add to the clock without overflow.
const MAX_TIME: Duration = Duration::from_secs(366 * 24 * 3600);

/// A length of time such as `"30s"` or `"10m"`, or `"none"` for no limit. A bare number means seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "NumberOrText", into = "String")]
pub(crate) struct Time(pub(crate) Option<Duration>);

/// A size such as `"64KiB"` or `"2GiB"`, or `"none"` for no limit. A bare number means bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "NumberOrText", into = "String")]
pub(crate) struct Bytes(pub(crate) Option<u64>);

/// A time or a size as the file has it, before its unit is parsed.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a number with a unit in quotes, such as \"30s\" or \"8MiB\"")]
enum NumberOrText {
    Number(u64),
    Text(String),
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case(NONE) {
            return Ok(Self(None));
        }
        let seconds = text.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
        match seconds.or_else(|| humantime::parse_duration(text).ok()) {
            Some(time) if !time.is_zero() && time <= MAX_TIME => Ok(Self(Some(time))),
            _ => Err(format!(
                "{text:?} is no time between 1ms and a year; write it like \"30s\", \"10m\" or \"none\""
            )),
        }
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case(NONE) {
            return Ok(Self(None));
        }
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if size.as_u64() > 0 => Ok(Self(Some(size.as_u64()))),
            _ => Err(format!("{text:?} is no size; write it like \"64KiB\", \"2GiB\" or \"none\"")),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(time) => humantime::format_duration(time).fmt(f),
            None => f.write_str(NONE),
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(bytes) = self.0 else {
            return f.write_str(NONE);
        };
        // Use the largest unit that divides evenly, so that the text parses back to the same number.
        let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| bytes.trailing_zeros() >= *shift)
            .unwrap_or((0, "B"));
        write!(f, "{}{unit}", bytes >> shift)
    }
}

macro_rules! stored_as_text {
    ($($unit:ty),*) => {$(
        impl TryFrom<NumberOrText> for $unit {
            type Error = String;

            fn try_from(written: NumberOrText) -> Result<Self, String> {
                match written {
                    NumberOrText::Number(number) => number.to_string().parse(),
                    NumberOrText::Text(text) => text.parse(),
                }
            }
        }

        impl From<$unit> for String {
            fn from(value: $unit) -> Self {
                value.to_string()
            }
        }
    )*};
}

stored_as_text!(Time, Bytes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_released_spellings() {
        for (written, printed) in [
            ("90", "1m 30s"),
            ("0.25", "250ms"),
            ("30s 1h", "1h 30s"),
            ("1week", "7days"),
            ("1M", "1month"),
            ("31d", "1month 13h 26m 24s"),
            ("1y", "1year"),
            ("NONE", "none"),
        ] {
            let time: Time = written.parse().unwrap();
            assert_eq!(time.to_string(), printed);
            assert_eq!(printed.parse(), Ok(time));
        }
    }
}
