//! Replaces this module when the Cargo feature `prompt` is off.

use crate::admission::approval::Approver;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::frontend::options::Origin;
use crate::request::Request;

pub(crate) fn main(_: &Config, _: &Origin, _: Option<Box<dyn Approver + '_>>) -> Result<u8> {
    Err(Error::missing_feature("the interactive prompt", "prompt"))
}

pub(crate) fn once(_: &Config, _: Request) -> Result<u8> {
    Err(Error::missing_feature("a login with a terminal", "prompt"))
}
