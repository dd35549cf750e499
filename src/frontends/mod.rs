//! The ways in. Each is thin, and goes through the pipeline.

mod check;
mod command_input;
mod options;
mod redact;
mod refusal;
mod rules;

use std::process::ExitCode;

use clap::Parser;

/// Judges a shell command, runs it confined, and redacts what it prints.
#[derive(Parser)]
#[command(name = "wardsh", version)]
enum Cli {
    /// Judge a command, and run nothing
    Check(check::Arguments),
    /// Copy stdin to stdout with secrets removed
    Redact(redact::Arguments),
    /// List the rules, or explain one
    Rules(rules::Arguments),
}

/// The `wardsh` program. It is no part of the library's API.
pub fn main() -> ExitCode {
    let result = match Cli::parse() {
        Cli::Check(arguments) => check::main(arguments),
        Cli::Redact(arguments) => redact::main(arguments),
        Cli::Rules(arguments) => rules::main(arguments),
    };
    result.map_or_else(
        |error| {
            eprintln!("wardsh: {error}");
            ExitCode::from(2)
        },
        ExitCode::from,
    )
}
