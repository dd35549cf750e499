//! `wardsh profile`: prints the profile in effect, or grants hosts in it.

use std::io::Write;

use crate::error::{Doing, Result};
use crate::frontend::options::Options;
use crate::profile::HostGrant;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    edit: Option<Edit>,
}

#[derive(clap::Subcommand)]
enum Edit {
    /// Grant hosts in your own profile, which is used when no --profile is given
    AllowHost {
        /// Change this file instead
        #[arg(long, value_name = "FILE")]
        profile: Option<std::path::PathBuf>,
        #[arg(required = true, value_name = "HOST[:PORT]")]
        hosts: Vec<HostGrant>,
    },
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let text = match arguments.edit {
        None => arguments.options.profile()?.to_toml()?,
        Some(Edit::AllowHost { profile, hosts }) => {
            format!("Granted in {:?}.\n", crate::profile::allow_hosts(profile, hosts)?)
        }
    };
    crate::stdio::stdout().write_all(text.as_bytes()).map(|()| 0).doing("print the result")
}
