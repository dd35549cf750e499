//! `wardsh redact`: the output filter on its own.

use std::io::{self, ErrorKind, Read, Write};

use super::options::Options;
use crate::error::{Doing, Result};
use crate::output::{Audience, Capture, Redactor, Stream, Summary};

const READ_BYTES: usize = 64 << 10;
/// As if ended by SIGPIPE, like any other filter.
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
    let ward = arguments.options.ward()?;
    let redactor = Redactor::new(&ward.profile, &ward.site)?;
    let result = match arguments.json {
        true => captured(&redactor, Capture::new(&ward.profile.settings.output)),
        false => streamed(&redactor),
    };
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(CLOSED_PIPE),
        result => result.doing("copy the input to the output"),
    }
}

fn streamed(redactor: &Redactor) -> io::Result<u8> {
    let mut stdout = crate::stdio::stdout();
    filter(redactor.stream(Audience::Passthrough), |bytes| stdout.write_all(bytes)).map(|_| 0)
}

fn captured(redactor: &Redactor, mut capture: Capture) -> io::Result<u8> {
    let Summary { redactions, blocked_by } = filter(redactor.stream(Audience::Model), |bytes| {
        capture.push(bytes);
        Ok(())
    })?;
    let (text, truncated) = if blocked_by.is_some() { Default::default() } else { capture.finish() };
    let result = serde_json::json!({"text": text, "truncated": truncated, "redactions": redactions, "blocked_by": blocked_by});
    writeln!(crate::stdio::stdout(), "{result}")?;
    Ok(blocked_by.is_some().into())
}

fn filter(mut stream: Stream, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<Summary> {
    let (mut stdin, mut input, mut out) = (crate::stdio::stdin(), vec![0; READ_BYTES], Vec::new());
    loop {
        match stdin.read(&mut input) {
            Ok(0) => break,
            Ok(length) => stream.push(&input[..length], &mut out),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        write(&out)?;
        out.clear();
    }
    let summary = stream.finish(&mut out);
    write(&out).map(|()| summary)
}
