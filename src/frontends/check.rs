//! `wardsh check`: verdicts, with nothing run.

use std::io::{BufRead, Read};

use serde::Deserialize;

use super::command_input::CommandInput;
use super::options::Options;
use super::{print_json, refusal};
use crate::error::{Doing, Result};
use crate::pipeline::Ward;
use crate::policy::{Decision, Verdict};
use crate::syntax::MAX_COMMAND_BYTES;

/// Room for the longest command with every byte written as `\u0000`.
const MAX_LINE_BYTES: u64 = 7 * MAX_COMMAND_BYTES as u64;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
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
        return batch(&ward).map(|()| 0).doing("answer the batch");
    }
    let request = arguments.input.request()?;
    let verdict = ward.check(request.clone());
    match arguments.json {
        true => print_json(&verdict),
        false => refusal::print(&mut std::io::stdout(), &request.text, &verdict),
    }
    .doing("print the verdict")?;
    Ok(u8::from(verdict.decision != Decision::Allow))
}

fn batch(ward: &Ward) -> std::io::Result<()> {
    #[derive(Deserialize)]
    struct Line {
        command: String,
    }
    let bad_line = |why: String| {
        Verdict::unjudged("bad-request", why, r#"Send one {"command": "..."} object per line."#)
    };
    let mut stdin = std::io::stdin().lock();
    let mut line = Vec::new();
    while (&mut stdin).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let verdict = if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
            bad_line("the line is over 7 MiB, and a command may be at most 1 MiB".into())
        } else {
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            match serde_json::from_slice::<Line>(json) {
                Ok(line) => ward.check(line.command.as_str()),
                Err(error) => bad_line(format!("the line is no request: {error}")),
            }
        };
        print_json(&verdict)?;
        line.clear();
    }
    Ok(())
}
