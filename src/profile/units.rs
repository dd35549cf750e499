//! Times and sizes as people write them: `30s`, `512MiB`, `none`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const NONE: &str = "none";
/// Longer than any job, and short enough to add to the clock without overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// A length of time, or no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Typed", into = "String")]
pub(crate) struct Time(pub(crate) Option<Duration>);

/// A number of bytes, or no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Typed", into = "String")]
pub(crate) struct Bytes(pub(crate) Option<u64>);

/// A bare number means seconds or bytes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number with a unit in quotes, such as \"30s\" or \"8MiB\"")]
enum Typed {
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
            Some(time) if !time.is_zero() && time <= LONGEST => Ok(Self(Some(time))),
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
        // Only a unit that divides evenly, so that the text reads back as the same number.
        let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| bytes.trailing_zeros() >= *shift)
            .unwrap_or((0, "B"));
        write!(f, "{}{unit}", bytes >> shift)
    }
}

macro_rules! stored_as_text {
    ($($unit:ty),*) => {$(
        impl TryFrom<Typed> for $unit {
            type Error = String;

            fn try_from(typed: Typed) -> Result<Self, String> {
                match typed {
                    Typed::Number(number) => number.to_string().parse(),
                    Typed::Text(text) => text.parse(),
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
