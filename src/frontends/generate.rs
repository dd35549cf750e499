//! `wardsh generate`.

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn main(_: Arguments) -> Result<u8> {
    Err(Error::new("`wardsh generate` is not built yet"))
}
