//! The format of GITHUB_ENV, GITHUB_OUTPUT and GITHUB_STATE: `NAME=VALUE`, or a `NAME<<END` block.

/// Reads the names and values. An error gives a line's number but not its text, which may be a secret.
pub(super) fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut entries, mut lines) = (Vec::new(), text.split('\n').zip(1..));
    while let Some((line, number)) = lines.find(|(line, _)| !line.is_empty()) {
        let (name, value) = match line.split_once("<<").filter(|(name, _)| !name.contains('=')) {
            Some((name, end)) => {
                let mut body = Vec::new();
                let is_ended = lines.any(|(line, _)| {
                    body.extend((line != end).then_some(line));
                    line == end
                });
                if end.is_empty() || !is_ended {
                    return Err(format!("the block that starts on its line {number} has no end"));
                }
                (name, body.join("\n"))
            }
            None => (line.split_once('=').map(|(name, value)| (name, value.to_owned())))
                .ok_or_else(|| format!("its line {number} is neither NAME=VALUE nor NAME<<END"))?,
        };
        if name.is_empty()
            || name.contains(crate::printable::is_unprintable)
            || name.ends_with('<')
            || value.contains('\0')
        {
            return Err(format!("its line {number} has no proper name, or a NUL byte"));
        }
        entries.push((name.to_owned(), value));
    }
    Ok(entries)
}

/// Formats one entry. A block ends with a random word, chosen after the step, so a value cannot add entries.
pub(super) fn render(name: &str, value: &str) -> String {
    if !value.contains(['\n', '\r']) {
        return format!("{name}={value}\n");
    }
    let end = uuid::Uuid::new_v4().simple();
    format!("{name}<<{end}\n{value}\n{end}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_rendered_is_read_back_as_one_entry() {
        for value in ["", "a=b", "a<<b", "a\nB=c", "\n", "a\r\nEOF\r\nB=c", "EOF\n"] {
            assert_eq!(parse(&render("A", value)), Ok(vec![("A".into(), value.into())]), "{value:?}");
        }
    }

    #[test]
    fn what_the_runner_would_reject_is_rejected() {
        for text in ["A", "=b", "A<<\n\n", "<<E\nE", "A<<E\nb", "A<<E\nb\nE ", "A=\0", "A\rB=c"] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
