//! The machines that a test can stand on: a tier, a user, a Landlock version and an outer sandbox.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::Value;

pub use crate::support::say_not_run;
use crate::support::{Prerequisite, Scratch, WARDSH, json, stderr, stdout};

pub const NOBODY: u32 = 65534;

/// What an outer sandbox takes away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outer {
    Nothing,
    /// No namespaces, mounts or `pidfd_getfd`.
    Docker,
    /// Namespaces can be made, but mounts fail.
    Ubuntu,
    /// Namespaces and their first mounts work, but no tree can be mounted into them.
    NoBindMounts,
    /// The seccomp listener is taken.
    Listener,
    NoLandlock,
    /// As in a sandbox that switches the network off by refusing calls.
    NoSockets,
}

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The tier that must result. Behind Docker's or Ubuntu's limits `auto` has to find it.
    pub tier: &'static str,
    pub landlock_abi: Option<u32>,
    pub outer: Outer,
    pub is_unprivileged: bool,
}

pub const FULL: Machine =
    Machine { tier: "full", landlock_abi: None, outer: Outer::Nothing, is_unprivileged: false };
pub const BASIC: Machine = Machine { tier: "basic", ..FULL };
pub const DOCKER: Machine = Machine { outer: Outer::Docker, landlock_abi: Some(4), ..BASIC };

/// Whether the tests run as root. Fails if they do not, though `.ci/run` does.
pub fn is_root() -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    assert!(
        is_root || !Prerequisite::Root.is_required(),
        "WARDSH_TEST_REQUIRE has `root`, but this is not root"
    );
    is_root
}

/// Leaves out, and says so, what this host cannot stand in for.
pub fn available(machines: &[Machine]) -> Vec<Machine> {
    static HAS_NAMESPACES: OnceLock<bool> = OnceLock::new();
    let probe = || {
        Command::new("unshare").args(["-Urmnpf", "--mount-proc", "true"]).output().unwrap().status.success()
    };
    let can_run = |machine: &Machine| {
        let has_tier = machine.tier == "basic" || *HAS_NAMESPACES.get_or_init(probe);
        let has_abi = machine.landlock_abi.is_none() || cfg!(debug_assertions);
        if !(has_tier && has_abi) {
            say_not_run(&format!("{machine:?} needs user namespaces or a debug build"));
        }
        has_tier && has_abi
    };
    machines.iter().copied().filter(can_run).collect()
}

/// Each machine as root and as an unprivileged user.
pub fn as_both_users(machines: &[Machine]) -> Vec<Machine> {
    if !is_root() {
        say_not_run("the cases as root");
        return available(machines);
    }
    available(machines)
        .iter()
        .flat_map(|machine| [*machine, Machine { is_unprivileged: true, ..*machine }])
        .collect()
}

pub fn both_tiers() -> Vec<Machine> {
    available(&[FULL, BASIC])
}

/// The kernel's own Landlock version. A test can lower it, but not raise it.
pub fn kernels_landlock_abi() -> u32 {
    static ABI: OnceLock<u32> = OnceLock::new();
    *ABI.get_or_init(|| {
        let report = json(&BASIC.bench().bare(&["doctor", "--json"]).output().unwrap());
        report["landlock_abi"].as_u64().unwrap() as u32
    })
}

/// A scratch folder on one machine.
pub struct Bench {
    pub machine: Machine,
    scratch: Scratch,
    binary: PathBuf,
    /// What every profile of this bench extends.
    base: String,
}

impl Deref for Bench {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Machine {
    pub fn bench(self) -> Bench {
        self.bench_in(Scratch::new())
    }

    /// Without the exec gate, which would stop some attempts before they test the sandbox.
    pub fn ungated(self) -> Bench {
        self.bench().without_gate()
    }

