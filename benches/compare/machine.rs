//! Where the contenders run: a scratch home and git repository, with no network.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Scratch, stdout};

const IS_OFFLINE: &str = "WARDSH_BENCH_IS_OFFLINE";

/// Starts the benchmark again in a network namespace of its own. False if the machine has none to give.
pub fn leave_the_network() -> bool {
    if std::env::var_os(IS_OFFLINE).is_some() {
        return true;
    }
    for options in [&["--net"][..], &["--net", "--map-current-user"]] {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(options).env(IS_OFFLINE, "1");
            command
        };
        if unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
            let error =
                unshare().arg(std::env::current_exe().unwrap()).args(std::env::args_os().skip(1)).exec();
            panic!("unshare: {error}");
        }
    }
    false
}

/// A peer's program and version, or why it is left out.
pub type Peer = Result<(PathBuf, String), &'static str>;

pub struct Machine {
    binary: PathBuf,
    pub bubblewrap: Peer,

    pub safety_net: Peer,
    pub peers: PathBuf,
    /// The Python that has it.
    pub nono: Peer,
}

impl Machine {
    pub fn new(binary: &Path, peers: Option<&Path>, is_offline: bool) -> Self {
        let peers = peers.map(|peers| peers.canonicalize().expect("--peers names a folder"));
        let scratch = Scratch::new();
        let find = |program: Option<PathBuf>, arguments: &[&str]| {
            if !is_offline {
                return Err("left out, since `unshare --net` fails here");
            }
            let program = program.ok_or("missing; see --peers")?;
            let asked = scratch.program(&program).args(arguments).output();
            let answer = asked.ok().filter(|answer| answer.status.success()).ok_or("missing")?;
            Ok((program, stdout(&answer).split_whitespace().last().unwrap_or_default().to_owned()))
        };
        let installed = |path: &str| peers.as_ref().map(|peers| peers.join(path));
        let nono_version = "import importlib.metadata as m; print(m.version('nono-py'))";
        Self {
            binary: binary.canonicalize().expect("--binary names a program"),
            bubblewrap: find(Some("/usr/bin/bwrap".into()), &["--version"]),
            safety_net: find(installed("node_modules/.bin/cc-safety-net"), &["--version"]),
            nono: find(installed("venv/bin/python"), &["-c", nono_version]),
            peers: peers.unwrap_or_default(),
        }
    }

    pub fn describe(&self) {
        let read = |path| std::fs::read_to_string(path).unwrap();
        let processors = read("/proc/cpuinfo");
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
        let peers =
            [("bubblewrap", &self.bubblewrap), ("cc-safety-net", &self.safety_net), ("nono-py", &self.nono)];
        let peers = peers.map(|(name, peer)| match peer {
            Ok((_, version)) => format!("{name} {version}"),
            Err(why) => format!("{name} ({why})"),
        });
        println!(
            "{} cores of {}, Linux {}. Peers: {}.",
            std::thread::available_parallelism().unwrap(),
            model.unwrap_or(std::env::consts::ARCH),
            read("/proc/sys/kernel/osrelease").split(['-', '\n']).next().unwrap_or_default(),
            peers.join(", "),
        );
    }

    pub fn site(&self) -> Site<'_> {
        let site =
            Site { machine: self, scratch: Scratch::new(), variables: vec![("LANG", "C.UTF-8".into())] };
        assert!(site.program("git").args(["init", "-q"]).status().unwrap().success());
        site
    }
}

/// One table's own home and workspace.
pub struct Site<'a> {
    pub machine: &'a Machine,
    pub scratch: Scratch,
    pub variables: Vec<(&'static str, std::ffi::OsString)>,
}

impl Site<'_> {
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.scratch.program(program);
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn wardsh(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.machine.binary);
        command.args(arguments);
        command
    }

    /// `count` files below `many`, which each hold one line.
    pub fn fill(&self, count: usize) {
        for number in 0..count {
            self.scratch.write(format!("many/{}/{number}.txt", number % 50), "some text\n");
        }
    }
}
