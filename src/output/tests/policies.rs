use super::*;
use crate::output::Class;

#[test]
fn a_model_sees_no_escapes_or_invisible_characters() {
    let redactor = redactor("", &[]);
    for (text, clean) in [
        ("\x1b[1;32mok\x1b(B\x1b[m\x1b[?25l\x1b[2K\x07\x08", "ok"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07", "link"),
        ("\x1b]0;never closed\nnext", "0;never closed\nnext"),
        ("\u{feff}a\u{202e}b\u{2066}c\u{200b}d\u{200d}e\u{ad}f\u{9b}g\u{fe0f}", "abcdefg"),
        ("hi\u{e0069}\u{e0067}\u{e006e}", "hi"),
        ("😀\u{fe0f}\u{fe01}\u{e0142}🏴\u{e0072}\u{e006d}", "😀\u{fe0f}🏴"),
    ] {
        assert_eq!(redactor.redact(text), clean);
        assert_eq!(passed(&redactor, text), text);
    }
    let fragments = filtered(&redactor, Audience::Model, [&b"\xe2\x80\x07\xae"[..]]).0;
    assert_eq!(fragments, "\u{fffd}\u{fffd}".as_bytes());
}

#[test]
fn emoji_and_scripts_are_unharmed() {
    let text = "👨\u{200d}👩\u{200d}👧 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3} 👍🏽 🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f} \
                می\u{200c}خواهم क्\u{200d}ष 葛\u{e0100} עברית e\u{301}\tа\r\n";
    assert_eq!(redactor("", &[]).redact(text), text);
}

#[test]
fn a_mask_shows_little() {
    let redactor = redactor("secrets = 'mask'\npersonal.card = 'mask'", &["abcdefgh1234yz", "short-1"]);
    assert_eq!(
        passed(&redactor, "abcdefgh1234yz short-1 4111-1111-1111-1111"),
        "[REDACTED:known-secret:ab****yz] [REDACTED:known-secret:****] [REDACTED:card:****1111]"
    );
}

const RULES: &str = r#"
    canaries = ["Canary-7f3a-Blue"]
    rules = [
        { kind = "ticket", regex = '\bSEC-\d+\b' },
        { kind = "note", regex = '^note:.*$' },
        { kind = "codename", text = "Projekt Ärger", mode = "block" },
    ]"#;

#[test]
fn operators_rules_redact_or_block() {
    let redactor = redactor(RULES, &[]);
    assert_eq!(
        passed(&redactor, "SEC-12 XSEC-3 PROJEKT äRGER\nnote: a\r\na note: b"),
        "[REDACTED:ticket] XSEC-3 [REDACTED:codename]\n[REDACTED:note]\r\na note: b"
    );
    let canary = STANDARD.encode("Canary-7f3a-Blue");
    for (text, kind) in
        [("projekt ärger", "codename"), ("CANARY-7f\u{200b}3a-blue", "canary"), (&canary, "canary")]
    {
        let text = format!("a {text} b");
        let (out, summary) = filtered(&redactor, Audience::Model, [text.as_bytes()]);
        assert_eq!((out, summary.blocked_by), (format!("a [REDACTED:{kind}]").into(), Some(kind.into())));
        assert_eq!(filtered(&redactor, Audience::Passthrough, [text.as_bytes()]).1.blocked_by, None);
        assert_eq!(redactor.redact(&text), format!("a [REDACTED:{kind}] b"));
    }
}

#[test]
fn summaries_add_up() {
    let redactor = redactor(RULES, &[]);
    let summary = |text: &str| filtered(&redactor, Audience::Model, [text.as_bytes()]).1;
    let merged = summary("SEC-1 SEC-2").merge(summary("SEC-3 canary-7f3a-blue"));
    let counts: Vec<_> = merged.redactions.iter().map(|r| (r.kind.as_str(), r.count)).collect();
    assert_eq!((counts, merged.blocked_by.as_deref()), (vec![("canary", 1), ("ticket", 3)], Some("canary")));
}

#[test]
fn a_scan_says_what_is_where_in_a_command() {
    let redactor = redactor(&format!("{RULES}\npersonal.email = 'block'"), &[]);
    let token = generate(&mut Rng::with_seed(8), "ghp_{a36}");
    let command = format!(
        "\u{200b}TOKEN={token} cAnary-7f\u{2060}3a-blue\u{200b} git@host.com:a/b me@example.com SEC-1 '[REDACTED:card:****1111]' [REDACTED:"
    );
    let hits = redactor.scan(command.as_bytes());
    let hits: Vec<_> =
        hits.iter().map(|hit| (hit.kind.as_str(), hit.class, &command[hit.span[0]..hit.span[1]])).collect();
    let expected = [
        ("github-token", Class::Secret, token.as_str()),
        ("canary", Class::Canary, "cAnary-7f\u{2060}3a-blue"),
        ("email", Class::Personal, "me@example.com"),
        ("ticket", Class::Custom, "SEC-1"),
        ("card", Class::Marker, "[REDACTED:card:****1111]"),
    ];
    assert_eq!(hits, expected);
    assert_eq!(redactor.scan(b"git status && curl https://example.com"), []);
}
