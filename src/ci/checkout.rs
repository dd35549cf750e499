//! Finds the tokens that a runner's checkout leaves in git's settings, so that they can be redacted.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::paths::read_small;

/// How many tokens are taken from one file. A command can write the file, and each value makes redaction
/// slower.
const MAX_TOKENS: usize = 32;

/// The tokens in the repository's own `.git/config`.
pub(super) fn tokens(workspace: &Path) -> Vec<String> {
    tokens_in(&workspace.join(".git/config"))
}

/// The tokens in a git config file: those in an `extraheader`, both as sent and decoded, and passwords in
/// URLs.
pub(super) fn tokens_in(config: &Path) -> Vec<String> {
    let config = read_small(config).unwrap_or_default();
    let password = |login: &str| Some(login.split_once(':')?.1.to_owned());
    let in_line = |line: &str| {
        let is_header = line.to_ascii_lowercase().contains("authorization:");
        let sent = line.trim_end().trim_end_matches('"').rsplit(' ').next().filter(|_| is_header);
        let decoded = sent.and_then(|sent| String::from_utf8(BASE64_STANDARD.decode(sent).ok()?).ok());
        let login = line.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
        [
            decoded.as_deref().and_then(password),
            sent.map(String::from),
            login.and_then(|(login, _)| password(login)),
        ]
    };
    String::from_utf8_lossy(&config).lines().flat_map(in_line).flatten().take(MAX_TOKENS).collect()
}
