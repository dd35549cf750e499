//! Limits on processes, memory, CPU time and file size.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::Mode;
use crate::profile::Limits;

/// The profile's limits, as rlimits and an optional cgroup.
pub(super) struct ResourceLimits {
    per_process: Vec<(Resource, u64)>,
    pub(super) cgroup: Option<Cgroup>,
}

impl ResourceLimits {
    pub(super) fn new(limits: &Limits, mode: Mode) -> io::Result<Self> {
        let cgroup = limits.cgroup.as_deref().map(|parent| Cgroup::create(parent, limits)).transpose()?;
        // Outside a user namespace the kernel counts all of the user's threads, so leave room for
        // as many as the machine has now.
        let others = if mode.is_full() { 0 } else { threads_on_machine() };
        let per_process = [
            (Resource::RLIMIT_NPROC, (limits.processes > 0).then(|| limits.processes.saturating_add(others))),
            // Unlike RLIMIT_AS, this ignores the address space that a JIT reserves and never touches.
            (Resource::RLIMIT_DATA, limits.memory.0.filter(|_| cgroup.is_none())),
            (Resource::RLIMIT_CPU, limits.cpu_time.0.map(|time| time.as_secs_f64().ceil() as u64)),
            (Resource::RLIMIT_FSIZE, limits.file_size.0),
            // A core file would be written by the kernel, wherever the machine keeps them.
            (Resource::RLIMIT_CORE, Some(0)),
        ];
        let per_process =
            per_process.into_iter().filter_map(|(resource, most)| Some((resource, most?))).collect();
        Ok(Self { per_process, cgroup })
    }

    /// Puts the calling process under the limits. Only makes system calls, so it is safe after the fork.
    pub(super) fn apply(&self) -> nix::Result<()> {
        if let Some(cgroup) = &self.cgroup {
            nix::unistd::write(&cgroup.members, b"0")?;
        }
        for (resource, most) in &self.per_process {
            let (soft, hard) = getrlimit(*resource)?;
            // A second between the limits, so that the command gets SIGXCPU and not just SIGKILL.
            let margin = u64::from(*resource == Resource::RLIMIT_CPU);
            setrlimit(*resource, soft.min(*most), hard.min(most.saturating_add(margin)))?;
        }
        Ok(())
    }
}

fn threads_on_machine() -> u64 {
    nix::sys::sysinfo::sysinfo().map_or(0, |info| info.process_count().into())
}

/// A cgroup of the command's own, removed when dropped.
pub(super) struct Cgroup {
    members: File,
    _directory: Removed,
}

struct Removed(PathBuf);

impl Cgroup {
    fn create(parent: &Path, limits: &Limits) -> io::Result<Self> {
        let explain = |error: io::Error| {
            io::Error::other(format!(
                "{error}; `limits.cgroup` must name a delegated cgroup v2 directory whose \
                 cgroup.subtree_control has `pids` and `memory`, and {parent:?} is none"
            ))
        };
        let path = parent.join(format!("wardsh-{}", nix::unistd::gettid()));
        // One that a killed run or a session left behind is empty, and so can be removed.
        for entry in parent.read_dir().into_iter().flatten().flatten() {
            let maker =
                entry.file_name().to_str().and_then(|name| name.strip_prefix("wardsh-")?.parse::<u32>().ok());
            if maker.is_some_and(|id| !Path::new(&format!("/proc/{id}")).exists()) {
                let _ = std::fs::remove_dir(entry.path());
            }
        }
        let _ = std::fs::remove_dir(&path);
        std::fs::create_dir(&path).map_err(explain)?;
        let directory = Removed(path);
        let open = |name| File::options().write(true).open(directory.0.join(name)).map_err(explain);
        for (name, most) in
            [("pids.max", Some(limits.processes).filter(|n| *n > 0)), ("memory.max", limits.memory.0)]
        {
            if let Some(most) = most {
                nix::unistd::write(open(name)?, most.to_string().as_bytes())?;
            }
        }
        Ok(Self { members: open("cgroup.procs")?, _directory: directory })
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.members.as_fd()
    }
}

impl Drop for Removed {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}
