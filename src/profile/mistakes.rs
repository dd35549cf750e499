//! Words a mistake in a profile so that the fix is plain.

/// The candidate that is spelled most like `typed`.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed, candidate);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Adds the nearest valid name to serde's "unknown field `x`, expected one of `a`, `b`".
pub(super) fn explained(message: &str) -> String {
    let (kind, rest) = match message.strip_prefix("unknown field ") {
        Some(rest) => ("key", rest),
        None => match message.strip_prefix("unknown variant ") {
            Some(rest) => ("value", rest),
            None => return message.to_owned(),
        },
    };
    let mut quoted = rest.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let valid: Vec<&str> = quoted.collect();
    match nearest(typed, valid.iter().copied()) {
        Some(best) => {
            format!("unknown {kind} `{typed}`; did you mean `{best}`? Valid here: {}", valid.join(", "))
        }
        None => message.to_owned(),
    }
}
