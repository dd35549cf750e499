//! `wardsh -c COMMAND` and `wardsh SCRIPT`, with options as bash takes them.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use clap::{CommandFactory, Parser};

use super::Cli;
use super::run::run;
use crate::admission::approval::{self, Attendance};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::frontend::command_input::{is_program, script, texts};
use crate::frontend::options::usage_error;
use crate::frontend::piped;
use crate::frontend::single_run::RunOptions;
use crate::profile::nearest;
use crate::prompt;
use crate::request::Request;

pub(super) const HELP: &str = "As a shell:
  wardsh [OPTIONS] [-euxl] [-o pipefail] -c COMMAND [NAME [ARGUMENT]...]
  wardsh [OPTIONS] [-euxl] [-o pipefail] SCRIPT [ARGUMENT]...
  COMMANDS | wardsh [OPTIONS]
  wardsh [OPTIONS]             on a terminal: a prompt
OPTIONS are those of `wardsh run`.";

/// The one-letter bash options that are passed on. None changes how bash parses a command, or what else it
/// runs.
const LETTERS: &str = "aefnuvxCET";
const NAMES: &[&str] = &[
    "allexport",
    "errexit",
    "errtrace",
    "functrace",
    "noclobber",
    "noexec",
    "noglob",
    "nounset",
    "pipefail",
    "verbose",
    "xtrace",
];
/// Bash options that are accepted and ignored, since no start-up file is ever read.
const IGNORED: &[&str] = &["--login", "--noprofile", "--norc"];

#[derive(Parser)]
#[command(name = "wardsh", no_binary_name = true)]
struct WardshOptions {
    #[command(flatten)]
    how: RunOptions,
}

pub(super) fn main(words: &[OsString]) -> Result<u8> {
    let mut words = words.iter().cloned().peekable();
    let (mut own, mut shell_options, mut has_command) = (Vec::new(), Vec::new(), false);
    while let Some(word) = words.next_if(|word| matches!(word.as_encoded_bytes(), [b'-' | b'+', ..])) {
        let option = word.to_string_lossy().into_owned();
        if option == "--" || option == "-" {
            break;
        } else if option.starts_with("--") {
            let takes_value = option != "--json" && !option.contains('=');
            if !IGNORED.contains(&option.as_str()) {
                own.push(word);
                own.extend(words.next_if(|_| takes_value));
            }
            continue;
        }
        let (sign, letters) = option.split_at(1);
        for letter in letters.chars() {
            match letter {
                'c' => has_command = true,
                'l' | 's' => {}
                'o' => shell_options.extend([format!("{sign}o"), named_option(words.next())?]),
                _ if LETTERS.contains(letter) => shell_options.push(format!("{sign}{letter}")),
                _ => {
                    return Err(Error::new(format!(
                        "the shell option {sign}{letter} is not supported; these are: -c -l -o -{LETTERS}"
                    )));
                }
            }
        }
    }
    let names_timeout = own.iter().any(|word| word.as_encoded_bytes().starts_with(b"--timeout"));
    let how = if own.is_empty() {
        RunOptions::default()
    } else {
        WardshOptions::try_parse_from(own).map_err(|usage| usage_error(&usage))?.how
    };
    let request = match words.next() {
        Some(command) if has_command => {
            Request { arguments: texts(words)?, ..Request::new(command.into_vec()) }
        }
        Some(path) => Request {
            arguments: texts([path.clone()].into_iter().chain(words))?,
            is_script: true,
            ..script_or_advice(Path::new(&path))?
        },
        None if !has_command && !how.json && !std::io::stdin().is_terminal() => {
            let config = how.options.config()?;
            let approver = how
                .approver
                .open()?
                .map_or_else(|| approval::configured(&config, Attendance::Unattended), |it| Ok(Some(it)))?;
            return piped::run(&config, &how.origin, approver.as_deref(), &shell_options);
        }
        None if !has_command && !how.json && shell_options.is_empty() => {
            let mut setup = how.options.setup()?;
            if names_timeout {
                setup.profile.settings.prompt.command_timeout = setup.profile.settings.timeout;
            }
            setup.overrides.has_host_approver = Attendance::Attended.asks_on_terminal(&setup.profile);
            let config = Config::new(setup)?;
            return prompt::main(&config, &how.origin, approval::configured(&config, Attendance::Attended)?);
        }
        None => {
            return Err(Error::new(
                "no command was given; use `wardsh -c COMMAND` or `wardsh SCRIPT`, or see `wardsh --help`",
            ));
        }
    };
    run(Request { shell_options, ..request }, &how)
}

fn named_option(name: Option<OsString>) -> Result<String> {
    let name = name.unwrap_or_default().to_string_lossy().into_owned();
    match NAMES.contains(&name.as_str()) {
        true => Ok(name),
        false => Err(Error::new(format!("`-o {name}` is not supported; these are: {}", NAMES.join(", ")))),
    }
}

/// Reads a script. If there is no such file, the error suggests the subcommand or program that may be meant.
fn script_or_advice(path: &Path) -> Result<Request> {
    script(path).map_err(|error| {
        let (cli, word) = (Cli::command(), path.to_string_lossy());
        if word.contains('/') || path.exists() {
            return error;
        }
        let advice = match nearest(&word, cli.get_subcommands().map(clap::Command::get_name)) {
            Some(name) if name == word => format!("Options go after the subcommand: `wardsh {name} OPTIONS`"),
            _ if is_program(path) => format!("To run a program, use `wardsh run -- {word} …`"),
            _ if word.contains('.') => return error,
            _ if word == "version" => "Did you mean `wardsh --version`?".into(),
            Some(name) => format!("Did you mean `wardsh {name}`?"),
            None => "`wardsh --help` lists the subcommands".into(),
        };
        Error::new(format!("there is no script named {word:?}. {advice}"))
    })
}
