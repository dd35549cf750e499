//! Detects a value that is a secret because of the name before it: `DB_PASSWORD=…`, `"apiKey": "…"`.
//!
//! Source code is full of such names, and an agent edits what it reads. So the more the text looks
//! like code, the more the value has to look like a secret.

use std::ops::Range;

use crate::output::shape::{self, is_one_of};
use crate::output::text::{Answer, MAX_SECRET, OrWait, Text};

/// The words in a name at which this detector is tried.
#[rustfmt::skip]
pub(in crate::output) const KEYWORDS: &[&str] = &[
    "password", "passwd", "passphrase", "pass", "pwd", "secret", "token", "key", "credential",
    "credentials", "auth", "cookie",
];

const MAX_NAME_PART: usize = 48;
const PASSWORDS: &[&str] = &["password", "passwd", "passphrase"];
/// Words that mean a password only as part of a longer name.
const SHORT_PASSWORDS: &[&str] = &["pass", "pwd"];
const TOKENS: &[&str] = &["secret", "token", "apikey", "secretkey", "accesskey", "privatekey"];
const VAGUE: &[&str] = &["auth", "credential", "credentials", "cookie"];
/// Words that make a name that ends in `key` a secret one, as in `api_key`.
#[rustfmt::skip]
const KEY_USES: &[&str] = &[
    "api", "access", "secret", "private", "auth", "signing", "encryption", "master", "license", "account",
    "client", "app", "application", "service", "subscription", "admin", "role", "hmac", "jwt", "consumer",
    "preshared",
];
/// Words that are ignored at the end of a name, as in `TOKEN_PROD`.
#[rustfmt::skip]
const SUFFIXES: &[&str] = &[
    "value", "base", "data", "b", "hex", "prod", "production", "staging", "dev", "test", "live", "old",
    "new",
];
/// Words that make a name no secret: public keys, and paging tokens that the next command needs.
const PUBLIC: &[&str] =
    &["public", "pub", "publishable", "next", "page", "continuation", "pagination", "idempotency", "cache"];

/// What a name says about its value.
#[derive(Clone, Copy, PartialEq)]
enum Name {
    /// A password. People choose these, so the value need not look random.
    Password,
    Token,
    /// Perhaps a secret, as with `auth`. The value must look random.
    Vague,
}

/// How an assignment is written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `NAME=value`
    Variable,
    /// `name=value`, `<name>value`
    Tight,
    /// `name = value`, `name: value`
    Spaced,
    /// `--name value`, and `password value` in a `.netrc`
    Word,
}

/// Looks for a secret assigned to the name that has `keyword` at `at`.
pub(in crate::output) fn look(text: Text, at: usize, keyword: &str) -> OrWait<Answer> {
    if !text.has_in_any_case(at, keyword.as_bytes())? {
        return Ok(Answer::Nothing);
    }
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    let keyword_end = at + keyword.len();
    if text.is(keyword_end, |next| next.is_ascii_lowercase())? {
        return Ok(Answer::Nothing);
    }
    let end = text.run(keyword_end, MAX_NAME_PART, is_name_byte)?;
    // Most are words in a sentence or a path.
    if !text
        .is(end, |next| matches!(next, b'=' | b':' | b'>' | b' ' | b'\t' | b'"' | b'\'' | b'\\' | b']'))?
    {
        return Ok(Answer::Nothing);
    }
    let mut start =
        at - text.before(at).iter().rev().take(MAX_NAME_PART).take_while(|&&b| is_name_byte(b)).count();
    let mut lead = start.checked_sub(1).map_or(b'\n', |before| text.bytes[before]);
    if lead == b'\\' && text.bytes[start] == b'n' {
        (start, lead) = (start + 1, b' ');
    }
    let written = &text.bytes[start..end];
    let Some((style, after)) = separator(text, written, lead, end)? else {
        return Ok(Answer::Nothing);
    };
    let Some(name) = classify(written, style) else {
        return Ok(Answer::Nothing);
    };
    let (span, is_quoted) = value(text, after, style, lead)?;
    // `<password>` with no closing tag is a placeholder itself.
    if text.bytes[end] == b'>' && !text.holding(span.start).has(span.end, b"</")? {
        return Ok(Answer::rejected(span));
    }
    let value = &text.bytes[span.clone()];
    Ok(Answer::judged(span, is_secret(value, name, style, is_quoted)))
}

