//! Not built yet.

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn main(_arguments: Arguments) -> Result<u8> {
    Err(Error::new("this is not built yet"))
}