    pub fn bench_in(self, scratch: Scratch) -> Bench {
        // The build directory may be closed to other users. A small disk has no room for a copy.
        let binary = scratch.root().join("wardsh");
        let disk = nix::sys::statvfs::statvfs(scratch.root()).unwrap();
        if disk.blocks() * disk.fragment_size() < 1 << 30 {
            std::os::unix::fs::symlink(WARDSH, &binary).unwrap();
        } else if std::fs::hard_link(WARDSH, &binary).is_err() {
            assert!(Command::new("cp").arg(WARDSH).arg(&binary).status().unwrap().success());
        }
        std::fs::set_permissions(scratch.root(), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        scratch.write(
            "../.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        Bench { machine: self, scratch, binary, base: "agent".into() }
    }
}

impl Bench {
    pub fn without_gate(self) -> Self {
        let default =
            self.write("../.config/wardsh/profile.toml", "version = 1\n[sandbox]\nexec_gate = false\n");
        Self { base: default.to_str().unwrap().into(), ..self }
    }

    pub fn profile(&self, body: &str) -> String {
        self.scratch.profile(&format!("extends = {:?}\n{body}", self.base))
    }

    /// A program outside the sandbox, as this machine's user.
    pub fn unconfined(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.program(program);
        if self.machine.is_unprivileged {
            self.give_away(&self.home);
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn give_away(&self, path: &std::path::Path) {
        assert!(Command::new("chown").args(["-hR", "65534:65534"]).arg(path).status().unwrap().success());
    }

    /// Runs set-up in plain bash, and returns what it printed.
    pub fn bash(&self, script: &str) -> String {
        let output = self.unconfined("bash").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", stderr(&output));
        stdout(&output)
    }

    /// wardsh with exactly these arguments.
    pub fn bare(&self, arguments: &[&str]) -> Command {
        let mut command = self.restricted(&self.binary);
        command.args(arguments);
        command
    }

    /// A program that, with its children, sees the machine's simulated limits.
    pub fn restricted(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.unconfined(program);
        command.envs(self.machine.landlock_abi.map(|abi| ("WARDSH_TEST_LANDLOCK_ABI", abi.to_string())));
        restrict(&mut command, self.machine.outer);
        command
    }

    pub fn command(&self, options: &[&str], text: &str) -> Command {
        let mut command = self.bare(&["run"]);
        if self.machine.tier == "basic" && matches!(self.machine.outer, Outer::Nothing | Outer::Listener) {
            command.args(["--tier", "basic"]);
        }
        command.args(options).args(["--", text]);
        command
    }

    /// A command that runs `script` from a file, which analysis does not look into.
    pub fn opaque(&self, script: &str) -> String {
        let name = format!("script-{}.sh", fastrand::u32(..));
        self.write(self.root().join("home/.local/bin").join(&name), script);
        format!("bash ~/.local/bin/{name}")
    }

    pub fn result(&self, options: &[&str], text: &str) -> Ran {
        self.finish(&mut self.command(&[&["--json"], options].concat(), text))
    }

    pub fn finish(&self, command: &mut Command) -> Ran {
        let output: Output = command.output().unwrap();
        let ran = Ran { json: json(&output), status: output.status.code(), machine: self.machine };
        assert_eq!(ran["tier"], self.machine.tier, "{ran}");
        ran
    }

    pub fn script(&self, options: &[&str], script: &str) -> Ran {
        self.result(options, &self.opaque(script))
    }
}

pub struct Ran {
    json: Value,
    pub status: Option<i32>,
    machine: Machine,
}

impl Ran {
    /// Also requires that the sandbox was blamed for nothing.
    #[track_caller]
    pub fn succeeded(&self) -> &str {
        assert!(self.status == Some(0) && self["denials"] == serde_json::json!([]), "{self}");
        self.stdout()
    }

    pub fn stdout(&self) -> &str {
        self["stdout"].as_str().unwrap()
    }

    #[track_caller]
    pub fn denial(&self, kind: &str, target_end: &str) -> &Value {
        let is_it = |denial: &&Value| {
            denial["kind"] == kind && denial["target"].as_str().unwrap().ends_with(target_end)
        };
        self["denials"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_it)
            .unwrap_or_else(|| panic!("no {kind} denial of {target_end}: {self}"))
    }
}

impl Deref for Ran {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "on {:?}: {}", self.machine, self.json)
    }
}

/// A tmpfs that only the calling thread and its children see.
pub struct SmallDisk(tempfile::TempDir);

impl SmallDisk {
    /// `None`, and `NOT RUN`, unless the tests run as root and may mount.
    pub fn new(mebibytes: u32) -> Option<Self> {
        use nix::mount::{MsFlags, mount};
        let (directory, none) = (tempfile::tempdir_in("/var/tmp").unwrap(), None::<&str>);
        let options = format!("size={mebibytes}M,mode=755");
        let mounted = nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)
            .and_then(|()| mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none))
            .and_then(|()| {
                mount(Some("small"), directory.path(), Some("tmpfs"), MsFlags::empty(), Some(&*options))
            });
        mounted.inspect_err(|_| say_not_run("a test on a small disk, which needs root to mount")).ok()?;
        Some(Self(directory))
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = nix::mount::umount2(self.0.path(), nix::mount::MntFlags::MNT_DETACH);
    }
}

/// Waits for something that must happen. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !has_happened() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The ids of the processes whose environment has this scratch home.
pub fn processes_of(scratch: &Scratch) -> Vec<String> {
    let wanted = format!("HOME={}\0", scratch.home.display());
    let has_home = |id: &String| {
        std::fs::read(format!("/proc/{id}/environ"))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&wanted))
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name().into_string().unwrap())
        .filter(has_home)
        .collect()
}

