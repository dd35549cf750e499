//! `wardsh profile`: prints the profile in effect, or adds a grant to it.

use std::io::Write;

use crate::error::{Doing, ErrorKind, Result};
use crate::frontend::options::Options;
use crate::grant::GrantCommand;
use crate::profile::Profile;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    grant: Option<GrantCommand>,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let text = match arguments.grant {
        None => in_effect(&arguments.options)?.to_toml()?,
        Some(command) => {
            let grant = command.check()?;
            format!("{}\nGranted in {:?}.\n", grant.description(), grant.save()?)
        }
    };
    crate::stdio::stdout().write_all(text.as_bytes()).map(|()| 0).doing("print the result")
}

/// The profile with the workspace's grants, or without them where there is no workspace.
fn in_effect(options: &Options) -> Result<Profile> {
    match options.setup() {
        Err(error) if error.kind() == ErrorKind::Workspace => options.profile(),
        setup => Ok(setup?.profile),
    }
}
