//! Reads the assignments in a `.env` file.
//!
//! Loaders disagree on quotes, escapes and comments, and any of them may be the one that prints a
//! value. So this yields every plausible reading, and no line can spoil the next.

use std::borrow::Cow;

const MAX_QUOTED: usize = 16 << 10;

/// Yields each name with its value, once for each way that the value can be read.
pub(super) fn assignments(text: &str) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    let mut offset = 0;
    text.split_inclusive(['\n', '\r']).flat_map(move |line| {
        let start = offset;
        offset += line.len();
        let assignment = line.find(['=', ':']).and_then(|at| {
            let value = line[at + 1..].trim_start();
            let from_value = &text[start + line.len() - value.len()..];
            Some((name(&line[..at])?, readings(value.trim_end(), from_value)))
        });
        assignment.into_iter().flat_map(|(name, values)| values.into_iter().map(move |value| (name, value)))
    })
}

/// Returns the variable's name from the left side of an assignment. Taking the last word skips `export`,
/// and the `#` before a secret that was commented out.
fn name(left: &str) -> Option<&str> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    left.trim_end()
        .trim_end_matches(['"', '\''])
        .rsplit(|c| !is_name(c))
        .next()
        .filter(|name| !name.is_empty())
}

/// Returns each way that a loader may read `value`. `from_value` is the text from the value to the end of
/// the file, since quotes may span lines.
fn readings<'a>(value: &'a str, from_value: &'a str) -> Vec<Cow<'a, str>> {
    let Some(quote) = value.chars().next().filter(|first| "\"'`".contains(*first)) else {
        let uncommented = value.split(" #").next().unwrap_or(value);
        let uncommented = uncommented.split("\t#").next().unwrap_or(uncommented).trim_end();
        let before_hash = uncommented.split_once('#').map(|(before, _)| before);
        return [uncommented].into_iter().chain(before_hash).map(Cow::from).collect();
    };
    let inside = &from_value[1..];
    let mut is_escaped = false;
    let closing = inside.bytes().take(MAX_QUOTED).position(|byte| {
        let closes = byte == quote as u8 && !is_escaped;
        is_escaped = quote == '"' && byte == b'\\' && !is_escaped;
        closes
    });
    let quoted = closing.map_or(&value[1..], |end| &inside[..end]);
    let mut readings = vec![Cow::from(quoted)];
    if let Some((first_line, _)) = quoted.split_once(['\r', '\n']) {
        readings.extend([first_line.into(), quoted.replace("\r\n", "\n").into()]);
    }
    if quoted.contains('\\') {
        readings.push(unescaped(quoted).into());
    }
    readings
}

fn unescaped(quoted: &str) -> String {
    let mut characters = quoted.chars();
    std::iter::from_fn(|| match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    })
    .collect()
}
