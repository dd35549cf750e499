//! Time for a verdict in process, and the worst case on extreme commands.
//!
//! `cargo bench --bench check [-- CORPUS.jsonl]`. A corpus has a `{"command": ...}` on each line,
//! and the default is the labelled commands of the tests. Nothing is run.

#[path = "../tests/data/extremes.rs"]
mod extremes;

use std::hint::black_box;
use std::time::{Duration, Instant};

use wardsh::{Profile, Ward};

const PASSES: usize = 5;

fn main() {
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/verdicts.jsonl");
    let path = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or(own.into());
    let corpus = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let command =
        |line: &str| line.parse::<serde_json::Value>().unwrap()["command"].as_str().unwrap().to_owned();
    let commands: Vec<String> = corpus.lines().map(command).collect();
    let workspace = tempfile::tempdir().unwrap();
    let ward = Ward::new(Profile::load("agent").unwrap(), workspace.path()).unwrap();

    // Whole passes, so that no command is timed with the caches warmed by itself.
    let passes: Vec<Vec<Duration>> =
        (0..PASSES).map(|_| commands.iter().map(|text| time(&ward, text)).collect()).collect();
    let times =
        sorted((0..commands.len()).map(|index| sorted(passes.iter().map(|pass| pass[index]))[PASSES / 2]));
    let at = |percent: usize| times[(times.len() - 1) * percent / 100];
    println!(
        "{} commands: median {:.1?}, p99 {:.1?}, slowest {:.1?}\n",
        times.len(),
        at(50),
        at(99),
        at(100)
    );

    for (name, outcome, text) in extremes::all() {
        // Resets the peak that the kernel reports.
        std::fs::write("/proc/self/clear_refs", "5").unwrap();
        let elapsed = time(&ward, &text);
        println!("{name:<38} {:>6} ms {:>5} MiB peak  {outcome}", elapsed.as_millis(), peak_mebibytes());
    }
}

fn time(ward: &Ward, command: &str) -> Duration {
    let start = Instant::now();
    black_box(ward.check(black_box(command)));
    start.elapsed()
}

fn sorted(times: impl Iterator<Item = Duration>) -> Vec<Duration> {
    let mut times: Vec<Duration> = times.collect();
    times.sort();
    times
}

fn peak_mebibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}
