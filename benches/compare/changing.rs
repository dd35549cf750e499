//! What it costs to change many files, and how often a held call is interrupted.

use crate::contender::Contender::{self, *};
use crate::contender::printed;
use crate::machine::{Machine, Site};
use crate::race::{heading, race_after};

const CONTENDERS: &[Contender] = &[Bash, Basic, Full, Bubblewrap];
/// Also removes the last turn's record, so that no turn pays for pruning another's.
const CLEAR: &str = "rm -rf out node_modules ~/.local/state/wardsh/workspaces/*/undo";

/// How a row compares a contender with bash.
#[derive(Clone, Copy)]
enum Measure {
    Ratio,
    ExtraTime,
}

pub fn files(machine: &Machine) {
    let all = Contender::working(CONTENDERS, &machine.site());
    let names: Vec<&str> = all.iter().map(|contender| contender.name()).collect();
    heading("Changing files", &[&["Command", "Files"], &names[..]].concat());
    for (count, megabytes) in [(3000, 200), (30_000, 2000)] {
        let site = machine.site();
        site.fill(count);
        bash(&site, &format!("tar -cf files.tar many; fallocate -l {megabytes}MB database"));
        let row = |title: &str, size: String, prepare: &str, text: &str, measure: Measure| {
            let text = format!("{text} && echo done");
            let entrants = all.iter().map(|contender| contender.entrant(&site, &text, "done\n")).collect();
            let times = race_after(|| bash(&site, prepare), entrants, 8);
            let cells = times[1..].iter().map(|own| match measure {
                Measure::Ratio => format!(" {} |", own.over(&times[0])),
                Measure::ExtraTime => format!(" +{} |", own.beyond(&times[0])),
            });
            println!("| {title} | {size} | {} |{}", times[0].median(), String::from_iter(cells));
        };
        let (files, unpack) = (|| format!("{},000", count / 1000), |to| format!("tar -xf files.tar -C {to}"));
        let empty = format!("{CLEAR}; mkdir out node_modules; sync -f .");
        row("`tar -x`", files(), &empty, &unpack("out"), Measure::Ratio);
        row("`tar -x` into `node_modules`", files(), &empty, &unpack("node_modules"), Measure::Ratio);
        row("`rm -rf`", files(), &format!("{empty}; {}", unpack("out")), "rm -rf out", Measure::Ratio);
        row(
            "`mv` of their directory",
            files(),
            "[ -d many ] || mv moved many",
            "mv many moved",
            Measure::ExtraTime,
        );
        row(
            "Opening a file for update",
            format!("1 of {megabytes} MB"),
            ":",
            ": <> database",
            Measure::ExtraTime,
        );
    }
}

pub fn interruptions(machine: &Machine) {
    let site = machine.site();
    site.scratch.write("interrupted.c", include_str!("interrupted.c"));
    bash(&site, "cc -O2 -o interrupted interrupted.c");
    let all = Contender::working(CONTENDERS, &site);
    let names: Vec<&str> = all.iter().map(|contender| contender.name()).collect();
    heading("Interrupted calls", &[&["Share of calls that fail with `EINTR`"], &names[..]].concat());
    for (title, processes) in [("One process", 1), ("Four processes at once", 4)] {
        let text = format!("for name in $(seq {processes}); do ./interrupted $name & done; wait");
        let share = |contender: &Contender| {
            let shares = printed(&mut contender.command(&site, &text).unwrap()).unwrap();
            let sum: f64 = shares.lines().map(|line| line.parse::<f64>().unwrap()).sum();
            format!(" {:.2}% |", 100.0 * sum / f64::from(processes))
        };
        println!("| {title} |{}", String::from_iter(all.iter().map(share)));
    }
}

fn bash(site: &Site, script: &str) {
    printed(site.program("/bin/bash").args(["-ec", script])).unwrap();
}
