//! Reads what git would read, without running git.

pub(crate) mod config;
mod ignored;
mod index;
mod invocation;
mod objects;
mod remotes;

pub(crate) use ignored::Ignored;
pub(crate) use index::{fold_staged, staged_digest};
pub(crate) use invocation::Invocation;
pub(crate) use objects::{Objects, ids_in};