/// Reads what follows a name. Returns the assignment's style and where its value or opening quote starts.
/// `lead` is the byte before the name.
fn separator(text: Text, name: &[u8], lead: u8, name_end: usize) -> OrWait<Option<(Style, usize)>> {
    let spaces = |from| text.run(from, 32, |byte| byte == b' ' || byte == b'\t');
    let closed = text.run(name_end, 3, |byte| matches!(byte, b'\\' | b'"' | b'\'' | b']'))?;
    let at = spaces(closed)?;
    let end = text.run(at, 3, |byte| matches!(byte, b':' | b'=' | b'>'))?;
    let after = spaces(end)?;
    let is_tight = at == name_end && after == end;
    let style = match &text.bytes[at..end] {
        // A file's name in the output of `grep`.
        b":" if lead == b'/' => return Ok(None),
        b"=" if is_tight && !name.iter().any(u8::is_ascii_lowercase) => Style::Variable,
        b"=" if is_tight => Style::Tight,
        b">" if is_tight && lead == b'<' => Style::Tight,
        b"=" | b":" | b":=" | b"=>" => Style::Spaced,
        b"" if closed == name_end && at > closed && (name.starts_with(b"--") || name == b"password") => {
            Style::Word
        }
        _ => return Ok(None),
    };
    Ok(Some((style, after)))
}

/// Whether the name says that this is a password or a token, and not something about one.
pub(in crate::output) fn is_plainly_secret(name: &[u8]) -> bool {
    matches!(classify(name, Style::Spaced), Some(Name::Password | Name::Token))
}

