//! Reads what git would read, without running git.

#[path = "../sandbox/protection/git_config.rs"]
#[allow(dead_code)]
mod config;
mod invocation;
mod remotes;

pub(crate) use invocation::Invocation;
