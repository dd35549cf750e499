//! `wardsh redact`: the output filter on its own.

use std::io::{self, ErrorKind, Write};

use crate::error::{Doing, Result};
use crate::frontend::options::Options;
use crate::frontend::report;
use crate::output::{Audience, Redactor};
use crate::stdio;

/// The exit status when the reader has left: that of any filter that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

// Nothing runs here, so no directory is too wide to be the workspace.
#[derive(clap::Args)]
#[command(mut_arg("workspace", |arg| arg.default_value(".").help("The directory whose .env files are read")))]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Clean the text for a model, and print one JSON object; exit 1 if a rule blocks it
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let redactor = arguments.options.config()?.output_redactor()?;
    let result = match arguments.json {
        true => print_captured(&redactor),
        false => redactor
            .copy(Audience::Passthrough, stdio::stdin(), |bytes| stdio::stdout().write_all(bytes))
            .map(|_| 0),
    };
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(CLOSED_PIPE),
        result => result.doing("copy the input to the output"),
    }
}

fn print_captured(redactor: &Redactor) -> io::Result<u8> {
    let redacted = redactor.capture(stdio::stdin())?;
    report::json(&redacted).map(|()| redacted.blocked_by.is_some().into())
}
