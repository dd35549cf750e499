//! `wardsh hook`, with the test as the host. tests/agents drives the real ones.

mod host;
mod host_process;
mod install;
mod project;
mod proposals;
mod replies;
mod rewrites;
#[path = "../support/mod.rs"]
mod support;
mod two_hooks;
