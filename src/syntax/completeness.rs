//! Finds where commands end, for input that arrives line by line.

use super::lexer::{Budget, Lexer};
use super::{MAX_COMMAND_BYTES, parse};

/// Whether some lines make a whole command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Completeness {
    /// Nothing but space or a comment.
    Blank,
    /// More lines are needed.
    Unfinished,
    Finished,
    /// Invalid or past a limit, whatever lines follow.
    Broken,
}

/// The first command of `lines`: how complete it is, and its length with its line end.
///
/// Reads the text once, so the time does not depend on how many lines the command has.
pub(crate) fn first_command(lines: &[u8]) -> (Completeness, usize) {
    // A comment may hold any bytes.
    let first_line = &lines[..line_end(lines, 0)];
    if first_line.ends_with(b"\n") && matches!(first_line.trim_ascii(), [] | [b'#', ..]) {
        return (Completeness::Blank, first_line.len());
    }
    let readable = readable_lines(lines);
    match scan(readable) {
        (Completeness::Finished, end) if parse(&lines[..end]).body.is_err() => (Completeness::Broken, end),
        // The command goes on into a line that cannot be read.
        (Completeness::Unfinished, _) if lines.len() > MAX_COMMAND_BYTES => {
            (Completeness::Broken, lines.len())
        }
        (Completeness::Unfinished, _) if lines[readable.len()..].contains(&b'\n') => {
            (Completeness::Broken, line_end(lines, readable.len()))
        }
        found => found,
    }
}

/// How complete the last command of `lines` is. An error in an earlier one makes all of it broken.
pub(crate) fn completeness(lines: &[u8]) -> Completeness {
    let mut rest = readable_lines(lines);
    let mut all = if rest.len() < lines.len() { Completeness::Broken } else { Completeness::Blank };
    while !rest.is_empty() && all != Completeness::Broken {
        let (this, end) = scan(rest);
        all = if this == Completeness::Blank { all } else { this };
        rest = &rest[end..];
    }
    if all == Completeness::Finished && parse(lines).body.is_err() { Completeness::Broken } else { all }
}

/// The whole lines that come before the first NUL, the first invalid byte and the size limit.
fn readable_lines(lines: &[u8]) -> &str {
    let start = &lines[..lines.len().min(MAX_COMMAND_BYTES)];
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = text.split('\0').next().unwrap_or_default();
    &text[..text.rfind('\n').map_or(0, |newline| newline + 1)]
}

/// Like `first_command`, but misses the errors that only the grammar finds.
fn scan(lines: &str) -> (Completeness, usize) {
    let mut budget = Budget::default();
    let mut lexer = Lexer::new(lines, &mut budget);
    lexer.skip_blanks();
    if lexer.eat("\n") {
        return (Completeness::Blank, lexer.at);
    }
    match lexer.skip_command() {
        Ok(true) => (Completeness::Finished, lexer.at),
        Err(fault) if lexer.at < lines.len() || fault.problem.is_limit() => {
            (Completeness::Broken, line_end(lines.as_bytes(), lexer.at))
        }
        Ok(false) | Err(_) => (Completeness::Unfinished, lines.len()),
    }
}

fn line_end(lines: &[u8], within: usize) -> usize {
    memchr::memchr(b'\n', &lines[within..]).map_or(lines.len(), |newline| within + newline + 1)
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

    #[test]
    fn the_first_command_ends_at_the_first_line_that_finishes_it() {
        let commands = [
            "a\n",
            "a &\n",
            "a |\nb\n",
            "cat <<E; b\nc\nE\n",
            "f()\n{\na\n}\n",
            "a 'b\nc' \\\nd\n",
            "((1 +\n2))\n",
        ];
        for command in commands {
            for rest in [&b""[..], b"\n", b"b\n", b"fi\n", b"'\n", b"\xff\n", b"\0\n", b"half"] {
                let lines = [command.as_bytes(), rest].concat();
                assert_eq!(first_command(&lines), (Completeness::Finished, command.len()), "{command}");
            }
        }
        assert_eq!(first_command(b" # \xe9\nb\n"), (Completeness::Blank, 5));
        assert_eq!(first_command(b"if a; then\nb\n\xff\nfi\n"), (Completeness::Broken, 15));
        assert_eq!(first_command(b"cat <<E\na\nE"), (Completeness::Unfinished, 10));
    }
}
