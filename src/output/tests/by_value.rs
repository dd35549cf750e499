use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;
use crate::output::known::hex;

const MARKER: &str = "[REDACTED:known-secret]";

#[test]
fn base64_is_found_at_every_alignment_and_across_wrapped_lines() {
    let value = generate(&mut Rng::with_seed(6), "?>~{a21}");
    let redactor = redactor("", &[&value]);
    for lead in 0..70 {
        let plain = format!("{}{value}\n", ".".repeat(lead));
        let standard = STANDARD.encode(&plain);
        let wrapped = |joint: &str| {
            standard.as_bytes().chunks(76).map(String::from_utf8_lossy).collect::<Vec<_>>().join(joint)
        };
        for encoded in [wrapped("\n"), wrapped("\r\n"), URL_SAFE_NO_PAD.encode(&plain)] {
            let out = passed(&redactor, &encoded);
            let (before, after) = out.split_once(MARKER).expect(&encoded);
            assert!(
                before.replace(['\r', '\n'], "").len() <= (lead * 4).div_ceil(3) && after.trim().len() <= 6,
                "{out}"
            );
        }
    }
    assert_eq!(passed(&redactor, &STANDARD.encode(&value)), MARKER);
}

#[test]
fn hex_url_and_json_spellings_are_found() {
    let value = "/p@ss w\"ö\\rd%😀&9";
    let redactor = redactor("", &[value]);
    let pairs: Vec<String> = value.bytes().map(|byte| hex(&[byte])).collect();
    for spelled in [
        value,
        &pairs.concat(),
        &pairs.concat().to_uppercase(),
        &pairs.join(" "),
        "%2Fp%40ss%20w%22%C3%B6%5Crd%25%F0%9F%98%80%269",
        "/p%40ss+w%22%c3%b6%5crd%25%f0%9f%98%80%269",
        r#"/p@ss w\"ö\\rd%😀&9"#,
        r#"\/p@ss w\"\u00f6\\rd%\ud83d\ude00\u00269"#,
    ] {
        assert_eq!(passed(&redactor, &format!("<{spelled}>")), format!("<{MARKER}>"), "{spelled}");
    }
}

#[test]
fn colour_codes_and_invisible_characters_hide_nothing() {
    let value = generate(&mut Rng::with_seed(7), "{a20}");
    let redactor = redactor("", &[&value]);
    let (left, right) = value.split_at(7);
    let coloured = format!("a \x1b[01;31m\x1b[K{left}\x1b[m\x1b[K{right} b");
    assert_eq!(passed(&redactor, &coloured), format!("a \x1b[01;31m\x1b[K{MARKER}\x1b[m\x1b[K b"));
    assert_eq!(redactor.redact(&coloured), format!("a {MARKER} b"));
    assert_eq!(redactor.redact(&format!("{left}\u{200b}{right}")), MARKER);
    assert_eq!(passed(&redactor, &format!("\x1b]0;{value}\x07")), format!("\x1b]0;{MARKER}\x07"));
}

#[test]
fn overlapping_values_leave_no_part_showing() {
    let redactor = redactor("", &["first-shared-9", "shared-9-second", "aaaaaaab1"]);
    assert_eq!(passed(&redactor, "x first-shared-9-second y"), format!("x {MARKER} y"));
    assert_eq!(passed(&redactor, "first-shared-9first-shared-9"), MARKER.repeat(2));
    assert_eq!(passed(&redactor, "aaaaaaaaaab1"), format!("aaa{MARKER}"));
}
