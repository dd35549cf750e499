//! The parser never panics, and a fault points inside the text.
#![no_main]

#[allow(dead_code, unused_imports, reason = "only analysis reads the tree")]
#[path = "../../src/syntax/mod.rs"]
mod syntax;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Err(fault) = syntax::parse(text).body {
        assert!(fault.span[0] <= fault.span[1] && fault.span[1] <= text.len(), "{fault:?}");
    }
});
