//! Reads what git would read, without running git.

pub(crate) mod config;
mod ignored;
mod invocation;
mod remotes;

pub(crate) use ignored::Ignored;
pub(crate) use invocation::Invocation;
