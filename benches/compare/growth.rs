//! How the time grows with ten times the input. In proportion is 10x.

use crate::contender::{Contender, printed};
use crate::machine::{Machine, Site};
use crate::race::{Entrant, heading, race};
use crate::redaction;

pub fn tenfold(machine: &Machine) {
    heading("Growth", &["Input", "Time", "With ten times as much", "Ratio"]);
    row(machine, "`check` of a script of 500 lines", |site, scale| {
        let line = |number| format!("grep -n \"word $HOME\" src/{number}.rs | sort > out/{number}.txt\n");
        let script: String = (0..500 * scale).map(line).collect();
        // Only a check that reaches the last line refuses this.
        let script = site.scratch.write("script.sh", script + "git reset --hard\n");
        Box::new(move || {
            let mut check = site.wardsh(&["check", "--json", "--command-fd", "0"]);
            let verdict =
                crate::support::json(&check.stdin(std::fs::File::open(&script).unwrap()).output().unwrap());
            assert!(verdict["findings"][0]["rule"].as_str().unwrap().starts_with("git-"), "{verdict}");
        })
    });
    row(machine, "`redact` of 8 MiB", |site, scale| redaction::of_log(site, 8 * scale));
    row(machine, "`run --json` with 8 MiB of output", |site, scale| {
        let text = format!("yes 'a line of output' | head -c {}M; echo end", 8 * scale);
        Box::new(move || {
            let result = printed(&mut site.wardsh(&["run", "--json", "--", &text])).unwrap();
            assert!(result.contains(r#"end\n""#));
        })
    });
    row(machine, "Start-up of `run` in a workspace of 1,000 files", |site, scale| {
        site.fill(1000 * scale);
        Contender::Basic.entrant(site, "echo ran", "ran\n")
    });
}

fn row(machine: &Machine, title: &str, entrant: impl for<'a> Fn(&'a Site, usize) -> Entrant<'a>) {
    let (small, large) = (machine.site(), machine.site());
    let times = race(vec![entrant(&small, 1), entrant(&large, 10)], 2);
    println!("| {title} | {} | {} | {} |", times[0].median(), times[1].median(), times[1].over(&times[0]));
}
