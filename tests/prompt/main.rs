//! The prompt, through the real binary on a pty.

mod commands;
mod editing;
mod endings;
mod hosts;
mod keys;
mod login;
#[allow(dead_code, reason = "the confined tests use the rest")]
#[path = "../confined/machine.rs"]
mod machine;
mod persistent;
mod person;
mod redaction;
#[allow(dead_code, reason = "the login tests use the rest")]
#[path = "../login/server.rs"]
mod server;
#[path = "../support/mod.rs"]
mod support;
