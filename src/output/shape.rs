//! Tells values that look like secrets from words, names, paths and placeholders.

/// Default and example values, which are too common in ordinary text to be treated as secrets.
#[rustfmt::skip]
const COMMON: &[&str] = &[
    "pass", "passwd", "password", "passphrase", "pwd", "pw", "secret", "token", "key", "apikey", "admin",
    "root", "user", "username", "guest", "test", "testing", "foo", "bar", "baz", "true", "false", "none",
    "null", "undefined", "default", "required", "optional", "enabled", "disabled", "string", "localhost",
    "development", "production", "staging", "postgres", "postgresql", "mysql", "mariadb", "mongodb",
    "redis", "rabbitmq", "minioadmin", "x-oauth-basic", "not-needed", "unused",
];

#[rustfmt::skip]
const PLACEHOLDER_PARTS: &[&str] = &[
    "example", "placeholder", "changeme", "change-me", "change_me", "replaceme", "replace-me", "replace_me",
    "your-", "your_", "-here", "_here", "redacted", "dummy",
];

/// For each letter, those that usually follow it in technical English: under half of all pairs.
#[rustfmt::skip]
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy", "aceijlorsuy", "acehiklmorstuy", "adeilorstu", "abcdefgilmnopqrstuvwxy", "adefilorstuy",
    "aeghilnorsu", "aeiortu", "abcdefglmnoprstvxz", "aeosu", "aeils", "acdeilopstuvy", "abdeilmopsuy",
    "acdefgiklnopstuvy", "abcdfgiklmnoprstuvw", "aehiloprstuy", "u", "abcdefgiklmnoprstuvwy", "acdefghiklmopstuwy",
    "acdefhilmnoprstuwy", "abcdefgilmnoprst", "aeio", "aehinors", "aceipt", "imnopst", "ei",
];

/// Whether `byte` can be part of base64, base64url or a dotted token.
pub(super) fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'+' | b'/' | b'=' | b'~')
}

pub(super) fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

/// Whether `value` contains `part`, ignoring ASCII case.
pub(super) fn contains(value: &[u8], part: &str) -> bool {
    value.windows(part.len()).any(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}

/// Splits a name into words: at punctuation, between letters and digits, and where the case changes in
/// `camelCase` and `APIKey`.
pub(super) fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(u8::is_ascii_alphanumeric)?..];
        let run =
            |from: usize, class: fn(&u8) -> bool| from + rest[from..].iter().take_while(|b| class(b)).count();
        let length = match run(0, u8::is_ascii_uppercase) {
            0 if rest[0].is_ascii_digit() => run(0, u8::is_ascii_digit),
            capitals @ (0 | 1) => run(capitals, u8::is_ascii_lowercase),
            capitals => capitals - usize::from(rest.get(capitals).is_some_and(u8::is_ascii_lowercase)),
        };
        rest.split_off(..length)
    })
}

fn is_pronounceable(word: &[u8]) -> bool {
    let is_usual = |pair: &[u8]| {
        let followers = FOLLOWERS.get(usize::from(pair[0].to_ascii_lowercase().wrapping_sub(b'a')));
        followers.is_some_and(|followers| followers.as_bytes().contains(&pair[1].to_ascii_lowercase()))
    };
    // Words that are run together have odd pairs at their seams.
    word.len() >= 3 && word.windows(2).filter(|pair| !is_usual(pair)).count() <= word.len() / 7
}

/// Whether this looks drawn at random, rather than made of words, numbers and abbreviations.
pub(super) fn is_generated(value: &[u8]) -> bool {
    let (mut total, mut pronounceable, mut pieces, mut digits) = (0, 0, 0usize, 0);
    for word in words(value) {
        total += word.len();
        pieces += 1;
        pronounceable += if is_pronounceable(word) { word.len() } else { 0 };
        digits += if word[0].is_ascii_digit() { word.len() } else { 0 };
    }
    let groups = || value.split(|byte| !byte.is_ascii_alphanumeric()).filter(|group| !group.is_empty());
    let changes = pieces.saturating_sub(groups().count());
    let variety = value.iter().fold(0u128, |seen, byte| seen | 1 << (byte & 127)).count_ones();
    let is_choppy = changes >= 4 && changes * 5 >= total && pronounceable * 4 < total * 3;
    let is_unreadable = pronounceable * 2 < total && groups().any(|group| group.len() >= 12);
    let is_hex = value.len() >= 16 && value.iter().all(u8::is_ascii_hexdigit);
    total >= 12 && variety >= 6 && digits < total && (is_choppy || is_unreadable || is_hex)
}

/// Whether `value` only stands in for a secret: a variable, a template, a mask, an example or a default.
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let is_reference = match value {
        [] | [b'$', b'{' | b'(', ..] | [b'{', .., b'}'] | [b'<', .., b'>'] | [b'[', .., b']'] => true,
        [b'%', b'(' | b'{', ..] | [b'%', .., b'%'] | [b'%', _] | [b'{', b'{', ..] | [b'#', b'{', ..] => true,
        [b'$', name @ ..] => {
            let is_name = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_:.".contains(byte));
            let has_both_cases =
                name.iter().any(u8::is_ascii_lowercase) && name.iter().any(u8::is_ascii_uppercase);
            is_name && !(has_both_cases && is_mixed(name) || is_generated(name))
        }
        _ => false,
    };
    let is_blanked = value.windows(4).any(|four| matches!(four, b"****" | b"xxxx" | b"XXXX"))
        || value.ends_with(b"...")
        || value.iter().all(|byte| Some(byte) == value.first());
    let is_example = || {
        !value.iter().any(u8::is_ascii_digit) && PLACEHOLDER_PARTS.iter().any(|part| contains(value, part))
    };
    is_reference
        || contains(value, "${")
        || is_one_of(value, COMMON)
        || (is_blanked || is_example()) && !is_generated(value)
}

/// Whether `value` is a file's path, and not base64 that happens to start with a slash.
pub(super) fn is_path(value: &[u8]) -> bool {
    let is_rooted = ["/", "./", "../", "~/"].iter().any(|root| value.starts_with(root.as_bytes()));
    is_rooted && !is_generated(value)
}

/// Whether `value` mixes letters with digits or symbols, as a password that a person chose does.
pub(super) fn is_mixed(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_alphabetic)
        && value.iter().any(|byte| byte.is_ascii_digit() || b"!@#$%^&*".contains(byte))
}
