//! Reads what git would read, without running git.

pub(crate) mod config;
mod ignored;
mod index;
mod invocation;
mod remotes;

pub(crate) use ignored::Ignored;
pub(crate) use index::staged_digest;
pub(crate) use invocation::Invocation;
