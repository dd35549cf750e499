//! Finds and signals the descendants of one process, without allocating.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;

const DIRECTORY: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_CLOEXEC);
/// Bounds a walk up the tree, which reused ids could in theory turn into a circle.
const DEEPEST: usize = 1 << 16;

/// A process as `/proc` shows it. It keeps that directory open, so a later process with its id is never
/// mistaken for it.
pub(super) struct Process {
    directory: OwnedFd,
    pub(super) id: i32,
    pub(super) parent: i32,
    pub(super) group: i32,
    pub(super) has_terminal: bool,
    pub(super) threads: u64,
    pub(super) start_time: StartTime,
}

/// Orders processes by when they started: the clock tick, and within one tick the id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize)]
pub(super) struct StartTime(u64, i32);

impl StartTime {
    /// A value that is earlier than that of any process that starts from now on. Allocates.
    pub(super) fn now() -> Self {
        const TICK_MS: u64 = 10;
        let uptime = nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME)
            .map(std::time::Duration::from)
            .unwrap_or_default();
        let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let last_id = load.split_whitespace().last().and_then(|id| id.parse().ok());
        Self(uptime.as_millis() as u64 / TICK_MS, last_id.unwrap_or(0))
    }
}

impl Process {
    /// Looks up a process by its id, or by that of one of its threads.
    pub(super) fn find(id: i32) -> Option<Self> {
        let mut path = [0u8; 24];
        std::io::Write::write_fmt(&mut &mut path[..], format_args!("/proc/{id}")).ok()?;
        let directory = open(CStr::from_bytes_until_nul(&path).ok()?, DIRECTORY, Mode::empty()).ok()?;
        let mut text = [0; 1024];
        let length =
            nix::unistd::read(openat(&directory, c"stat", OFlag::O_CLOEXEC, Mode::empty()).ok()?, &mut text)
                .ok()?;
        // The name, in brackets, may hold anything.
        let after_name = text[..length].rsplit(|byte| *byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let (parent, group) = (fields.nth(1)?.parse().ok()?, fields.next()?.parse().ok()?);
        let has_terminal = fields.nth(1)? != "0";
        let (threads, tick) = (fields.nth(12)?.parse().ok()?, fields.nth(1)?.parse().ok()?);
        Some(Self { directory, id, parent, group, has_terminal, threads, start_time: StartTime(tick, id) })
    }

    pub(super) fn descends_from(&self, ancestor: i32) -> bool {
        let parents = std::iter::successors(Some(self.parent), |id| Some(Self::find(*id)?.parent));
        parents.take(DEEPEST).take_while(|id| *id > 0).any(|id| id == ancestor)
    }

    pub(super) fn signal(&self, signal: i32) {
        // SAFETY: the call takes integers and a null pointer. It fails only if the process is gone.
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, self.directory.as_raw_fd(), signal, 0, 0) };
    }
}

pub(super) fn for_each_descendant(ancestor: i32, mut visit: impl FnMut(&Process)) {
    let Ok(all) = open(c"/proc", DIRECTORY, Mode::empty()) else { return };
    for_each_name(all.as_fd(), |name| {
        let process = name.to_str().ok().and_then(|name| name.parse().ok()).and_then(Process::find);
        if let Some(process) = process.filter(|process| process.descends_from(ancestor)) {
            visit(&process);
        }
    });
}

/// Visits each name in a directory. Uses `getdents64`, since `readdir` allocates.
fn for_each_name(directory: BorrowedFd, mut visit: impl FnMut(&CStr)) {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut buffer = [0u8; 4096];
    loop {
        // SAFETY: the kernel writes at most the given length into the buffer.
        let filled = unsafe {
            libc::syscall(libc::SYS_getdents64, directory.as_raw_fd(), buffer.as_mut_ptr(), buffer.len())
        };
        let Ok(filled @ 1..) = usize::try_from(filled) else { return };
        let mut rest = &buffer[..filled];
        while rest.len() > NAME_AT {
            let length = u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]);
            if let Ok(name) = CStr::from_bytes_until_nul(&rest[NAME_AT..]) {
                visit(name);
            }
            rest = rest.get(usize::from(length).max(NAME_AT)..).unwrap_or_default();
        }
    }
}