fn classify(name: &[u8], style: Style) -> Option<Name> {
    let mut words: Vec<&[u8]> = shape::words(name).collect();
    while words.pop_if(|word| word[0].is_ascii_digit() || is_one_of(word, SUFFIXES)).is_some() {}
    let (last, others) = words.split_last()?;
    let has = |list| others.iter().any(|word| is_one_of(word, list));
    let ends_with = |list: &[&str]| {
        list.iter().any(|end| {
            last.len() >= end.len() && last[last.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
        })
    };
    let is_in_connection_string = style == Style::Tight && last.eq_ignore_ascii_case(b"pwd");
    match () {
        () if has(PUBLIC) => None,
        () if ends_with(PASSWORDS) || is_in_connection_string => Some(Name::Password),
        () if is_one_of(last, SHORT_PASSWORDS) && !others.is_empty() => Some(Name::Password),
        () if ends_with(TOKENS) || is_one_of(last, &["key"]) && has(KEY_USES) => Some(Name::Token),
        () if is_one_of(last, VAGUE) => Some(Name::Vague),
        () if style == Style::Variable && crate::profile::is_secret_name(&String::from_utf8_lossy(name)) => {
            Some(Name::Vague)
        }
        () => None,
    }
}

/// Returns the span of the value that starts at `at`, without its quotes, and whether it was quoted.
fn value(text: Text, at: usize, style: Style, lead: u8) -> OrWait<(Range<usize>, bool)> {
    // In JSON inside JSON, the quotes are escaped.
    let is_nested = text.has(at, b"\\\"")?;
    let opening = at + usize::from(is_nested);
    let Some(quote) = text.get(opening)?.filter(|byte| b"\"'".contains(byte)) else {
        // On a line of its own, a value ends only where the line does.
        let ends: &[u8] = match (style, lead) {
            (Style::Variable, b'\n' | 0) => b"\"'`\\",
            (Style::Spaced | Style::Word, _) => b"\"'`\\,;",
            _ => b"\"'`\\,;&<)",
        };
        let end = text.holding(at).run(at, MAX_SECRET, |byte| byte > b' ' && !ends.contains(&byte))?;
        return Ok((at..end, false));
    };
    let (start, text) = (opening + 1, text.holding(opening + 1));
    let lowest = if style == Style::Variable && !b"\"'`".contains(&lead) { b' ' } else { b'!' };
    let mut end = start;
    while end - start < MAX_SECRET {
        match text.get(end)? {
            Some(byte) if byte == quote || is_nested && byte == b'\\' => break,
            Some(b'\\') if text.is(end + 1, |byte| byte > b' ')? => end += 2,
            Some(byte) if byte >= lowest => end += 1,
            // A sentence, or the quote closed a string that held the name.
            Some(b' ') => return Ok((start..start, true)),
            _ => break,
        }
    }
    Ok((start..end, true))
}

fn is_secret(value: &[u8], name: Name, style: Style, is_quoted: bool) -> bool {
    if value.len() < 6
        || shape::is_placeholder(value)
        || shape::is_path(value)
        || is_version_or_address(value)
    {
        return false;
    }
    if !is_quoted && is_expression(value, style) {
        return false;
    }
    if shape::is_generated(value) && (value.len() >= 16 || name == Name::Password) {
        return true;
    }
    let is_template = value.iter().any(|byte| b"{}\\".contains(byte)) || b"+,.)%".contains(&value[0]);
    let is_chosen = shape::is_mixed(value) && !is_template;
    match (name, style) {
        (Name::Vague, _) => false,
        (Name::Password, Style::Variable) => !is_template,
        (Name::Token, Style::Variable) => {
            value.len() >= 8 && !is_template && value.iter().any(u8::is_ascii_alphabetic)
        }
        (Name::Password, Style::Word) => {
            is_chosen && value.len() >= 8 && value.iter().any(u8::is_ascii_digit)
        }
        (Name::Password, _) => is_chosen,
        (Name::Token, _) => {
            is_chosen && value.len() >= 16 && value.iter().any(u8::is_ascii_digit) && style != Style::Word
        }
    }
}

/// Whether `value` is a version, a URL or a digest, as follows a package's name in a manifest or a lock
/// file.
fn is_version_or_address(value: &[u8]) -> bool {
    let number = &value[value.iter().take_while(|byte| b"^~<>=v".contains(byte)).count()..];
    let digits = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_version =
        (1..=4).contains(&digits) && matches!(number[digits..], [b'.', b'0'..=b'9' | b'x' | b'*', ..]);
    let prefixes = ["npm:", "workspace:", "github:", "file:", "arn:", "sha256:", "sha256-", "sha512-"];
    is_version
        || shape::contains(value, "://")
        || prefixes.iter().any(|prefix| value.starts_with(prefix.as_bytes()))
}

/// Whether an unquoted value is code: a call, an index, a path through modules or fields, or a name made of
/// words.
fn is_expression(value: &[u8], style: Style) -> bool {
    let sigils = value.iter().take_while(|byte| b"&*!@:".contains(byte)).count();
    let value = &value[sigils..];
    let is_name_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    let (name, rest) = value.split_at(value.iter().take_while(|byte| is_name_byte(byte)).count());
    if name.first().is_some_and(u8::is_ascii_digit)
        || name.split(|byte| b"_.".contains(byte)).any(shape::is_generated)
    {
        return false;
    }
    let is_compound = name.iter().any(|byte| b"_.".contains(byte));
    match rest {
        [b'(' | b'[' | b'<' | b'{', ..]
        | [b':', b':', ..]
        | [b'-', b'>', ..]
        | [b'!', b'(' | b'[', ..]
        | [b'?', b'.', ..] => true,
        [] | [b')' | b'}' | b']' | b'?' | b':' | b'>' | b'|', ..] => match style {
            // `PASSWORD=DB_PASSWORD` and `PASSWORD=settings.password` are arguments in code.
            Style::Variable => {
                is_compound
                    && !shape::is_mixed(name)
                    && (name.contains(&b'.') || !name.iter().any(u8::is_ascii_lowercase))
            }
            // `*const`, `&mut`
            _ if sigils > 0 && !shape::is_mixed(name) => true,
            _ => is_compound || !rest.is_empty() || is_numbered_name(name) || is_camel_case(name),
        },
        _ => false,
    }
}

/// Whether `name` is an identifier with a digit, such as `password2` or `Utf8String`, and not a password
/// such as `hunter2`.
fn is_numbered_name(name: &[u8]) -> bool {
    let is_short_number = |word: &[u8]| !word[0].is_ascii_digit() || word.len() == 1;
    let is_telling = |word| {
        is_one_of(word, &["password", "passwd", "pass", "pwd", "string", "str", "utf", "argon", "arg"])
    };
    shape::words(name).all(is_short_number) && shape::words(name).any(is_telling)
}

/// Whether `name` is an identifier such as `Ed25519PrivateKey`. A password tends to end in its digits, or
/// to have them inside a word.
fn is_camel_case(name: &[u8]) -> bool {
    let later_words = || shape::words(name).skip(1);
    later_words().all(|word| !word[0].is_ascii_lowercase())
        && later_words().last().is_some_and(|last| last.len() >= 3 && last[0].is_ascii_uppercase())
}