fn restrict(command: &mut Command, outer: Outer) {
    let failing = |errno: i32, rules: BTreeMap<i64, Vec<SeccompRule>>| -> BpfProgram {
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)
            .unwrap()
            .try_into()
            .unwrap()
    };
    let always = |calls: &[i64]| calls.iter().map(|call| (*call, Vec::new())).collect::<BTreeMap<_, _>>();
    let filters = match outer {
        Outer::Nothing => return,
        Outer::Docker => {
            let new_user = libc::CLONE_NEWUSER as u64;
            let flag =
                SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(new_user), new_user);
            let mut rules = always(&[libc::SYS_unshare, libc::SYS_mount, libc::SYS_pidfd_getfd]);
            rules.insert(libc::SYS_clone, vec![SeccompRule::new(vec![flag.unwrap()]).unwrap()]);
            vec![failing(libc::EPERM, rules), failing(libc::ENOSYS, always(&[libc::SYS_clone3]))]
        }
        Outer::Ubuntu => vec![failing(libc::EACCES, always(&[libc::SYS_mount, libc::SYS_mount_setattr]))],
        Outer::NoBindMounts => vec![failing(libc::EACCES, always(&[libc::SYS_move_mount]))],
        Outer::NoLandlock => vec![failing(libc::ENOSYS, always(&[libc::SYS_landlock_create_ruleset]))],
        Outer::NoSockets => vec![failing(libc::EPERM, always(&[libc::SYS_sendto, libc::SYS_shutdown]))],
        Outer::Listener => vec![failing(libc::EPERM, always(&[libc::SYS_acct]))],
    };
    let install = move || {
        filters
            .iter()
            .try_for_each(|filter| seccompiler::apply_filter(filter))
            .map_err(|_| std::io::Error::last_os_error())?;
        // SAFETY: the program outlives the call, and the other calls take integers.
        unsafe {
            if outer == Outer::Listener {
                let program = libc::sock_fprog {
                    len: filters[0].len() as u16,
                    filter: filters[0].as_ptr().cast_mut().cast(),
                };
                let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
                let listener = libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &raw const program,
                );
                libc::fcntl(listener as i32, libc::F_SETFD, 0);
            }
            if outer == Outer::Docker {
                const CAP_SYS_PTRACE: u64 = 19;
                libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_PTRACE);
            }
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(install) };
}
