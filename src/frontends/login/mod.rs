//! `wardsh login`.

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn main(_: Arguments) -> Result<u8> {
    Err(Error::new("`wardsh login` is not built yet"))
}

pub(super) fn is_named(words: &[std::ffi::OsString]) -> bool {
    words.first().is_some_and(|name| name.as_encoded_bytes().ends_with(b"wardsh-login"))
}

pub(super) fn as_shell(_: &[std::ffi::OsString]) -> Result<u8> {
    main(Arguments {})
}
