//! Reads what git would read, without running git.

pub(crate) mod config;
mod invocation;
mod remotes;

pub(crate) use invocation::Invocation;
