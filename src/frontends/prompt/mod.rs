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

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::options::Origin;
use crate::delivery::Delivery;
use crate::error::{Doing, Result};
use crate::persistent::{self, Client};
use crate::pipeline::Ward;
use crate::request::Request;
use crate::supervisor::interrupt;

/// For wardsh itself, mostly the stacks of its threads.
const SPARE_MEMORY: u64 = 256 << 20;

/// `asks_user` lets the person at the prompt approve what the rules want reviewed.
pub(super) fn main(ward: &Ward, origin: &Origin, asks_user: bool) -> Result<u8> {
    serve(ward, &mut session::Session::new(ward, origin, asks_user)?)
}

/// Runs one command on a pty of its own, and asks nobody.
pub(super) fn once(ward: &Ward, request: Request) -> Result<u8> {
    serve(ward, &mut once::Once::new(request)?)
}

fn serve(ward: &Ward, client: &mut dyn Client) -> Result<u8> {
    bound_own_memory(ward).doing("limit the prompt's memory")?;
    let status = persistent::serve(ward, Delivery::Streamed, None, client)?;
    Ok(interrupt::status_or(status))
}

/// The editor runs outside the sandbox, and a few keys can double its line again and again.
fn bound_own_memory(ward: &Ward) -> nix::Result<()> {
    let Some(most) = ward.profile.settings.limits.memory.0 else { return Ok(()) };
    let (soft, hard) = getrlimit(Resource::RLIMIT_DATA)?;
    setrlimit(Resource::RLIMIT_DATA, soft.min(most.saturating_add(SPARE_MEMORY)), hard)
}
