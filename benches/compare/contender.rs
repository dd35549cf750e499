//! The ways to run a bash command, each behind the same call.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::machine::Site;
use crate::race::Entrant;
use crate::support::{stderr, stdout};

const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind";

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Bash,
    Basic,
    Full,
    BasicSession,
    FullSession,
    OwnProfile,
    Ci,
    Login,
    BasicFloor,
    FullFloor,
    Bubblewrap,
    Nono,
    WarmBasic,
    WarmFull,
}
use Contender::*;

/// Runs a command, and gives what it printed or why it failed.
type Runner<'a> = Box<dyn FnMut(&str) -> Result<String, String> + 'a>;

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Bash => "`bash -c`",
            Basic => "`run --tier basic`",
            Full => "`run --tier full`",
            BasicSession => "`run --session`, `basic`",
            FullSession => "`run --session`, `full`",
            OwnProfile => "The same with a profile file",
            Ci => "`ci`",
            Login => "`login`",
            BasicFloor => "The floor of `basic`",
            FullFloor => "The floor of `full`",
            Bubblewrap => "bubblewrap",
            Nono => "nono-py",
            WarmBasic => "`shell --tier basic`",
            WarmFull => "`shell --tier full`",
        }
    }

    /// Those of `all` that run a command here and, bash aside, keep it from writing outside.
    pub fn working(all: &[Self], site: &Site) -> Vec<Self> {
        let outside = site.scratch.root().join("outside");
        let works = |contender: &Self| {
            let Some(mut run) = contender.runner(site) else { return false };
            if let Err(why) = run("echo") {
                println!("\n{} is left out, since it fails here: {}", contender.name(), why.trim());
                return false;
            }
            let _ = run(&format!("echo > {}", outside.display()));
            assert_eq!(std::fs::remove_file(&outside).is_ok(), *contender == Bash, "{}", contender.name());
            true
        };
        all.iter().copied().filter(works).collect()
    }

    /// Runs `text` on each turn, which must succeed and print `expected`.
    pub fn entrant<'a>(self, site: &'a Site, text: &'a str, expected: &'a str) -> Entrant<'a> {
        let mut run = self.runner(site).unwrap();
        Box::new(move || assert_eq!(run(text).as_deref(), Ok(expected), "{}: {text}", self.name()))
    }

    fn runner<'a>(self, site: &'a Site) -> Option<Runner<'a>> {
        let mut resident = match self {
            Nono => Resident::start(nono(site)?),
            WarmBasic => Resident::start(site.wardsh(&["shell", "--tier", "basic"])),
            WarmFull => Resident::start(site.wardsh(&["shell", "--tier", "full"])),
            _ => {
                self.command(site, "")?;
                return Some(Box::new(move |text| printed(&mut self.command(site, text).unwrap())));
            }
        };
        Some(Box::new(move |text| match resident.ask(text) {
            answer if answer["exit_code"] == 0 => Ok(answer["stdout"].as_str().unwrap().to_owned()),
            answer => Err(answer.to_string()),
        }))
    }

    /// `None` for one that is missing, or that is no process for each command.
    pub fn command(self, site: &Site, text: &str) -> Option<Command> {
        let with = |mut command: Command, arguments: &[&str]| {
            command.args(arguments);
            command
        };
        let workspace = site.scratch.workspace.to_str().unwrap();
        let beside = |name| site.scratch.root().join(name).to_str().unwrap().to_owned();
        let floor = |tier| with(site.program(beside("floor")), &[tier, workspace, text]);
        Some(match self {
            Bash => with(site.program("/bin/bash"), &["-c", text]),
            Basic => site.wardsh(&["run", "--tier", "basic", "--", text]),
            Full => site.wardsh(&["run", "--tier", "full", "--", text]),
            BasicSession => site.wardsh(&["run", "--session", "basic", "--tier", "basic", "--", text]),
            FullSession => site.wardsh(&["run", "--session", "full", "--tier", "full", "--", text]),
            OwnProfile => site.wardsh(&["run", "--profile", &beside("profile.toml"), "--", text]),
            Ci => {
                let script = beside("step.sh");
                if std::fs::read_to_string(&script).ok().as_deref() != Some(text) {
                    std::fs::write(&script, text).unwrap();
                }
                site.wardsh(&["ci", &script])
            }
            Login => {
                let mut login = site.wardsh(&["login", "--profile", &beside("login.toml")]);
                login.env("SSH_ORIGINAL_COMMAND", text);
                login
            }
            BasicFloor => floor("basic"),
            FullFloor => floor("full"),
            Bubblewrap => {
                let mut bubblewrap = site.program(&site.machine.bubblewrap.as_ref().ok()?.0);
                bubblewrap.args(BUBBLEWRAP.split(' '));
                with(bubblewrap, &[workspace, workspace, "/bin/bash", "-c", text])
            }
            Nono | WarmBasic | WarmFull => return None,
        })
    }
}

pub fn printed(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    output
        .status
        .success()
        .then(|| stdout(&output))
        .ok_or_else(|| format!("{} {}", output.status, stderr(&output)))
}

/// nono-py is a library, so it gets a Python that is already running.
pub fn nono(site: &Site) -> Option<Command> {
    let mut python = site.program(&site.machine.nono.as_ref().ok()?.0);
    python.args(["-I", "-c", include_str!("nono.py")]);
    Some(python)
}

/// A process that answers each `{"command": ...}` line with a line of JSON.
pub struct Resident {
    pub child: Child,
    answers: BufReader<ChildStdout>,
}

impl Resident {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Null if the process has ended.
    pub fn ask(&mut self, command: &str) -> Value {
        let (request, mut answer) = (format!("{}\n", json!({"command": command})), String::new());
        let _ = self.child.stdin.as_mut().unwrap().write_all(request.as_bytes());
        self.answers.read_line(&mut answer).unwrap();
        answer.parse().unwrap_or_default()
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
