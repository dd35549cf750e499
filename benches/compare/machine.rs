//! Where the contenders run: a scratch home and git repository, with no network.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::support::{Scratch, stdout};

const NONE: Option<&str> = None;
const FROM_DISK: &str = "from-disk/wardsh";
pub const JUST_WRITTEN: &str = "just-written/wardsh";
const PASSWD: &str = "/etc/passwd";

/// Moves the benchmark into network and mount namespaces of its own. Call before any thread starts.
fn isolate() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    if !user.is_root() {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS)?;
    Ok(mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?)
}

/// A file that was just written lies in the page cache in larger pieces than one that was read from
/// disk, and so starts faster. The copy that is measured unless a row says otherwise is the slower.
fn install(binary: &Path, folder: &Path) -> io::Result<()> {
    for copy in [FROM_DISK, JUST_WRITTEN] {
        std::fs::create_dir(folder.join(copy).with_file_name(""))?;
        std::fs::copy(binary, folder.join(copy))?;
    }
    let file = std::fs::File::open(folder.join(FROM_DISK))?;
    file.sync_all()?;
    Ok(posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
}

/// A peer's program and version, or why it is left out.
pub type Peer = Result<(PathBuf, String), &'static str>;

pub struct Machine {
    /// Holds the copies of wardsh that are measured.
    installation: Scratch,
    is_isolated: bool,
    pub bubblewrap: Peer,

    pub safety_net: Peer,
    pub peers: PathBuf,
    /// The Python that has it.
    pub nono: Peer,
}

impl Machine {
    pub fn new(binary: &Path, peers: Option<&Path>) -> Self {
        let is_isolated = isolate().is_ok();
        let peers = peers.map(|peers| peers.canonicalize().expect("--peers names a directory"));
        let scratch = Scratch::new();
        install(binary, scratch.root()).expect("--binary names a program");
        let find = |program: Option<PathBuf>, arguments: &[&str]| {
            if !is_isolated {
                return Err("left out, since no network namespace can be made here");
            }
            let program = program.ok_or("missing; see --peers")?;
            let asked = scratch.program(&program).args(arguments).output();
            let answer = asked.ok().filter(|answer| answer.status.success()).ok_or("missing")?;
            Ok((program, stdout(&answer).split_whitespace().last().unwrap_or_default().to_owned()))
        };
        let installed = |path: &str| peers.as_ref().map(|peers| peers.join(path));
        let nono_version = "import importlib.metadata as m; print(m.version('nono-py'))";
        Self {
            bubblewrap: find(Some("/usr/bin/bwrap".into()), &["--version"]),
            safety_net: find(installed("node_modules/.bin/cc-safety-net"), &["--version"]),
            nono: find(installed("venv/bin/python"), &["-c", nono_version]),
            peers: peers.unwrap_or_default(),
            is_isolated,
            installation: scratch,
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
        let site = Site {
            machine: self,
            copy: FROM_DISK,
            scratch: Scratch::new(),
            variables: vec![("LANG", "C.UTF-8".into())],
        };
        assert!(site.program("git").args(["init", "-q"]).status().unwrap().success());
        site
    }
}

/// One table's own home and workspace.
pub struct Site<'a> {
    pub machine: &'a Machine,
    /// Which copy of wardsh runs here.
    pub copy: &'static str,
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
        let mut command = self.program(self.machine.installation.root().join(self.copy));
        command.args(arguments);
        command
    }

    /// A login takes its home from /etc/passwd, and logs to syslog. This gives it stand-ins for both.
    pub fn account(&self) -> Option<Account> {
        if !self.machine.is_isolated || !geteuid().is_root() {
            return None;
        }
        let socket = self.scratch.root().join("syslog");
        let syslog = UnixDatagram::bind(&socket).unwrap();
        std::thread::spawn(move || while syslog.recv(&mut [0; 8192]).is_ok() {});
        let profile = format!("version = 1\nextends = 'login'\n[audit]\nsocket = {socket:?}\n");
        self.scratch.write(self.scratch.root().join("login.toml"), profile);
        let entry = format!("root:x:0:0::{}:/bin/bash\n", self.scratch.home.display());
        let passwd = self.scratch.write(self.scratch.root().join("passwd"), entry);
        mount(Some(&passwd), PASSWD, NONE, MsFlags::MS_BIND, NONE).ok().map(|()| Account)
    }

    /// `count` files below `many`, which each hold one line.
    pub fn fill(&self, count: usize) {
        for number in 0..count {
            self.scratch.write(format!("many/{}/{number}.txt", number % 50), "some text\n");
        }
    }
}

/// While this lasts, the benchmark's own user has a scratch home.
pub struct Account;

impl Drop for Account {
    fn drop(&mut self) {
        umount2(PASSWD, MntFlags::MNT_DETACH).unwrap();
    }
}
