//! The interactive prompt.

use super::options::Origin;
use crate::error::{Error, Result};
use crate::pipeline::Ward;

/// `asks_user` lets the person at the prompt approve what the rules want reviewed.
pub(super) fn main(_: &Ward, _: &Origin, _asks_user: bool) -> Result<u8> {
    Err(Error::new(
        "no command was given; use `wardsh -c COMMAND` or `wardsh SCRIPT`, or see `wardsh --help`",
    ))
}
