//! What wardsh adds to a command, beside bare bash and, if it is installed, bubblewrap.
//!
//! The contenders take turns within each round, and a ratio is the median of the rounds' ratios,
//! so that a busy machine affects all alike.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::time::Instant;

use support::Scratch;

const READ_ALL: &str = "find many -type f -exec cat {} + > /dev/null";
const START_MANY: &str = "for i in {1..1000}; do /bin/true $i; done";
const JUDGE_MANY: &str = "for i in {1..1000}; do /bin/rm -f missing/$i; done";
const WRITE_MANY: &str = "mkdir -p written; for i in {1..1000}; do echo $RANDOM > written/$i; done";
/// Crates that building wardsh has already fetched.
const MANIFEST: &str = "[package]\nname = 'sample'\nedition = '2021'\n[dependencies]\nserde_json = '1'\n";
const BUBBLEWRAP: &str =
    "--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind . . bash -c";

/// A name, and the milliseconds of each round.
type Row = (String, Vec<f64>);

fn main() {
    let scratch = Scratch::new();
    assert!(scratch.program("git").args(["init", "-q"]).status().unwrap().success());
    for number in 0..5000 {
        scratch.write(format!("many/{}/{number}.txt", number % 50), "some text\n");
    }

    let mut starts = contenders(&scratch, "true");
    starts.insert(1, ("check -- 'git status'".into(), scratch.wardsh(&["check", "--", "git status"])));
    report("Start-up: `true`", &race(starts, 500));

    report("Reading 5,000 files, beyond start-up", &beyond_start_up(&scratch, READ_ALL, 30));
    // With a thousand programs, the milliseconds of all are the microseconds of each.
    report("Starting 1,000 programs, beyond start-up", &beyond_start_up(&scratch, START_MANY, 5));
    report("The same with a program that the gate judges", &beyond_start_up(&scratch, JUDGE_MANY, 5));
    report("Writing 1,000 files with undo, beyond start-up", &beyond_start_up(&scratch, WRITE_MANY, 5));

    let bin = std::path::Path::new(env!("CARGO")).parent().unwrap();
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), Into::into);
    scratch.write(".gitignore", "target\n");
    scratch.write("src/main.rs", "fn main() {}\n");
    scratch.write("Cargo.toml", MANIFEST);
    let builds = contenders_with(&scratch, "rm -rf target; cargo build -q --offline", |command| {
        command
            .env("PATH", format!("{}:/usr/bin:/bin", bin.display()))
            .env("RUSTUP_HOME", bin.parent().unwrap())
            .env("CARGO_HOME", &cargo_home);
    });
    report("A clean cargo build", &race(builds, 5));

    println!("\nPeak memory of wardsh's own process");
    for bytes in ["1M", "1G"] {
        println!("  run --json, {bytes} of output: {}", peak_memory(&scratch, bytes));
    }
}

/// Each contender's own start-up, from the same round, is taken off its time.
fn beyond_start_up(scratch: &Scratch, text: &str, rounds: usize) -> Vec<Row> {
    let mut rows =
        race([text, "true"].into_iter().flat_map(|text| contenders(scratch, text)).collect(), rounds);
    let starts = rows.split_off(rows.len() / 2);
    for ((_, totals), (_, starts)) in rows.iter_mut().zip(starts) {
        totals.iter_mut().zip(starts).for_each(|(total, start)| *total -= start);
    }
    rows
}

fn contenders(scratch: &Scratch, text: &str) -> Vec<(String, Command)> {
    contenders_with(scratch, text, |_| {})
}

fn contenders_with(scratch: &Scratch, text: &str, prepare: impl Fn(&mut Command)) -> Vec<(String, Command)> {
    let mut bash = scratch.program("/bin/bash");
    bash.args(["-c", text]);
    let mut all = vec![("bash -c".to_owned(), bash)];
    for tier in ["basic", "full"] {
        all.push((format!("run --tier {tier}"), scratch.wardsh(&["run", "--tier", tier, "--", text])));
    }
    let mut bubblewrap = scratch.program("/usr/bin/bwrap");
    let workspace = scratch.workspace.to_str().unwrap();
    bubblewrap.args(BUBBLEWRAP.split(' ').map(|word| if word == "." { workspace } else { word })).arg(text);
    all.push(("bwrap --unshare-all".into(), bubblewrap));
    all.retain_mut(|(name, command)| {
        prepare(command);
        let works = command.env("LANG", "C.UTF-8").output().is_ok_and(|output| output.status.success());
        if !works {
            println!("left out, since it fails here: {name}");
        }
        works
    });
    all
}

fn race(mut contenders: Vec<(String, Command)>, rounds: usize) -> Vec<Row> {
    let mut rows: Vec<Row> = contenders.iter().map(|(name, _)| (name.clone(), Vec::new())).collect();
    let mut order: Vec<usize> = (0..rows.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        // The kernel tears a namespace down later, at the cost of whoever runs next.
        random.shuffle(&mut order);
        for index in &order {
            let clock = Instant::now();
            let status = contenders[*index].1.stdout(Stdio::null()).status().unwrap();
            rows[*index].1.push(clock.elapsed().as_secs_f64() * 1e3);
            assert!(status.success(), "{} failed", rows[*index].0);
        }
    }
    rows
}

fn report(title: &str, rows: &[Row]) {
    println!("\n{title}");
    for (name, times) in rows {
        let ratios = times.iter().zip(&rows[0].1).map(|(time, bash)| time / bash).collect();
        println!("  {name:<24}{:>8.2} ms{:>7.2}x", median(times.clone()), median(ratios));
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The command says when its output is through, and waits while we look.
fn peak_memory(scratch: &Scratch, bytes: &str) -> String {
    let text = format!("yes 'a line of output' | head -c {bytes}; touch {bytes}; cat");
    let mut command = scratch.wardsh(&["run", "--json", "--", &text]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    while !scratch.workspace.join(bytes).exists() {
        assert!(child.try_wait().unwrap().is_none(), "the command ended early");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    child.wait().unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().to_owned()
}
