//! Judging never panics, findings point at text, and nothing that follows a harm excuses it.
#![no_main]

use std::sync::LazyLock;

use wardsh::{Decision, Profile, Ward};

static WARD: LazyLock<Ward> =
    LazyLock::new(|| Ward::new(Profile::load("agent").unwrap(), env!("CARGO_MANIFEST_DIR")).unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    for finding in WARD.check(text).findings {
        assert_ne!(finding.rule, "internal-error");
        assert!(text.get(finding.span[0]..finding.span[1]).is_some(), "{finding:?}");
    }
    assert_eq!(WARD.check(format!("rm -rf /\n{text}").as_str()).decision, Decision::Block);
});
