//! What confinement adds to a command: at its start, in a warm shell, and while it works.

use std::path::Path;

use crate::contender::Contender::{self, *};
use crate::contender::printed;
use crate::machine::{JUST_WRITTEN, Machine, Site};
use crate::race::{Entrant, heading, race, standings};

/// A title, a command, and what it prints if all of the work was done.
const WORK: &[(&str, &str, &str)] = &[
    ("Reading 5,000 files", "find many -type f -exec cat {} + | wc -l", "5000\n"),
    ("Starting 300 programs", "for i in {1..300}; do /bin/echo $i; done | wc -l", "300\n"),
    (
        "The same with `rm`, whose arguments the [gate](exec-gate.md) judges",
        "for i in {1..300}; do /bin/rm -f missing/$i && echo; done | wc -l",
        "300\n",
    ),
    (
        "Rewriting 1,000 files, each kept for [undo](undo.md)",
        "mkdir -p out; for i in {1..1000}; do echo $RANDOM > out/$i && echo; done | wc -l",
        "1000\n",
    ),
];
/// Crates that building wardsh has already fetched. A short build leaves time for many rounds.
const CRATES: &[&str] = &["httparse", "humantime", "memchr", "shell-words", "strsim"];
const PROGRAM: &str = r#"fn main() { print!("{}", strsim::levenshtein("kitten", "sitting")) }"#;
const BUILD: &str = "rm -rf target; cargo build -q --offline && target/debug/sample";

fn entrants<'a>(
    all: &[Contender],
    site: &'a Site,
    text: &'a str,
    expected: &'a str,
) -> Vec<(&'a str, Entrant<'a>)> {
    all.iter().map(|contender| (contender.name(), contender.entrant(site, text, expected))).collect()
}

pub fn start(machine: &Machine) {
    let site = machine.site();
    let source = site.scratch.write(site.scratch.root().join("floor.c"), include_str!("floor.c"));
    // If this fails, so do the floors, and that is reported.
    let _ = printed(
        site.program("cc").args(["-O2", "-static", "-o"]).args([&source.with_extension(""), &source]),
    );
    site.scratch.profile("timeout = '5m'\n[sandbox]\ntier = 'full'\n[files]\nread = ['/srv']\n");
    let mut all = vec![
        Bash,
        Basic,
        BasicFloor,
        Full,
        OwnProfile,
        FullFloor,
        BasicSession,
        FullSession,
        Ci,
        Login,
        Bubblewrap,
        Nono,
    ];
    let account = site.account();
    if account.is_none() {
        println!("\n{} is left out, since its profile must be root's.", Login.name());
        all.retain(|contender| *contender != Login);
    }
    let (working, fresh) = (Contender::working(&all, &site), Site { copy: JUST_WRITTEN, ..machine.site() });
    // `echo` costs bash what `true` does, and shows that it ran.
    let mut entrants = entrants(&working, &site, "echo ran", "ran\n");
    entrants.insert(1, ("`check -- 'git status'`", check(&site)));
    entrants.push(("`check`, just installed", check(&fresh)));
    for (name, contender) in [("`basic`, just installed", Basic), ("`full`, just installed", Full)] {
        if working.contains(&contender) {
            entrants.push((name, contender.entrant(&fresh, "echo ran", "ran\n")));
        }
    }
    standings("Start-up", entrants, 20);
    for session in ["basic", "full"] {
        let _ = printed(&mut site.wardsh(&["session", "stop", session]));
    }
}

fn check<'a>(site: &'a Site) -> Entrant<'a> {
    Box::new(|| assert_eq!(printed(&mut site.wardsh(&["check", "--", "git status"])).unwrap(), "allow\n"))
}

pub fn warm(machine: &Machine) {
    let site = machine.site();
    let all = Contender::working(&[Bash, WarmBasic, WarmFull], &site);
    standings("One command in a warm shell", entrants(&all, &site, "echo ran", "ran\n"), 4);
}

pub fn work(machine: &Machine) {
    let site = machine.site();
    site.fill(5000);
    let all = Contender::working(&[Bash, Basic, Full, Bubblewrap, Nono], &site);
    let names: Vec<&str> = all.iter().map(|contender| contender.name()).collect();
    heading("Work, with start-up", &[&["Command"], &names[..]].concat());
    for (title, text, expected) in WORK {
        let times = race(all.iter().map(|contender| contender.entrant(&site, text, expected)).collect(), 10);
        let ratios: String = times[1..].iter().map(|own| format!(" {} |", own.over(&times[0]))).collect();
        println!("| {title} | {} |{ratios}", times[0].median());
    }
}

pub fn build(machine: &Machine) {
    let mut site = machine.site();
    let bin = Path::new(env!("CARGO")).parent().unwrap();
    let usual_home = || std::env::home_dir().unwrap().join(".cargo").into();
    site.variables.extend([
        ("PATH", format!("{}:/usr/bin:/bin", bin.display()).into()),
        ("RUSTUP_HOME", bin.parent().unwrap().into()),
        ("CARGO_HOME", std::env::var_os("CARGO_HOME").unwrap_or_else(usual_home)),
    ]);
    site.scratch.write(".gitignore", "target\n");
    site.scratch.write("src/main.rs", PROGRAM);
    let crates: String = CRATES.iter().map(|name| format!("{name} = '*'\n")).collect();
    site.scratch.write(
        "Cargo.toml",
        format!("[package]\nname = 'sample'\nedition = '2021'\n[dependencies]\n{crates}"),
    );
    let all = Contender::working(&[Bash, Basic, Full, Ci, Bubblewrap, Nono], &site);
    standings("A clean `cargo build`", entrants(&all, &site, BUILD, "3"), 200);
}
