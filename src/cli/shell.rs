//! `wardsh shell`: serves the JSON Lines protocol on stdin and stdout.

use crate::error::Result;
use crate::frontend::approver_socket::ApproverOption;
use crate::frontend::options::{Options, Origin};
use crate::protocol;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    approver: ApproverOption,
    /// Answers are JSON with or without this
    #[arg(long, hide = true)]
    json: bool,
}

pub(super) fn main(Arguments { options, origin, approver, .. }: Arguments) -> Result<u8> {
    protocol::serve(&options, &origin, approver.open()?.as_deref())
}
