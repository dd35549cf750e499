//! A scratch home and workspace, and the real binary pointed at them.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub const WARDSH: &str = env!("CARGO_BIN_EXE_wardsh");

pub struct Scratch {
    root: tempfile::TempDir,
    pub home: PathBuf,
    pub workspace: PathBuf,
}

impl Scratch {
    /// Not under `/tmp`, where writing and deleting are ordinary.
    pub fn new() -> Self {
        Self::under("/var/tmp")
    }

    pub fn under(parent: &str) -> Self {
        let root = tempfile::tempdir_in(parent).unwrap();
        let home = root.path().join("home");
        let workspace = home.join("project");
        std::fs::create_dir_all(&workspace).unwrap();
        Self { root, home, workspace }
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Writes a file, by a path relative to the workspace, and its parents.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// Writes a profile outside the workspace, and returns what `--profile` takes.
    pub fn profile(&self, body: &str) -> String {
        let path = self.write(self.root().join("profile.toml"), format!("version = 1\n{body}"));
        path.to_str().unwrap().to_owned()
    }

    /// Any program, in the workspace, with the scratch home and nothing inherited.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.workspace)
            .env_clear()
            .env("HOME", &self.home)
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .stdin(Stdio::null());
        command
    }

    pub fn wardsh(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(WARDSH);
        command.args(arguments);
        command
    }

    /// One verdict for each command, through `check --batch`. Nothing runs.
    pub fn verdicts<S: AsRef<str>>(&self, options: &[&str], commands: &[S]) -> Vec<Value> {
        let line = |command: &S| format!("{}\n", serde_json::json!({"command": command.as_ref()}));
        let input: String = commands.iter().map(line).collect();
        let output = with_input(self.wardsh(&["check", "--batch"]).args(options), input);
        assert!(output.status.success(), "{}", stderr(&output));
        let verdicts: Vec<Value> = stdout(&output).lines().map(|l| l.parse().unwrap()).collect();
        assert_eq!(verdicts.len(), commands.len());
        verdicts
    }
}

/// Something that a test needs, and that `.ci/run` can vouch for.
#[derive(Clone, Copy)]
pub enum Prerequisite {
    /// The programs that `.ci/run` installs.
    Tools,
    Root,
}

impl Prerequisite {
    /// Whether `WARDSH_TEST_REQUIRE` lists this, so that a test that lacks it fails.
    pub fn is_required(self) -> bool {
        let name = match self {
            Self::Tools => "tools",
            Self::Root => "root",
        };
        std::env::var("WARDSH_TEST_REQUIRE").is_ok_and(|list| list.split(',').any(|entry| entry == name))
    }
}

/// Prints `NOT RUN` past the test runner's capture, so that a skipped part never looks like a pass.
///
/// This never fails. Ask for a tool with `is_installed` and for root with `is_root`, which do in CI.
pub fn say_not_run(what: &str) {
    std::io::stderr().write_all(format!("NOT RUN: {what}\n").as_bytes()).unwrap();
}

/// Looks for a program in /usr/bin, or a full path. A missing one is `NOT RUN`, or in CI a failure.
pub fn is_installed(program: &str) -> bool {
    let is_there = Path::new("/usr/bin").join(program).exists();
    if !is_there {
        assert!(
            !Prerequisite::Tools.is_required(),
            "WARDSH_TEST_REQUIRE has `tools`, but {program} is missing"
        );
        say_not_run(&format!("a test that needs {program}, which .ci/run installs"));
    }
    is_there
}

pub fn with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    std::thread::scope(|scope| {
        // The program may rightly stop reading early.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    })
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|error| panic!("{error}: {}{}", stdout(output), stderr(output)))
}

/// Fetches from a host that only `greeting_proxy` can reach.
pub const FETCH: &str = "curl -sf http://packages.test/hello";

/// Starts a proxy on loopback that answers every request with `hello`, and returns its URL for `http_proxy`.
pub fn greeting_proxy() -> String {
    use std::io::BufRead;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::io::BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n").ok();
        }
    });
    url
}
