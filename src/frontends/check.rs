//! `wardsh check`: verdicts, with nothing run.

use std::io::{BufRead, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command_input::{CommandInput, script_with_plain_line_ends};
use super::lines::MAX_LINE_BYTES;
use super::options::{Options, Origin};
use super::{EXIT_CHECK_FAILED, print_json, refusal, report};
use crate::error::{Doing, Result};
use crate::pipeline::Ward;
use crate::policy::{Decision, Finding, Verdict};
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
    /// Judge these scripts, and give each finding with its line
    #[arg(long, value_name = "SCRIPT", num_args = 1.., conflicts_with_all = ["input", "batch"])]
    file: Vec<PathBuf>,
    #[command(flatten)]
    input: CommandInput,
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let ward = arguments.options.ward()?;
    if arguments.batch {
        return batch(&ward, &arguments.origin).map(|()| 0);
    }
    if !arguments.file.is_empty() {
        return arguments
            .file
            .iter()
            .try_fold(0, |worst, path| Ok(worst.max(file(&ward, &arguments, path)?)));
    }
    let (request, screen) = (arguments.origin.of(arguments.input.request()?), ward.screen()?);
    let call = ward.call(&request, &screen);
    if !arguments.json && str::from_utf8(&request.text).is_ok_and(|text| Path::new(text).is_file()) {
        let note =
            "wardsh: this judges the name as a command; `wardsh check --file` judges what the file holds";
        let _ = writeln!(crate::stdio::stderr(), "{note}");
    }
    let verdict = ward.check_call(&call)?;
    match arguments.json {
        true => print_json(&verdict),
        false => refusal::print(&mut crate::stdio::stdout(), &call, &verdict),
    }
    .doing("print the verdict")?;
    Ok(u8::from(verdict.decision != Decision::Allow))
}

/// A script that cannot be opened does not keep the others from being judged.
fn file(ward: &Ward, arguments: &Arguments, path: &Path) -> Result<u8> {
    #[derive(Serialize)]
    struct Placed<'a> {
        #[serde(flatten)]
        finding: &'a Finding,
        line: Option<usize>,
        column: Option<usize>,
    }
    let name = path.to_string_lossy();
    let request = script_with_plain_line_ends(path).inspect_err(report).map(|request| {
        arguments.origin.of(Request { arguments: vec![name.to_string()], is_script: true, ..request })
    });
    let (verdict, text) = match &request {
        Ok(request) if request.is_blank() => (Verdict::of(Vec::new()), &[][..]),
        Ok(request) => (ward.check_call(&ward.call(request, &*ward.recent_screen()?))?, &request.text[..]),
        Err(error) => (Verdict::failed(error), &[][..]),
    };
    let place = |finding| {
        let (line, column) = refusal::position(text, finding).unzip();
        Placed { finding, line, column }
    };
    let mut findings: Vec<Placed> = verdict.findings.iter().map(place).collect();
    findings.sort_by_key(|placed| placed.finding.span);
    let as_text = |Placed { finding, line, .. }: &Placed| {
        let title = format!("{} [{}]", finding.decision, finding.rule);
        writeln!(
            crate::stdio::stdout(),
            "{}",
            refusal::in_file(&name, *line, &title, &finding.message, &finding.hint)
        )
    };
    match arguments.json {
        true => {
            print_json(&serde_json::json!({"file": name, "decision": verdict.decision, "findings": findings}))
        }
        false => findings.iter().filter(|_| request.is_ok()).try_for_each(as_text),
    }
    .doing("print the verdict")?;
    Ok(if request.is_ok() { u8::from(verdict.decision != Decision::Allow) } else { EXIT_CHECK_FAILED })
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
    let mut stdin = std::io::BufReader::new(crate::stdio::stdin());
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
