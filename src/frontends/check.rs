//! `wardsh check`: verdicts, with nothing run.

use std::io::{BufRead, Read};

use serde::Deserialize;

use super::command_input::CommandInput;
use super::lines::MAX_LINE_BYTES;
use super::options::{Options, Origin};
use super::{print_json, refusal};
use crate::error::{Doing, Result};
use crate::pipeline::Ward;
use crate::policy::{Decision, Verdict};
use crate::request::Request;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    origin: Origin,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    /// Read {"command": ...} lines from stdin, and print one verdict for each
    #[arg(long, conflicts_with = "input")]
    batch: bool,
    #[command(flatten)]
    input: CommandInput,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let ward = arguments.options.ward()?;
    if arguments.batch {
        return batch(&ward, &arguments.origin).map(|()| 0);
    }
    let (request, screen) = (arguments.origin.of(arguments.input.request()?), ward.screen()?);
    let call = ward.call(&request, &screen);
    let verdict = ward.check_call(&call)?;
    match arguments.json {
        true => print_json(&verdict),
        false => refusal::print(&mut std::io::stdout(), &call, &verdict),
    }
    .doing("print the verdict")?;
    Ok(u8::from(verdict.decision != Decision::Allow))
}

fn batch(ward: &Ward, origin: &Origin) -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        command: String,
        tool: Option<String>,
        prompt: Option<String>,
    }
    let bad_line = |why: String| {
        Verdict::unjudged("bad-request", why, r#"Send one {"command": "..."} object per line."#)
    };
    let mut stdin = std::io::stdin().lock();
    let mut line = Vec::new();
    while (&mut stdin).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).doing("read the batch")? > 0 {
        let screen = ward.recent_screen()?;
        let verdict = if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n').doing("read the batch")?;
            bad_line("the line is over 7 MiB, and a command may be at most 1 MiB".into())
        } else {
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            match serde_json::from_slice::<Line>(json) {
                Ok(Line { command, tool, prompt }) => {
                    let request = origin.of(Request { tool, prompt, ..Request::new(command) });
                    ward.check_call(&ward.call(&request, &screen))?
                }
                Err(error) => bad_line(screen.redact(&format!("the line is no request: {error}"))),
            }
        };
        print_json(&verdict).doing("answer the batch")?;
        line.clear();
    }
    Ok(())
}
