//! Says which file accesses the sandbox denied, and does not blame it for anything else.

mod remedies;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use memchr::memmem;
use nix::unistd::{AccessFlags, eaccess};

use self::remedies::{missing_terminal, no_udp, subdirectory_hint, unlisted_parent};
use super::{Plan, Sandbox};
use crate::denial::{Denial, DenialKind};
use crate::paths::is_within_any;
use crate::stream::Stream;

/// Error messages that may mean a denial. Most lack their first letter, which programs write in either case.
const COMPLAINTS: &[&str] = &["ermission denied", "ead-only file system", "esource busy", "EACCES"];
const LOOKUP_FAILURES: &[&str] = &["failure in name resolution", "EAI_AGAIN", "ould not resolve host"];
const NO_REPOSITORY: &str = "ot a git repository";
/// What bun says when it cannot list a directory above its own.
const UNLISTED_PARENT: &str = "CouldntReadCurrentDirectory";
/// What Java says when it cannot bind a port.
const REFUSED_BIND: &str = "BindException: Permission denied";
const NO_TERMINAL: &[&str] = &[
    "problem with the editor 'false'",
    "Output is not to a terminal",
    "Standard input is not a terminal",
    "/dev/tty: No such device",
    "'/dev/tty': No such device",
];
const MAX_KEPT: usize = 64;
const MAX_WRITES: usize = 1024;
const MAX_LINE: usize = 1024;

/// Collects a command's attempted writes and error messages, and turns them into denials with remedies.
pub(crate) struct Explainer<'a> {
    sandbox: Rc<Sandbox<'a>>,
    plan: Rc<Plan>,
    /// The directory against which relative paths in error messages are resolved.
    pub(crate) directory: PathBuf,
    denied_writes: Vec<PathBuf>,
    /// Lines that look like a denial, each with whether it was on stderr.
    complaints: Vec<(String, bool)>,
    /// The unfinished line of stdout and of stderr.
    partial: [Vec<u8>; 2],
}

impl<'a> Explainer<'a> {
    pub(crate) fn new(sandbox: &Rc<Sandbox<'a>>, plan: &Rc<Plan>) -> Self {
        Self {
            sandbox: Rc::clone(sandbox),
            plan: Rc::clone(plan),
            directory: sandbox.workspace.directory.clone(),
            denied_writes: Vec::new(),
            complaints: Vec::new(),
            partial: Default::default(),
        }
    }

    /// Notes that the command is about to change `path`, if only the sandbox would deny that.
    pub(crate) fn note_change(&mut self, path: &Path) {
        let has_room =
            || self.denied_writes.len() < MAX_WRITES && !path.iter().any(|name| name == "__pycache__");
        if !self.can_write(path) && has_room() && host_can_write(path) {
            self.denied_writes.push(path.to_owned());
        }
    }

    /// Keeps the lines of output that look like a denial.
    pub(crate) fn note_output(&mut self, bytes: &[u8], stream: Stream) {
        let is_stderr = stream == Stream::Stderr;
        if self.complaints.len() >= MAX_KEPT {
            return;
        }
        let mut text = std::mem::take(&mut self.partial[usize::from(is_stderr)]);
        text.extend_from_slice(bytes);
        let whole = memchr::memrchr(b'\n', &text).map_or(0, |newline| newline + 1);
        for sign in COMPLAINTS.iter().chain(LOOKUP_FAILURES).chain(NO_TERMINAL).chain([
            &NO_REPOSITORY,
            &UNLISTED_PARENT,
            &REFUSED_BIND,
        ]) {
            for at in memmem::find_iter(&text[..whole], sign).take(MAX_KEPT) {
                let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
                let end = at + memchr::memchr(b'\n', &text[at..]).unwrap_or(0);
                let line = &text[start.max(at.saturating_sub(MAX_LINE))..end.min(at + MAX_LINE)];
                self.complaints.push((String::from_utf8_lossy(line).into_owned(), is_stderr));
            }
        }
        text.drain(..whole.max(text.len().saturating_sub(MAX_LINE)));
        self.partial[usize::from(is_stderr)] = text;
    }

    /// The denials to report: first the writes that were seen, then those inferred from error messages.
    pub(crate) fn denials(mut self, has_failed: bool) -> Vec<Denial> {
        for stream in Stream::BOTH {
            self.note_output(b"\n", stream);
        }
        let mut denials: Vec<Denial> = self
            .denied_writes
            .iter()
            .filter(|path| self.has_mattered(path))
            .map(|path| self.denied_write(path))
            .collect();
        let mut likely = Vec::new();
        for (line, is_stderr) in &self.complaints {
            if line.contains(NO_REPOSITORY) {
                likely.extend(self.closed_repository());
            } else if line.contains(UNLISTED_PARENT) {
                likely.extend(has_failed.then(unlisted_parent));
            } else if line.contains(REFUSED_BIND) {
                likely.extend((has_failed && !self.plan.mode.is_full()).then(no_udp));
            } else if NO_TERMINAL.iter().any(|sign| line.contains(sign)) {
                likely.extend(has_failed.then(missing_terminal));
            } else if has_failed || *is_stderr {
                // A command that succeeds may only be printing someone else's errors.
                likely.extend(self.paths_in(line).filter_map(|path| self.likely_denial(&path)));
                likely.extend(lookup_failure(line));
            }
        }
        denials.extend(likely.into_iter().map(Denial::inferred));
        denials
    }

