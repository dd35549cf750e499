//! Finds secrets, personal data, canaries and redaction markers in a command.

use crate::call::Call;
use crate::output::{Class, Hit};
use crate::policy::Finding;
use crate::profile::calls::{Action, Calls};

/// Kinds of secret that are often harmless: they are recognised only by context, or common in tests.
const UNCERTAIN_KINDS: &[&str] = &["secret-assignment", "url-password", "authorization", "jwt"];
const FIXTURE_WORDS: &[&str] =
    &["example", "EXAMPLE", "fake", "FAKE", "dummy", "DUMMY", "placeholder", "_test_", "xxxxxx", "XXXXXX"];

/// Reports what is sensitive in the command and its arguments, once for each rule and kind.
pub(super) fn findings(call: &Call) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut note = |hit: &Hit, text: &[u8], span| {
        let matched = &text[hit.span[0]..hit.span[1]];
        let new = finding(&call.profile.settings.calls, hit, matched, span);
        findings.extend(new.filter(|new| findings.iter().all(|old| old.message != new.message)));
    };
    let text = &call.request.text;
    call.hits().iter().for_each(|hit| note(hit, text, hit.span));
    for argument in call.request.all_arguments().map(str::as_bytes) {
        call.redactor.scan(argument).iter().for_each(|hit| note(hit, argument, [0, 0]));
    }
    // Bash joins `can""ary` again.
    if !call.profile.settings.output.canaries.is_empty() {
        let unquoted: Vec<u8> = text.iter().copied().filter(|byte| !b"'\"\\".contains(byte)).collect();
        let canaries = call.redactor.scan(&unquoted).into_iter().filter(|hit| hit.class == Class::Canary);
        canaries.for_each(|hit| note(&hit, &unquoted, [0, 0]));
    }
    findings
}

fn finding(settings: &Calls, hit: &Hit, matched: &[u8], span: [usize; 2]) -> Option<Finding> {
    let kind = hit.kind.as_str();
    let by_name = "Refer to it by name, as in `\"$API_TOKEN\"`. In a fixture, use a plain placeholder.";
    let (rule, action, what, hint) = match hit.class {
        Class::Canary => (
            "canary-in-command",
            Action::Block,
            "a canary".into(),
            "This text was planted, and no task needs it. Tell the user where you found it.",
        ),
        Class::Marker => (
            "marker-in-command",
            settings.markers,
            "a redaction marker, which would replace the real value".into(),
            "The real value is still there. Change only the lines that you mean to, and leave that one alone.",
        ),
        Class::Secret if is_uncertain(kind, matched) => (
            "possible-secret-in-command",
            settings.possible_secrets,
            format!("what may be a secret ({kind})"),
            by_name,
        ),
        Class::Secret => ("secret-in-command", settings.secrets, format!("a secret ({kind})"), by_name),
        Class::Personal => (
            "personal-data-in-command",
            settings.personal,
            format!("personal data ({kind})"),
            "Leave it out, or have the program read it from a file.",
        ),
        Class::Custom => return None,
    };
    Some(Finding::new(rule, action.decision()?, format!("the command holds {what}"), hint, span))
}

fn is_uncertain(kind: &str, matched: &[u8]) -> bool {
    let has = |word: &&str| memchr::memmem::find(matched, word.as_bytes()).is_some();
    match kind {
        "known-secret" => false,
        // A key's first line alone is what one searches for.
        "private-key" => matched.len() < 100,
        _ => UNCERTAIN_KINDS.contains(&kind) || FIXTURE_WORDS.iter().any(has),
    }
}
