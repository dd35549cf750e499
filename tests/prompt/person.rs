//! Someone at a terminal, who types and waits for what should appear.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{Termios, tcgetattr};

use crate::machine::{Bench, DOCKER, FULL, Machine, as_both_users, eventually};

/// The editor turns bracketed paste on just before it draws the prompt.
const EDITOR_STARTS: &str = "\x1b[?2004h";
const EDITOR_ENDS: &str = "\x1b[?2004l";

pub fn machines() -> Vec<Machine> {
    as_both_users(&[FULL, DOCKER])
}

pub struct Person {
    pub wardsh: Child,
    master: Option<File>,
    slave: OwnedFd,
    modes_before: Termios,
    /// Everything that was shown, and how much of it has been looked at.
    shown: Vec<u8>,
    seen: usize,
}

impl Person {
    /// At the first prompt, under a profile with this body.
    pub fn at(bench: &Bench, profile: &str) -> Self {
        let mut person = Self::starting(bench, "xterm", &["--profile", &bench.profile(profile)]);
        person.sees_prompt();
        person
    }

    pub fn starting(bench: &Bench, kind: &str, arguments: &[&str]) -> Self {
        let mut command = bench.restricted("setsid");
        command.arg("--ctty").arg(bench.root().join("wardsh")).args(arguments);
        Self::using(command.args(["--tier", bench.machine.tier]).env("TERM", kind).env("LANG", "C.UTF-8"))
    }

    /// `command` goes through `setsid --ctty`.
    pub fn using(command: &mut Command) -> Self {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        for side in [&pty.master, &pty.slave] {
            fcntl(side, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let modes_before = tcgetattr(&pty.slave).unwrap();
        let side = || pty.slave.try_clone().unwrap();
        let wardsh = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        Self {
            wardsh,
            master: Some(pty.master.into()),
            slave: pty.slave,
            modes_before,
            shown: Vec::new(),
            seen: 0,
        }
    }

    pub fn types(&mut self, keys: impl AsRef<[u8]>) -> &mut Self {
        self.master.as_ref().unwrap().write_all(keys.as_ref()).unwrap();
        self
    }

    /// Waits for `text`, and returns what came before it. The limit only turns a hang into a failure.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(at) = memchr::memmem::find(&self.shown[self.seen..], text.as_bytes()) {
                let before = String::from_utf8_lossy(&self.shown[self.seen..][..at]).into_owned();
                self.seen += at + text.len();
                return before;
            }
            assert!(
                Instant::now() < deadline,
                "never saw {text:?} in {:?}",
                String::from_utf8_lossy(&self.shown[self.seen..])
            );
            self.looks(100);
        }
    }

    fn looks(&mut self, milliseconds: u8) -> bool {
        let Some(mut master) = self.master.as_ref() else { return false };
        let has_output = poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], milliseconds) == Ok(1);
        if has_output {
            let mut bytes = [0; 16 << 10];
            let length = master.read(&mut bytes).unwrap();
            self.shown.extend_from_slice(&bytes[..length]);
        }
        has_output
    }

    /// Returns what came before it.
    #[track_caller]
    pub fn sees_prompt(&mut self) -> String {
        let before = self.sees(&format!("{EDITOR_STARTS}\x1b[?2026h"));
        self.sees("$ ");
        before
    }

    /// Types a command, and waits until the editor has taken it.
    #[track_caller]
    pub fn enters(&mut self, command: &str) -> &mut Self {
        self.types(format!("{command}\r")).sees(&format!("{EDITOR_ENDS}\r\n"));
        self
    }

    /// What a command prints before the next prompt.
    #[track_caller]
    pub fn runs(&mut self, command: &str) -> String {
        self.enters(command).sees_prompt().replace("\r\n", "\n")
    }

    pub fn resizes(&self, rows: u16, columns: u16) {
        let size = ["rows".into(), rows.to_string(), "cols".into(), columns.to_string()];
        assert!(
            Command::new("stty")
                .args(size)
                .stdin(self.slave.try_clone().unwrap())
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn hangs_up(&mut self) {
        self.master = None;
    }

    pub fn transcript(&self) -> String {
        String::from_utf8_lossy(&self.shown).into_owned()
    }

    /// Returns wardsh's exit code, and requires that it left the terminal as it found it.
    #[track_caller]
    pub fn is_let_go(&mut self) -> i32 {
        eventually("wardsh ends", || {
            while self.looks(0) {}
            self.wardsh.try_wait().unwrap().is_some()
        });
        while self.looks(0) {}
        if self.master.is_some() {
            assert_eq!(tcgetattr(&self.slave).unwrap(), self.modes_before);
            let shown = self.transcript();
            assert!(shown.rfind(EDITOR_STARTS) <= shown.rfind(EDITOR_ENDS), "{shown:?}");
        }
        self.wardsh.wait().unwrap().code().unwrap()
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        let _ = self.wardsh.kill();
        let _ = self.wardsh.wait();
    }
}
