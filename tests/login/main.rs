//! Logins through a real sshd, with real clients.

#[path = "../confined/machine.rs"]
#[allow(dead_code, reason = "only the checks of this host are used")]
mod machine;
#[path = "../support/mod.rs"]
mod support;

mod commands;
mod configuration;
mod doctor;
mod keys;
mod sealed_names;
mod server;
mod transfers;
