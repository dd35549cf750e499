//! A shell that judges a command before it runs it, confines it while it runs, and cleans what it
//! prints.

#[cfg(not(target_os = "linux"))]
compile_error!("wardsh needs Linux: it confines commands with Landlock and seccomp");

mod analysis;
mod error;
mod frontends;
mod output;
mod pipeline;
mod policy;
mod profile;
mod request;
mod syntax;

pub use error::Error;
#[doc(hidden)]
pub use frontends::main;
pub use pipeline::Ward;
pub use policy::{Decision, Finding, Verdict};
pub use profile::Profile;
pub use request::Request;
