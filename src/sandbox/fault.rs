//! A failure of the set-up, in a form that needs no allocation after the fork.

use std::fmt;

use nix::errno::Errno;

/// Where the set-up failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Namespaces,
    Mounts,
    Directory,
    Limits,
    Privileges,
    Landlock,
    Seccomp,
    Process,
}

/// The step of the set-up that failed, and its error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) step: Step,
    pub(crate) errno: Errno,
}

pub(crate) trait AtStep<T> {
    fn at(self, step: Step) -> Result<T, Fault>;
}

impl<T> AtStep<T> for nix::Result<T> {
    fn at(self, step: Step) -> Result<T, Fault> {
        self.map_err(|errno| Fault { step, errno })
    }
}

impl Step {
    pub(crate) const ALL: [Self; 8] = [
        Self::Namespaces,
        Self::Mounts,
        Self::Directory,
        Self::Limits,
        Self::Privileges,
        Self::Landlock,
        Self::Seccomp,
        Self::Process,
    ];
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = match self.step {
            Step::Namespaces => "set up the namespaces of the `full` tier",
            Step::Mounts => "mount the granted and protected paths",
            Step::Directory => "enter the working directory",
            Step::Limits => "apply the limits",
            Step::Privileges => "drop privileges",
            Step::Landlock => "apply Landlock",
            Step::Seccomp => "install the seccomp filter",
            Step::Process => "start bash",
        };
        write!(f, "cannot {what}: {}", self.errno.desc())
    }
}
