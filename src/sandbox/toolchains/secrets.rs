//! Takes the secrets out of one setting. What is in doubt goes too.

use std::path::Path;

use crate::output::is_lone_token;

/// Stands for a token in a URL. The URL stays, or the tool would fall back to its public index.
const REMOVED: &str = "REMOVED-BY-WARDSH";
/// Parts of a name that mark a secret.
const SECRET_PARTS: &[&str] =
    &["token", "passw", "passphrase", "secret", "credential", "apikey", "bearer", "authoriz", "cookie"];
/// Whole words of a name that mark a secret.
const SECRET_WORDS: &[&str] = &["auth", "key", "keyfile", "pass", "pw", "pwd", "pat", "otp", "jwt", "pin"];
/// Ends of a name that mark a secret, as in `accessKey`.
const SECRET_ENDS: &[&str] = &["auth", "key", "pass", "pw", "pwd"];
/// Settings that lead past wardsh's proxy, out of the workspace's cache, or to a private key.
const UNUSABLE_PARTS: &[&str] = &["proxy", "header", "certfile", "clientcert", "sslcert", "sslkey"];
const UNUSABLE_NAMES: &[&str] = &["cache", "cachedir", "storedir", "statedir", "logsdir", "log", "tmp"];

/// The value of a setting as commands may see it. `None` if the whole setting is left out.
pub(super) fn cleaned(name: &str, value: &str) -> Option<String> {
    let letters = letters(name);
    let is_unusable = UNUSABLE_PARTS.iter().any(|part| letters.contains(part))
        || UNUSABLE_NAMES.contains(&letters.as_str());
    if is_unusable || names_secret(name) || holds_token(name) { None } else { cleaned_value(value) }
}

/// `value` with its URLs cleaned. `None` if the rest of it may hold a secret.
pub(super) fn cleaned_value(value: &str) -> Option<String> {
    if value.len() > 1 && value.starts_with('/') && Path::new(value).exists() {
        return Some(value.into());
    }
    let mut result = String::new();
    for word in value.split_inclusive(char::is_whitespace) {
        match word.split_once("://") {
            Some((before, _)) if holds_token(before) => return None,
            Some(_) => result += &cleaned_urls(word),
            // A login with no scheme, a token, or a word that announces one, as in `--password X`.
            None if word.split_once('@').is_some_and(|(login, _)| login.contains(':')) => return None,
            None if holds_token(word) || announces_secret(word, value) => return None,
            None => result += word,
        }
    }
    // A blank in a password would have split its URL.
    let has_split_login = value.contains("://")
        && value.split_whitespace().any(|word| !word.contains("://") && word.contains('@'));
    (!has_split_login).then_some(result)
}

fn announces_secret(word: &str, value: &str) -> bool {
    let is_label = word.len() < value.len() || word.contains(['=', ':']);
    is_label && (names_secret(word) || ["-u", "--user"].contains(&word.trim()) && value.contains(':'))
}

/// A name in lower case, with no punctuation.
fn letters(name: &str) -> String {
    name.to_ascii_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}

fn names_secret(name: &str) -> bool {
    let letters = letters(name);
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    SECRET_PARTS.iter().any(|part| letters.contains(part))
        || SECRET_ENDS.iter().any(|end| letters.ends_with(end))
        || words.any(|word| SECRET_WORDS.iter().any(|secret| word.eq_ignore_ascii_case(secret)))
}

fn holds_token(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c)).any(is_lone_token)
}

/// Cleans a word that holds one URL, or several with `,` or `|` between them.
fn cleaned_urls(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.into() };
    let next = rest.find("://").and_then(|at| rest[..at].rfind([',', '|']));
    let (url, others) = rest.split_at(next.unwrap_or(rest.trim_end().trim_end_matches(['"', '\'']).len()));
    // A password may hold an unescaped `/`, and a path may hold `/@scope` or `feed@view`.
    let authority = url.split('/').next().unwrap_or(url);
    let after_host = authority.rsplit_once(']').map_or(authority, |(_, port)| port);
    let has_password = after_host.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let login_end = authority.rfind('@').or_else(|| url.rfind('@').filter(|_| has_password));
    let (login, address) = url.split_at(login_end.map_or(0, |at| at + 1));
    let is_account = scheme.ends_with("ssh") && !login.contains(':') && !holds_token(login);
    let (address, query) =
        address.split_once('?').map_or((address, None), |(path, query)| (path, Some(query)));
    let mut parts: Vec<&str> = address.split('/').collect();
    for part in
        parts.iter_mut().skip(1).filter(|part| holds_token(part) || part.contains(':') && part.contains('@'))
    {
        *part = REMOVED;
    }
    let query = query.map(|_| format!("?{REMOVED}")).unwrap_or_default();
    format!(
        "{scheme}://{}{}{query}{}",
        if is_account { login } else { "" },
        parts.join("/"),
        cleaned_urls(others)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_logins_and_tokens() {
        for (value, expected) in [
            ("https://me:hunter2@a.example/simple", "https://a.example/simple"),
            ("https://hunter2@a.example:8443/", "https://a.example:8443/"),
            ("https://me@corp.example:hun@ter2@a.example/", "https://a.example/"),
            ("https://me:hun/ter2@a.example/x", "https://a.example/x"),
            ("a=https://u:p@a.example/ b=http://u:p@b.example", "a=https://a.example/ b=http://b.example"),
            (
                "https://u:p@a.example,https://u:p@b.example,direct",
                "https://a.example,https://b.example,direct",
            ),
            ("\"https://u:p@a.example/\"", "\"https://a.example/\""),
            ("https://a.example/x?sig=hunter2", "https://a.example/x?REMOVED-BY-WARDSH"),
            ("https://a.example/q8Zk3Lx0Pw7Vb2Nd/simple", "https://a.example/REMOVED-BY-WARDSH/simple"),
        ] {
            assert_eq!(cleaned_value(value).as_deref(), Some(expected));
        }
    }

    #[test]
    fn ordinary_settings_stay() {
        for (name, value) in [
            ("registry", "http://[::1]:4873/@scope/"),
            ("registry", "https://a.example/feed@Release/npm/"),
            ("insteadof", "ssh://git@a.example/"),
            ("insteadof", "git@a.example:"),
            ("init-author-email", "me@a.example"),
            ("keyring-provider", "subprocess"),
            ("org.gradle.jvmargs", "-Xmx2g -XX:MaxMetaspaceSize=512m -Dfile.encoding=UTF-8"),
        ] {
            assert_eq!(cleaned(name, value).as_deref(), Some(value), "{name}");
        }
    }

    #[test]
    fn secrets_go_by_name_or_by_value() {
        for (name, value) in [
            ("_authToken", "hunter2"),
            ("_AUTH", "hunter2"),
            ("accessKey", "hunter2"),
            ("https-proxy", "http://a.example"),
            ("anything", "q8Zk3Lx0Pw7Vb2NdT5"),
            ("jvmargs", "-Xmx1g -Ddb.password=hunter2"),
            ("up", "!tool --token hunter2"),
            ("up", "!curl -u me:hunter2 a.example"),
            ("host", "me:hunter2@a.example"),
            ("url", "https://me:hun ter2@a.example/"),
        ] {
            assert_eq!(cleaned(name, value), None, "{name} = {value}");
        }
    }
}
