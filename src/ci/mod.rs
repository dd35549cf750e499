//! `wardsh ci`: runs one step of a CI job, one line of a Makefile, or a script with a shebang. `step` has the
//! whole path, top to bottom.

mod audit;
mod checkout;
mod credentials;
mod exports;
mod github;
mod gitlab;
mod job;
mod job_state;
mod jobserver;
mod nested;
mod notes;
mod runner;
mod runner_directory;
mod step_file;
mod variables;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use audit::Waivers;
use github::GitHub;
use gitlab::GitLab;
use job::Job;
use notes::{Level, Note, Notes};
use runner::Runner;

use crate::admission::approval::{self, Attendance};
use crate::call::Call;
use crate::config::Config;
use crate::delivery::Delivery;
use crate::error::{Error, Result};
use crate::frontend::command_input::{is_program, script_with_plain_line_ends, texts};
use crate::frontend::named::Exit;
use crate::frontend::options::Options;
use crate::outcome::EXIT_FAILED;
use crate::request::Request;
use crate::session::{Caller, Session};
use crate::supervisor::interrupt;

/// The bash options that a script runs with. GitHub gives the same to `shell: bash`.
const SCRIPT_OPTIONS: [&str; 3] = ["-e", "-o", "pipefail"];

#[derive(clap::Args)]
#[command(mut_arg("profile", |profile| profile.default_value("ci")))]
#[command(mut_arg("workspace", |workspace| workspace.help(
    "The directory that commands may change [default: the job's checkout, or the current one]"
)))]
pub(crate) struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Pass this secret variable, and redact its value; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Let this variable through GITHUB_ENV or GITLAB_ENV to steps outside the sandbox; may be repeated
    #[arg(long, value_name = "NAME")]
    export: Vec<String>,
    /// Let git use the credentials that actions/checkout or GitLab's runner left
    #[arg(long)]
    git_credentials: bool,
    /// Report what the rules and the host list would refuse, and let it run
    #[arg(long)]
    audit: bool,
    /// Take SCRIPT as the text to run, with no shell option added
    #[arg(short = 'c')]
    is_line: bool,
    /// Stop at the first command that fails
    #[arg(short = 'e')]
    errexit: bool,
    /// Stop at a variable that is not set
    #[arg(short = 'u')]
    nounset: bool,
    /// Print each command
    #[arg(short = 'x')]
    xtrace: bool,
    /// Set this shell option
    #[arg(short = 'o', value_name = "OPTION", value_parser = ["errexit", "nounset", "pipefail", "xtrace"])]
    named_options: Vec<String>,
    /// A script, which runs with -e -o pipefail, and its arguments
    #[arg(value_name = "SCRIPT", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Splits the options of a shebang line into words. The kernel passes all that follows the program as one.
pub(crate) fn split_shebang(words: &mut Vec<OsString>) {
    let line = words.get(1).and_then(|word| word.to_str()).filter(|word| word.starts_with("ci -"));
    if let Some(Ok(parts)) = line.map(shell_words::split) {
        words.splice(1..2, parts.into_iter().map(OsString::from));
    }
}

pub(crate) fn main(arguments: Arguments) -> Result<u8> {
    match step(&arguments) {
        Err(error) if github::is_runner_attached() && !nested::is_inside() => {
            github::annotate(&Note::new(Level::Error, "failed", error.to_string(), ""), None);
            Ok(EXIT_FAILED)
        }
        result => result,
    }
}

/// Runs the step, and returns its exit status.
fn step(arguments: &Arguments) -> Result<u8> {
    if nested::is_inside() {
        return nested::run(arguments);
    }
    // This comes first, or a descriptor that wardsh opened could be taken for make's.
    let jobserver = jobserver::find();
    let mut request = Request { descriptors: jobserver.descriptors, ..arguments.request()? };
    if request.is_blank() {
        return Ok(0);
    }
    let mut job = Job::new(arguments, &request)?;
    job.setup.workspace.writable.extend(jobserver.fifo);
    let github = GitHub::find(&mut job, &request)?;
    let gitlab = if github.is_none() { GitLab::find(&mut job)? } else { None };
    let runner: Option<&dyn Runner> = match (&github, &gitlab) {
        (Some(github), _) => Some(github),
        (_, Some(gitlab)) => Some(gitlab),
        _ => None,
    };
    job.prepare_environment(runner)?;
    let error_trap = github.iter().flat_map(|github| &github.error_trap);
    request.descriptors.extend(error_trap.map(|trap| trap.give_to(&mut job.setup.workspace.environment)));
    let named = runner.map(|runner| job.session(runner)).transpose()?.flatten();
    let exit = Exit::prepare(named.is_some())?;
    let mut waivers = arguments.audit.then(|| Waivers::for_text(&mut job.setup, &request)).transpose()?;

    let config = Config::new(job.setup)?;
    let call = Call::new(&config, &request)?;
    let filters = github.as_ref().map(GitHub::filters).unwrap_or_default();
    let approver = approval::configured(&config, Attendance::Unattended)?;
    let mut session = Session::new(&config, Delivery::Streamed).with_filters(filters).within(named.as_ref());
    let outcome = session.run(&call, Caller::asking(approver.as_deref()))?;
    let jobs = session.into_jobs();

    let mut notes = Notes::new(&call, config.rules(), github.as_ref());
    if let Some(waivers) = &mut waivers {
        waivers.add_outcome(&outcome, &mut notes);
    }
    notes.add_outcome(&outcome);
    notes.add_withheld(&job.withheld, &outcome);
    let relayed = runner.map_or(Ok(()), |runner| runner.relay(&call, &mut waivers, &mut notes));
    notes.print();
    if let Some(waivers) = &waivers {
        waivers.print_advice(&config.profile);
    }
    relayed.map_err(|error| error.map_message(|message| call.redacted_message(message)))?;
    // This gives the runner its credentials back.
    drop((github, gitlab));
    exit.after(jobs, &config, interrupt::status_or(outcome.exit_status()))
}

impl Arguments {
    fn request(&self) -> Result<Request> {
        let (first, shell_options) = (self.words[0].clone(), self.shell_options());
        let arguments = texts(self.words.iter().skip(usize::from(self.is_line)).cloned())?;
        let request = if self.is_line {
            Request::new(first.into_vec())
        } else {
            script_with_plain_line_ends(Path::new(&first)).map_err(|error| {
                match is_program(Path::new(&first)) {
                    true => Error::new(format!(
                        "{error}. To run a program, use `wardsh ci -c '{} …'`",
                        first.display()
                    )),
                    false => error,
                }
            })?
        };
        Ok(Request { arguments, shell_options, is_script: !self.is_line, ..request })
    }

    fn shell_options(&self) -> Vec<String> {
        let letters = [("-e", self.errexit), ("-u", self.nounset), ("-x", self.xtrace)];
        (SCRIPT_OPTIONS.into_iter().filter(|_| !self.is_line))
            .chain(letters.into_iter().filter_map(|(letter, is_set)| is_set.then_some(letter)))
            .chain(self.named_options.iter().flat_map(|name| ["-o", name]))
            .map(String::from)
            .collect()
    }
}

/// One of wardsh's own environment variables. An empty one counts as not set.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