    /// Whether a denied write is worth reporting. Tools try to write their own dot files, and mostly do
    /// without.
    fn has_mattered(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let in_home = path.strip_prefix(&self.sandbox.workspace.home).map(Path::to_string_lossy);
        let is_dot_file = name.starts_with('.') || in_home.is_ok_and(|rest| rest.starts_with('.'));
        // A program that cannot take a lock names the file that it wanted to change.
        let named = name.strip_suffix(".lock").filter(|file| !file.is_empty()).unwrap_or(&name);
        !is_dot_file
            || self.sandbox.grants.can_write(path)
            || self.complaints.iter().any(|(line, _)| line.contains(named))
    }

    fn closed_repository(&self) -> Option<Denial> {
        let root = self.sandbox.enclosing_repository()?;
        Some(Denial::new(DenialKind::Read, root.join(".git").display(), subdirectory_hint(root)))
    }

    fn paths_in(&self, line: &str) -> impl Iterator<Item = PathBuf> {
        let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c));
        let paths = words.filter(|word| word.contains(['/', '.'])).map(|word| self.directory.join(word));
        paths.filter_map(|path| {
            path.canonicalize()
                .ok()
                .or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
        })
    }

    fn likely_denial(&self, path: &Path) -> Option<Denial> {
        if self.denied_writes.iter().any(|known| known == path)
            || path.starts_with("/proc")
            || path.starts_with("/dev")
        {
            None
        } else if is_within_any(path, &self.sandbox.protected_paths.hidden) {
            Some(Denial::new(
                DenialKind::Read,
                path.display(),
                "The profile hides this path, in `files.hide`. Git can work around it only if it is ignored.",
            ))
        } else if self.sandbox.workspace.home.starts_with(path) && !self.can_read(path) {
            Some(Denial::new(
                DenialKind::Read,
                path.display(),
                "Grant only the directory that you need, with `read` under `[files]` in the profile.",
            ))
        } else if self.is_beside_hidden(path) {
            let hint = "In the `basic` tier, a file made beside a hidden path cannot be read until the next command. Work in a subdirectory.";
            Some(Denial::new(DenialKind::Read, path.display(), hint))
        } else if !self.can_read(path) && eaccess(path, AccessFlags::R_OK).is_ok() {
            Some(Denial::new(DenialKind::Read, path.display(), self.grant_hint("read", path)))
        } else {
            // With a broker, every denied write is already known.
            let is_denied = !self.plan.mode.is_brokered && !self.can_write(path) && host_can_write(path);
            is_denied.then(|| self.denied_write(path))
        }
    }

    fn is_beside_hidden(&self, path: &Path) -> bool {
        let holds_hidden = |parent: &Path| {
            self.sandbox.protected_paths.hidden.iter().any(|hidden| hidden.starts_with(parent))
        };
        !self.plan.mode.is_full()
            && self.can_write(path)
            && path.is_file()
            && path.parent().is_some_and(holds_hidden)
    }

    fn can_read(&self, path: &Path) -> bool {
        self.sandbox.grants.can_read(path) || is_within_any(path, &self.plan.temporary)
    }

    fn can_write(&self, path: &Path) -> bool {
        let is_granted = self.sandbox.grants.can_write(path) || is_within_any(path, &self.plan.temporary);
        is_granted && !is_within_any(path, &self.plan.mounted) && !self.is_sealed(path)
    }

    fn is_sealed(&self, path: &Path) -> bool {
        self.plan.home_guard.as_ref().is_some_and(|home_guard| {
            home_guard.covers(path) && !self.sandbox.workspace.home.starts_with(path)
        })
    }
}

/// Whether the user could write `path` outside the sandbox. If not, the sandbox is not the cause.
fn host_can_write(path: &Path) -> bool {
    let changed = if path.exists() { Some(path) } else { path.parent() };
    changed.is_some_and(|changed| eaccess(changed, AccessFlags::W_OK).is_ok())
}

fn lookup_failure(line: &str) -> Option<Denial> {
    let hint = "No DNS query leaves the sandbox. Grant the host with --allow-host HOST, and have the \
                program connect through $HTTPS_PROXY, which looks the name up.";
    LOOKUP_FAILURES
        .iter()
        .any(|sign| line.contains(sign))
        .then(|| Denial::new(DenialKind::Network, "DNS", hint))
}
