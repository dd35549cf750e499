//! The format of GITLAB_ENV: one `NAME=VALUE` on each line.

use std::collections::BTreeMap;

/// Reads each name and its last value. An error gives a line's number but not its text, which may be a secret.
pub(super) fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let entry = |(line, number): (&str, usize)| match line.split_once('=') {
        Some((name, value)) if is_name(name) && !value.contains('\0') => Ok((name.into(), value.into())),
        _ => Err(format!("its line {number} is not NAME=VALUE")),
    };
    lines.map(entry).collect::<Result<BTreeMap<String, String>, _>>().map(Vec::from_iter)
}

pub(super) fn render(entries: &[(&str, &str)]) -> String {
    entries.iter().map(|(name, value)| format!("{name}={value}\n")).collect()
}

/// Whether this is a plain variable name. The runner gives each line to the shell's `export`, where
/// `NAME+` appends, and a subscript can run a command.
fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_people_write_them() {
        let entries = [("A", "b=c d"), ("_e", "")].map(|(name, value)| (name.into(), value.into()));
        assert_eq!(parse("A=old\n\n  A=b=c d \r\n\r\n_e="), Ok(entries.into()));
    }

    #[test]
    fn anything_but_a_plain_assignment_is_rejected() {
        for text in ["A", "=b", "1A=b", "A+=b", "A[0]=b", "-f=b", "export A=b", "A<<E\nb\nE", "A=\0"] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
