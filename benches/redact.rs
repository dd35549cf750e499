//! `wardsh redact` beside `cat | cat`: time and peak memory on 256 MiB, and on hostile input.
//!
//! `cargo bench --bench redact [-- DIRECTORY]`. With a directory, it instead lists the lines of the
//! text files there that redaction changes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;

const WARDSH: &str = env!("CARGO_BIN_EXE_wardsh");
const MIB: usize = 1 << 20;
const ROUNDS: usize = 9;
const KNOWN_SECRETS: usize = 10;

const CRATES: &[&str] =
    &["serde", "tokio", "regex-syntax", "hyper-util", "rustls", "proc-macro2", "keyring", "libc"];
/// `@` becomes a crate, `#` a number and `%` a hash.
const LOG_LINES: &[&str] = &[
    "   Compiling @ v1.#.#",
    "  Downloaded @ v0.#.# (registry `https://index.example.com/`)",
    "     Running `rustc --crate-name @ --edition=2021 src/lib.rs -C metadata=% --out-dir /build/target/debug/deps`",
    "warning: unused variable: `token`",
    "  --> src/@/parser.rs:#:#",
    "test @::tests::reads_the_header_# ... ok",
    "[#/900] Building CXX object lib/@/CMakeFiles/@.dir/Passes.cpp.o",
    "gcc -O2 -Wall -fPIC -ffunction-sections -Iinclude -c src/@.c -o build/@-%.o",
    "2025-03-14T09:26:53.#Z INFO step # finished in #.# seconds, cache key %",
    "\x1b[1;32m    Finished\x1b[0m # passed; 0 failed",
];

/// Each is repeated, to keep some detector reading ahead for as long as it will.
const HOSTILE: &[&str] =
    &["-eyJ", "-sk-", "token=", "a://b:", "-----BEGIN PRIVATE KEY-----", "\x1b[m", "é", "key"];

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    if let Some(directory) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        return changed_lines(scratch.path(), Path::new(&directory));
    }
    let mut rng = Rng::with_seed(1);
    let secrets = (0..KNOWN_SECRETS)
        .map(|n| format!("SERVICE{n}_TOKEN={}\n", (0..32).map(|_| rng.alphanumeric()).collect::<String>()));
    fs::write(scratch.path().join(".env"), secrets.collect::<String>()).unwrap();
    println!(
        "{:<34} {:>5} {:>10} {:>10} {:>6} {:>9}",
        "input", "MiB", "cat | cat", "redact", "ratio", "peak MiB"
    );
    for (name, ending) in [("build log", "\n"), ("build log as one line", " ")] {
        compare(scratch.path(), name, 256, ROUNDS, || log_line(&mut rng) + ending);
    }
    let random = || (0..4096).map(|_| rng.u8(..)).collect::<Vec<u8>>();
    compare(scratch.path(), "random bytes", 64, 1, random);
    for unit in HOSTILE {
        compare(scratch.path(), &format!("{unit:?}"), 8, 1, || unit.repeat(1024));
    }
}

fn log_line(rng: &mut Rng) -> String {
    let line = rng.choice(LOG_LINES).unwrap().replace('@', rng.choice(CRATES).unwrap());
    line.replace('#', &rng.u16(..900).to_string()).replace('%', &format!("{:016x}", rng.u64(..)))
}

fn redact(scratch: &Path) -> Command {
    let mut command = Command::new(WARDSH);
    command.arg("redact").current_dir(scratch).env_clear().env("HOME", scratch);
    command
}

fn compare<T: AsRef<[u8]>>(
    scratch: &Path,
    name: &str,
    size: usize,
    rounds: usize,
    mut next: impl FnMut() -> T,
) {
    let path = scratch.join("input");
    let (mut file, mut written) = (BufWriter::new(File::create(&path).unwrap()), 0);
    while written < size * MIB {
        let text = next();
        file.write_all(text.as_ref()).unwrap();
        written += text.as_ref().len();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    let (mut plain, mut redacted): (Vec<_>, Vec<_>) = (0..rounds)
        .map(|_| (time(&path, &mut Command::new("cat")), time(&path, &mut redact(scratch))))
        .unzip();
    plain.sort();
    redacted.sort();
    let (plain, redacted) = (plain[rounds / 2], redacted[rounds / 2]);
    let (ratio, peak) = (redacted.div_duration_f64(plain), peak_mib(scratch, &path));
    let (plain, redacted) = (plain.as_millis(), redacted.as_millis());
    println!("{name:<34} {size:>5} {plain:>7} ms {redacted:>7} ms {ratio:>6.1} {peak:>9.1}");
}

/// `cat INPUT | filter > /dev/null`
fn time(input: &Path, filter: &mut Command) -> Duration {
    let start = Instant::now();
    let mut source = Command::new("cat").arg(input).stdout(Stdio::piped()).spawn().unwrap();
    assert!(filter.stdin(source.stdout.take().unwrap()).stdout(Stdio::null()).status().unwrap().success());
    assert!(source.wait().unwrap().success());
    start.elapsed()
}

/// Read while the filter still waits for the end of its input.
fn peak_mib(scratch: &Path, input: &Path) -> f64 {
    let mut filter = redact(scratch).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    std::io::copy(&mut File::open(input).unwrap(), filter.stdin.as_mut().unwrap()).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", filter.id())).unwrap();
    assert!(filter.wait().unwrap().success());
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    peak.unwrap().parse::<f64>().unwrap() / 1024.0
}

fn changed_lines(scratch: &Path, directory: &Path) {
    let (mut pending, mut total, mut changed) = (vec![directory.to_owned()], 0, 0);
    while let Some(path) = pending.pop() {
        if path.is_dir() && !path.is_symlink() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Ok(before) = fs::read_to_string(&path) {
            let mut filter =
                redact(scratch).stdin(File::open(&path).unwrap()).stdout(Stdio::piped()).spawn().unwrap();
            let mut after = String::new();
            filter.stdout.take().unwrap().read_to_string(&mut after).unwrap();
            assert!(filter.wait().unwrap().success());
            total += before.lines().count();
            let kept: HashSet<&str> = after.lines().collect();
            for (number, line) in (1..).zip(before.lines()).filter(|(_, line)| !kept.contains(line)) {
                changed += 1;
                println!(
                    "{}:{number}: {:.160}",
                    path.strip_prefix(directory).unwrap().display(),
                    line.trim()
                );
            }
        }
    }
    println!("{changed} of {total} lines changed");
}
