//! Refuses a call outside its tool's time of day.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::call::Call;
use crate::policy::{Decision, Finding};

pub(super) fn finding(call: &Call) -> Option<Finding> {
    let settings = &call.profile.settings.calls;
    let (_, window) = settings.time_windows.most_specific(call.request.tool_name())?;
    let zone = settings.time_zone.as_ref().map(|zone| zone.rules.clone()).or_else(local_zone);
    let (message, hint) = match zone.map(|zone| zone.to_datetime(Timestamp::now())) {
        Some(now) if window.contains(now.hour(), now.minute()) => return None,
        Some(now) => (
            format!("this tool works only {}, and it is {:02}:{:02}", window.text, now.hour(), now.minute()),
            "Try again inside that window.",
        ),
        None => ("cannot tell the local time".into(), "Set `time_zone` under [calls] in the profile."),
    };
    Some(Finding::on_call("time-window", Decision::Block, message, hint))
}

/// The machine's time zone: UTC if it names none, and `None` if it names an invalid one.
fn local_zone() -> Option<TimeZone> {
    let names_none = || std::env::var_os("TZ").is_none() && !std::path::Path::new("/etc/localtime").exists();
    TimeZone::try_system().ok().or_else(|| names_none().then_some(TimeZone::UTC))
}
