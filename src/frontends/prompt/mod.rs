//! The interactive prompt.
//!
//! There are three terminals. Only wardsh reads the user's. It hands each key to a pty on which the
//! line editor listens, or, while a command runs, to the pty of the confined shell.

mod completion;
mod console;
mod editor;
mod escapes;
mod help;
mod history;
mod keys;
mod once;
mod screen;
mod session;
mod terminal;

use super::options::Origin;
use crate::delivery::Delivery;
use crate::error::Result;
use crate::persistent::{self, Client};
use crate::pipeline::Ward;
use crate::request::Request;
use crate::supervisor::interrupt;

/// `asks_user` lets the person at the prompt approve what the rules want reviewed.
pub(super) fn main(ward: &Ward, origin: &Origin, asks_user: bool) -> Result<u8> {
    serve(ward, &mut session::Session::new(ward, origin, asks_user)?)
}

/// Runs one command on a pty of its own, and asks nobody.
pub(super) fn once(ward: &Ward, request: Request) -> Result<u8> {
    serve(ward, &mut once::Once::new(request)?)
}

fn serve(ward: &Ward, client: &mut dyn Client) -> Result<u8> {
    let status = persistent::serve(ward, Delivery::Streamed, None, client)?;
    Ok(interrupt::received().map_or(status, |signal| 128 + signal as u8))
}
