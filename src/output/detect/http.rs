//! Detects credentials in URLs and in authorization headers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::output::shape;
use crate::output::text::{Answer, MAX_SECRET, OrWait, Text};

const MAX_USER: usize = 256;
const MAX_PASSWORD: usize = 2048;
#[rustfmt::skip]
const SCHEMES: &[&str] = &[
    "bearer", "basic", "token", "apikey", "api-key", "key", "bot", "oauth", "negotiate", "ntlm", "ssws",
    "splunk",
];

fn is_in_url(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'"' | b'\'' | b'`' | b'<' | b'>' | b'\\')
}

/// Finds the password in `scheme://user:password@host`, or a token in the user's place. `at` is the
/// position of `://`.
pub(in crate::output) fn url_password(text: Text, at: usize, separator: &str) -> OrWait<Answer> {
    if !text.has(at, separator.as_bytes())? {
        return Ok(Answer::Nothing);
    }
    let user = at + separator.len();
    let text = text.holding(user);
    let user_end = text.run(user, MAX_USER, |byte| {
        is_in_url(byte) && !matches!(byte, b':' | b'/' | b'?' | b'#' | b'[' | b',')
    })?;
    let name = text.bytes[user..user_end].split(|&byte| byte == b'@').next().unwrap_or_default();
    let is_token = name.len() >= 20 && !name.contains(&b'.') && shape::is_generated(name);
    if is_token && user + name.len() < user_end {
        return Ok(Answer::Match(user..user + name.len()));
    }
    if !text.has(user_end, b":")? {
        return Ok(Answer::Nothing);
    }
    let start = user_end + 1;
    let Some(end) = password_end(text, start)? else {
        return Ok(Answer::Nothing);
    };
    let password = &text.bytes[start..end];
    Ok(match shape::is_placeholder(password) {
        true if is_token => Answer::Match(user..user_end),
        is_placeholder => Answer::judged(start..end, !is_placeholder),
    })
}

/// Returns the position of the `@` that ends a URL's password: the last one before the path, since people
/// leave `@`, `/` and `#` in passwords unescaped.
fn password_end(text: Text, start: usize) -> OrWait<Option<usize>> {
    let after_digits = text.run(start, 5, |byte| byte.is_ascii_digit())?;
    if after_digits > start && text.is(after_digits, |byte| b"/?#,".contains(&byte))? {
        return Ok(None);
    }
    let mut last = None;
    for at in start..start + MAX_PASSWORD {
        match text.get(at)? {
            // An image's digest follows its tag.
            Some(b'@') if text.has(at, b"@sha256:")? => break,
            Some(b'@') if text.bytes[at - 1] != b'/' => last = Some(at),
            Some(b'?' | b',') if last.is_some() => break,
            Some(b'/' | b'#') if last.is_some_and(|last| is_plainly_host(&text.bytes[last..at])) => break,
            Some(b'/') if b":}".contains(&text.bytes[at - 1]) => break,
            Some(byte) if is_in_url(byte) => {}
            _ => break,
        }
    }
    Ok(last)
}

fn is_plainly_host(name: &[u8]) -> bool {
    name.len() > 8 || name.iter().any(|byte| b".:".contains(byte))
}

/// Finds the credential in `Authorization: scheme value`, as a header or as a field in JSON or code.
pub(in crate::output) fn authorization(text: Text, at: usize, keyword: &str) -> OrWait<Answer> {
    if !text.has_in_any_case(at, keyword.as_bytes())? {
        return Ok(Answer::Nothing);
    }
    let name_end = at + keyword.len();
    let first = text.run(name_end, 12, |byte| b"\"'\\:=>[], \t".contains(&byte))?;
    if !text.bytes[name_end..first].iter().any(|byte| b":=,".contains(byte)) {
        return Ok(Answer::Nothing);
    }
    let first_end = text.holding(first).run(first, MAX_SECRET, shape::is_token_byte)?;
    let scheme = &text.bytes[first..first_end];
    if !shape::is_one_of(scheme, SCHEMES) {
        return Ok(Answer::judged(first..first_end, scheme.len() >= 20 && shape::is_generated(scheme)));
    }
    let start = text.run(first_end, 4, |byte| byte == b' ')?;
    let end = credential_end(text, start)?;
    let value = &text.bytes[start..end];
    let is_secret = match scheme.eq_ignore_ascii_case(b"basic") && is_user_and_password(value) {
        true => true,
        false => {
            value.len() >= 8
                && !shape::is_placeholder(value)
                && (shape::is_mixed(value) || shape::is_generated(value))
        }
    };
    Ok(Answer::judged(start..end, is_secret))
}

/// Finds the token in `Bearer value`, where no header's name precedes it.
pub(in crate::output) fn bearer(text: Text, at: usize, keyword: &str) -> OrWait<Answer> {
    if !text.has_in_any_case(at, keyword.as_bytes())? {
        return Ok(Answer::Nothing);
    }
    let start = at + keyword.len();
    let end = credential_end(text, start)?;
    Ok(Answer::judged(start..end, end - start >= 16 && shape::is_generated(&text.bytes[start..end])))
}

fn credential_end(text: Text, start: usize) -> OrWait<usize> {
    text.holding(start).run(start, MAX_SECRET, |byte| shape::is_token_byte(byte) || b":%|!".contains(&byte))
}

fn is_user_and_password(encoded: &[u8]) -> bool {
    let unpadded = encoded.split(|&byte| byte == b'=').next().unwrap_or_default();
    STANDARD_NO_PAD
        .decode(unpadded)
        .is_ok_and(|decoded| str::from_utf8(&decoded).is_ok_and(|pair| pair.contains(':')))
}
