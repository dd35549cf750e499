//! Whether the lines read so far are a whole command, for input that arrives line by line.

use super::{Fault, Problem, parse};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Completeness {
    /// Nothing but space or a comment.
    Blank,
    Unfinished,
    Finished,
    /// An error, or past a limit, whatever follows.
    Broken,
}

/// Asks the parser what it makes of one more character, which is an error only where nothing is open.
pub(crate) fn completeness(lines: &[u8]) -> Completeness {
    if matches!(lines.trim_ascii(), [] | [b'#', ..]) {
        return Completeness::Blank;
    }
    let fault_with = |more: &[u8]| parse(&[lines, more].concat()).body.err();
    let is_closed = || matches!(fault_with(b")"), Some(Fault { problem: Problem::Syntax(what), .. }) if what.contains("closes nothing"));
    match fault_with(b"").map(|fault| fault.problem) {
        // A here-document or a continued line takes the `;` in.
        None if fault_with(b";").is_some() => Completeness::Finished,
        None => Completeness::Unfinished,
        Some(Problem::Syntax(what)) if what.contains("must follow") || what.contains("has no body") => {
            Completeness::Unfinished
        }
        Some(Problem::Syntax(what)) if !what.contains("has no target") && !is_closed() => {
            Completeness::Unfinished
        }
        Some(_) => Completeness::Broken,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_finished_where_bash_would_run_or_reject_it() {
        for text in ["ls", "a &", "if a; then\nb\nfi", "cat <<E\n)\nE", "a # \\"] {
            assert_eq!(completeness(format!("{text}\n").as_bytes()), Completeness::Finished, "{text}");
        }
        for text in ["fi", "a )", "if a; fi", "a >"] {
            assert_eq!(completeness(format!("{text}\n").as_bytes()), Completeness::Broken, "{text}");
        }
        for text in [
            "a \\",
            "a |",
            "a &&",
            "if a; then",
            "f()",
            "f() {",
            "(a",
            "a $(b",
            "a 'b",
            "a \"b",
            "a=(1",
            "[[ a",
            "case a in a) b;;",
            "cat <<E",
            "cat <<E\nrm -rf x",
            "cat <<E &&\nx\nE",
            "for a in b; do c",
            "x=$(cat <<E\n)",
        ] {
            assert_eq!(completeness(format!("{text}\n").as_bytes()), Completeness::Unfinished, "{text}");
        }
    }
}
