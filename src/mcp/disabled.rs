//! Replaces this module when the Cargo feature `mcp` is off.

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    // Any options are accepted, so that the error is about the feature and not about them.
    #[arg(hide = true, allow_hyphen_values = true, trailing_var_arg = true)]
    _ignored: Vec<std::ffi::OsString>,
}

pub(crate) fn main(_: Arguments) -> Result<u8> {
    Err(Error::missing_feature("`wardsh mcp`", "mcp"))
}
