//! Backslash escapes, as `$'..'`, `printf` and `echo -e` read them.

/// Replaces the escapes in `text`, as `$'..'` and `printf` do. The result may hold NUL.
pub(crate) fn unescape(text: &str) -> String {
    replace_escapes(text, Octal::Bare)
}

/// Like `unescape`, as `echo -e` does.
pub(crate) fn unescape_for_echo(text: &str) -> String {
    replace_escapes(text, Octal::AfterZero)
}

/// Whether an octal escape is written `\nnn` or `\0nnn`.
#[derive(PartialEq)]
enum Octal {
    Bare,
    AfterZero,
}

fn replace_escapes(text: &str, octal: Octal) -> String {
    let is_echo = octal == Octal::AfterZero;
    let mut out = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        let (b'\\', Some((&code, after))) = (byte, rest.split_first()) else {
            out.push(byte);
            continue;
        };
        if !matches!(code, b'0'..=b'7') || is_echo && code == b'0' {
            rest = after;
        }
        let has_hex = rest.first().is_some_and(u8::is_ascii_hexdigit);
        match code {
            b'0'..=b'7' => out.push(number(&mut rest, 8, 3) as u8),
            b'x' if has_hex => out.push(number(&mut rest, 16, 2) as u8),
            b'x' if rest.starts_with(b"{") => {
                rest = &rest[1..];
                out.push(number(&mut rest, 16, usize::MAX) as u8);
                rest = rest.strip_prefix(b"}").unwrap_or(rest);
            }
            b'u' | b'U' if has_hex => {
                let value = number(&mut rest, 16, if code == b'u' { 4 } else { 8 });
                let character = char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER);
                out.extend(character.encode_utf8(&mut [0; 4]).bytes());
            }
            b'c' if !is_echo && !rest.is_empty() => {
                out.push(rest[0] & 0x1f);
                rest = &rest[1..];
            }
            b'a' => out.push(7),
            b'b' => out.push(8),
            b'e' | b'E' => out.push(27),
            b'f' => out.push(12),
            b'n' => out.push(b'\n'),
            b'r' => out.push(b'\r'),
            b't' => out.push(b'\t'),
            b'v' => out.push(11),
            b'\\' => out.push(code),
            b'\'' | b'"' | b'?' if !is_echo => out.push(code),
            _ => out.extend([b'\\', code]),
        }
    }
    String::from_utf8_lossy(&out).into_owned()
}

fn number(rest: &mut &[u8], radix: u32, most_digits: usize) -> u32 {
    let digits = rest.iter().take(most_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, value) =
        digits.fold((0, 0u32), |(count, value), digit| (count + 1, value.wrapping_mul(radix) | digit));
    *rest = &rest[count..];
    value
}
