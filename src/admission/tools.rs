//! Allows, denies and escalates calls by their tool's name.

use crate::call::Call;
use crate::policy::{Decision, Finding};
use crate::profile::calls::{ToolGlob, is_tool_name};

pub(super) fn finding(call: &Call) -> Option<Finding> {
    let (settings, tool) = (&call.profile.settings.calls, call.request.tool_name());
    let is_in = |globs: &[ToolGlob]| globs.iter().any(|glob| glob.matches(tool));
    let other_tool = "Do the work with another tool, or ask the operator to change [calls] in the profile.";
    let (rule, message, hint) = if !is_tool_name(tool) {
        let hint = "A tool's name is 1 to 128 letters, digits and `_-.:/`.";
        ("invalid-tool", "the tool's name is not valid".into(), hint)
    } else if is_in(&settings.deny_tools) {
        ("denied-tool", format!("the tool `{tool}` is denied"), other_tool)
    } else if !settings.allow_tools.is_empty() && !is_in(&settings.allow_tools) {
        ("unlisted-tool", format!("the tool `{tool}` is not among the allowed ones"), other_tool)
    } else {
        let (_, reason) = settings.review_tools.most_specific(tool)?;
        let message = format!("the tool `{tool}` needs approval: {reason}");
        return Some(Finding::on_call("reviewed-tool", Decision::Review, message, other_tool));
    };
    Some(Finding::on_call(rule, Decision::Block, message, hint))
}
