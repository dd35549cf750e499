//! Reads an account's `authorized_keys` files, for the options that `doctor --login` checks.

use std::io;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::account::Account;
use crate::paths::read_small;

/// One line of an `authorized_keys` file.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Key {
    /// Counted from 1.
    pub(super) line: usize,
    /// The value of its `command="…"` option.
    pub(super) command: Option<String>,
    /// Whether it has `cert-authority`. Each certificate that it signs may force a command of its own.
    pub(super) is_authority: bool,
}

/// The path that one word of `AuthorizedKeysFile` names for this account.
pub(super) fn expand(word: &str, Account(user): &Account) -> PathBuf {
    let (home, uid) = (user.dir.to_string_lossy(), user.uid.to_string());
    let expand = |part: &str| part.replace("%U", &uid).replace("%u", &user.name).replace("%h", &home);
    user.dir.join(word.split("%%").map(expand).collect::<Vec<_>>().join("%"))
}

/// The files that `AuthorizedKeysFile` may name, given its value as `sshd -T` prints it.
pub(super) fn files(setting: &str, account: &Account) -> Vec<PathBuf> {
    // `sshd -T` prints no quotes, so any run of words may be one path with spaces in it.
    let words: Vec<&str> = setting.split(' ').collect();
    let runs = (1..=words.len()).flat_map(|length| words.windows(length)).map(|run| run.join(" "));
    runs.filter(|run| run != "none").flat_map(|run| matches(&expand(&run, account))).collect()
}

/// Expands wildcards, as sshd does from version 10.
fn matches(pattern: &Path) -> Vec<PathBuf> {
    pattern.iter().fold(vec![PathBuf::new()], |directories, part| {
        let wildcard = part.to_str().filter(|part| part.contains(['*', '?', '[']));
        let Some(glob) = wildcard.and_then(|part| Glob::new(part).ok()) else {
            return directories.iter().map(|directory| directory.join(part)).collect();
        };
        let (glob, entries) = (glob.compile_matcher(), directories.iter().flat_map(|path| path.read_dir()));
        let is_match =
            |entry: &std::fs::DirEntry| entry.file_name() == part || glob.is_match(entry.file_name());
        entries.flatten().flatten().filter(is_match).map(|entry| entry.path()).collect()
    })
}

/// The keys in a file. A missing file has none.
pub(super) fn read(path: &Path) -> io::Result<Vec<Key>> {
    let real = match path.canonicalize() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        real => real?,
    };
    let status = real.metadata()?;
    // sshd takes keys only from a regular file.
    if !status.is_file() {
        return Ok(Vec::new());
    }
    match read_small(&real).filter(|bytes| bytes.len() as u64 >= status.len()) {
        Some(bytes) => Ok(parse(&String::from_utf8_lossy(&bytes))),
        None => Err(io::Error::other("it is unreadable, or over 16 MiB")),
    }
}

fn parse(text: &str) -> Vec<Key> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let key = |(text, line): (&str, usize)| {
        let options = options(text);
        let command = options.iter().find_map(|option| {
            option.split_once('=').filter(|(name, _)| name.eq_ignore_ascii_case("command"))
        });
        Key {
            line,
            command: command.map(|(_, value)| value.into()),
            is_authority: options.iter().any(|option| option.eq_ignore_ascii_case("cert-authority")),
        }
    };
    lines.filter(|(text, _)| !text.is_empty() && !text.starts_with('#')).map(key).collect()
}

/// Splits a line's first field at its commas, and removes the quotes.
/// For a key without options, that field is the key's type, which no option is named after.
fn options(line: &str) -> Vec<String> {
    let (mut options, mut current, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next_if_eq(&'"').is_some() => current.push('"'),
            '"' => is_quoted = !is_quoted,
            ',' if !is_quoted => options.push(std::mem::take(&mut current)),
            ' ' | '\t' if !is_quoted => break,
            _ => current.push(character),
        }
    }
    options.push(current);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_only_among_the_options() {
        for (line, command) in [
            (r#"command="a b" ssh-ed25519 AAAA"#, Some("a b")),
            ("\u{feff} \trestrict,COMMAND=\"a\"\tssh-rsa AAAA\r\n", Some("a")),
            (r#"from="a,b c",command="echo \"x, y\" z=1",no-pty ssh-rsa AAAA"#, Some(r#"echo "x, y" z=1"#)),
            (r#"command="" ssh-rsa AAAA"#, Some("")),
            (r#"ssh-ed25519 AAAA was command="a""#, None),
            (r#"environment="A=,command=\"a\"" ssh-rsa AAAA"#, None),
            (r#"  #restrict,command="a" ssh-rsa AAAA"#, None),
        ] {
            assert_eq!(parse(line).pop().and_then(|key| key.command).as_deref(), command, "{line}");
        }
    }

    #[test]
    fn comments_and_blank_lines_count_in_line_numbers() {
        let keys = parse("# ours\r\n\r\nCert-Authority ssh-rsa AAAA");
        assert_eq!(keys, [Key { line: 3, command: None, is_authority: true }]);
    }
}
