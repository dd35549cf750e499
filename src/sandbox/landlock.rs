//! The Landlock ruleset: which files, and no TCP, UDP or host socket unless a namespace covers it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, make_bitflags,
};
use nix::errno::Errno;

use super::Mode;
use super::grants::{HOST_SHARED_MEMORY, Tree};
use crate::error::{Error, Result};

const MINIMUM_ABI: i32 = 2;
/// The devices that every command may use.
pub(super) const OPEN_DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];
pub(super) const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
pub(super) const DEVICE: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev});
/// The rights in a writable tree. `ResolveUnix` is never granted: the command's own sockets work without it,
/// and the host's would work with it.
pub(super) const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    Execute | ReadFile | ReadDir | WriteFile | Truncate | RemoveDir | RemoveFile | Refer
        | MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym
});

/// The rights in a tree that is granted for writing. A device takes its ioctls if the grant names it, or a
/// directory of devices such as `/dev/dri`. A wider grant does not give them.
pub(super) fn writing(tree: &Tree) -> BitFlags<AccessFs> {
    let is_device = || {
        nix::sys::stat::fstat(&tree.handle)
            .is_ok_and(|status| matches!(status.st_mode & libc::S_IFMT, libc::S_IFCHR | libc::S_IFBLK))
    };
    let is_below_dev = tree.path.parent().is_some_and(|parent| parent.starts_with("/dev"))
        && !tree.path.starts_with(HOST_SHARED_MEMORY);
    if is_below_dev || is_device() { WRITE | AccessFs::IoctlDev } else { WRITE }
}

/// The kernel's Landlock version, if it is enough to run anything.
pub(super) fn abi() -> Result<i32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no attributes.
    let answer = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, ASK_VERSION) };
    let problem = match Errno::result(answer).map(|abi| (abi as i32).min(simulated_abi())) {
        Ok(abi) if abi >= MINIMUM_ABI => return Ok(abi),
        Ok(abi) => format!("this kernel has Landlock ABI {abi}; upgrade to Linux 5.19 or later"),
        Err(Errno::EOPNOTSUPP) => {
            "Landlock is switched off; add `landlock` to the kernel's `lsm=` parameter".into()
        }
        Err(errno) => format!(
            "Landlock is not available ({errno}); use Linux 5.19 or later, and a container runtime that allows it"
        ),
    };
    Err(Error::new(format!("cannot confine commands, so nothing runs: {problem}")))
}

/// The ABI at which tests cap the kernel's, to imitate an older one. A release build has no such switch.
fn simulated_abi() -> i32 {
    let asked = cfg!(debug_assertions).then(|| std::env::var("WARDSH_TEST_LANDLOCK_ABI").ok()?.parse().ok());
    asked.flatten().unwrap_or(i32::MAX)
}

/// Adds grants to a `LandlockRuleset`'s ruleset.
pub(super) struct Rules {
    ruleset: RulesetCreated,
    grantable: BitFlags<AccessFs>,
}

impl Rules {
    /// Grants `access` at and below `handle`. On a file, the rights that only apply to directories are left
    /// out.
    pub(super) fn allow(&mut self, handle: impl AsFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        self.add(handle, access & self.grantable)
    }

    /// Lets one file be executed. Where programs are listed, nothing else grants `Execute`.
    pub(super) fn allow_program(&mut self, file: impl AsFd) -> io::Result<()> {
        self.add(file, AccessFs::Execute | AccessFs::ReadFile)
    }

    fn add(&mut self, handle: impl AsFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        (&mut self.ruleset).add_rule(PathBeneath::new(handle, access)).map(drop).map_err(io::Error::other)
    }

    pub(super) fn allow_devices(&mut self) -> io::Result<()> {
        for device in OPEN_DEVICES {
            if let Some(tree) = Tree::open(Path::new(device)) {
                self.allow(tree.handle, DEVICE)?;
            }
        }
        Ok(())
    }
}

/// A ruleset that starts out granting nothing.
pub(super) struct LandlockRuleset {
    pub(super) ruleset: OwnedFd,
    created: RulesetCreated,
    grantable: BitFlags<AccessFs>,
}

impl LandlockRuleset {
    pub(super) fn new(mode: Mode) -> io::Result<Self> {
        let abi = ABI::from(mode.landlock_abi);
        let handled = AccessFs::from_all(abi);
        // Binding TCP is left open: only the broker can listen or connect.
        let network = AccessNet::from_all(abi) & !AccessNet::BindTcp;
        let create = || {
            let mut ruleset = Ruleset::default().handle_access(handled)?;
            if !mode.is_full() && !network.is_empty() {
                ruleset = ruleset.handle_access(network)?;
            }
            if mode.landlock_covers_signals() {
                ruleset = ruleset.scope(Scope::from_all(abi))?;
            }
            ruleset.create()
        };
        let created = create().map_err(io::Error::other)?;
        let ruleset =
            Option::from(created.try_clone()?).ok_or_else(|| io::Error::other("Landlock made no ruleset"))?;
        let grantable = if mode.lists_programs { handled & !AccessFs::Execute } else { handled };
        Ok(Self { ruleset, created, grantable })
    }

    pub(super) fn rules(&self) -> io::Result<Rules> {
        Ok(Rules { ruleset: self.created.try_clone()?, grantable: self.grantable })
    }

    /// Grants a directory that was mounted after the fork. Only makes a system call, so it is safe there.
    pub(super) fn allow_directory(&self, handle: BorrowedFd, access: BitFlags<AccessFs>) -> nix::Result<()> {
        const PATH_BENEATH: u32 = 1;
        #[repr(C, packed)]
        struct Rule(u64, i32);
        let rule = Rule((access & self.grantable).bits(), handle.as_raw_fd());
        let ruleset = self.ruleset.as_raw_fd();
        // SAFETY: `Rule` has the layout of `landlock_path_beneath_attr`, and outlives the call.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &raw const rule, 0)
        })
        .map(drop)
    }

    /// Confines the calling thread to the ruleset. Only makes a system call.
    pub(super) fn enter(&self) -> nix::Result<()> {
        // SAFETY: the call takes only integers.
        Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) })
            .map(drop)
    }
}
