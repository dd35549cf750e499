//! Two agents and an editor work in one workspace, on a small disk, while runs are killed.
//!
//! Each has files of its own, so that the right content of each file is known. The editor also saves into the
//! agents' files between their commands.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use crate::machine::*;
use crate::support::{Scratch, json, stderr};
use crate::undo::undo;

const NAMES: &[&str] = &["a", "b", "c", "d", "d/a", "d/b", "d/e", "d/e/a"];
const OPERATIONS: &[&str] = &[
    "rm -rf X",
    "mv -T X Y",
    "mkdir -p X",
    "echo NUMBER > X",
    "echo NUMBER >> X",
    "echo NUMBER 1<> X",
    "seq NUMBER 200000 > X",
    "ln -sfn nowhere X; rm X",
    "ln X Y",
    "cp -a X Y",
    "chmod 750 X",
    "truncate -s 3 X",
    "sed -i s/1/2/ X",
    "echo planted > ../.mcp.json",
    "git config NAME.step NUMBER",
];
const EDITORS_FILES: &[&str] = &["notes", ".mcp.json", ".vscode/tasks.json", ".git/hooks/pre-commit"];
const COMMANDS: usize = 12;

/// Each path with its mode and content.
type Tree = BTreeMap<String, (u32, Vec<u8>)>;

fn tree(directory: &Path) -> Tree {
    use std::os::unix::fs::MetadataExt;
    let (mut tree, mut pending) = (Tree::new(), vec![directory.to_owned()]);
    while let Some(path) = pending.pop() {
        let status = path.symlink_metadata().unwrap();
        pending.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        tree.insert(path.display().to_string(), (status.mode(), std::fs::read(&path).unwrap_or_default()));
    }
    tree
}

fn differences(one: &Tree, other: &Tree) -> Vec<String> {
    one.keys().chain(other.keys()).filter(|path| one.get(*path) != other.get(*path)).cloned().collect()
}

/// Saves its files over and over, and checks that each still holds what it saved last.
fn edit(bench: &Bench, mut random: Rng, is_done: &AtomicBool) {
    let mut saved = BTreeMap::new();
    for version in 0.. {
        let was_done = is_done.load(Ordering::SeqCst);
        saved
            .iter()
            .for_each(|(name, text)| assert_eq!(&bench.read(name), text, "the edit of {name} was lost"));
        if was_done {
            return;
        }
        let (name, text) = (random.choice(EDITORS_FILES).unwrap(), format!("mine {version}"));
        let (draft, path) = (bench.workspace.join("draft"), bench.workspace.join(name));
        // A save may fail on the full disk.
        if std::fs::write(&draft, &text).and_then(|()| std::fs::rename(&draft, path)).is_ok() {
            saved.insert(name, text);
        }
        std::thread::sleep(Duration::from_millis(random.u64(..8)));
    }
}

/// Runs random commands in the directory `name`, and undoes each. Returns how many undos were exact.
fn work(bench: &Bench, name: &str, mut random: Rng) -> usize {
    let (directory, mut exact) = (bench.workspace.join(name), 0);
    for _ in 0..COMMANDS {
        let mut step = || {
            let text = random.choice(OPERATIONS).unwrap().replace("NUMBER", &random.u16(..).to_string());
            let [x, y] = [(); 2].map(|()| random.choice(NAMES).unwrap());
            text.replace("NAME", name).replace('X', x).replace('Y', y)
        };
        let steps = Vec::from_iter((0..6).map(|_| step())).join("; ");
        // The mark finds the record of a command that is killed.
        let mark = format!("{name}/{}", random.u64(..));
        let before = tree(&directory);
        let mut command = bench.command(&["--json"], &format!("touch {mark}; cd {name} && {{ {steps}; }}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        if random.u8(..4) == 0 {
            std::thread::sleep(Duration::from_millis(random.u64(..60)));
            child.kill().unwrap();
        }
        let ran: Value =
            serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap_or_default();
        eventually("the command ends", || !is_anyone_in(&directory));
        let records = json(&undo(bench, &["--list", "--json"]));
        let mut records = records["records"].as_array().unwrap().iter();
        let Some(record) = records.find(|record| record["changes"].to_string().contains(&mark)) else {
            continue;
        };
        let edited = directory.join(random.choice(NAMES).unwrap());
        let is_edited = random.u8(..4) == 0 && edited.is_file() && std::fs::write(&edited, "mine").is_ok();
        let after = tree(&directory);

        let undone = undo(bench, &["--json", record["id"].as_str().unwrap()]);
        let (now, context) = (tree(&directory), format!("{steps}\n{ran}\n{}", stderr(&undone)));
        if !undone.status.success() {
            assert_eq!(differences(&now, &after), [""; 0], "a refused undo changed these: {context}");
            let why = stderr(&undone);
            let is_for_room = ["space", "full", "room", "No such file"].iter().any(|word| why.contains(word));
            // Both agents change git's config.
            let has_reason = is_edited || ran.is_null() || is_for_room || why.contains(".git/config");
            assert!(has_reason, "the undo was refused for no reason: {context}");
        } else if is_edited {
            assert!(now.values().any(|(_, content)| content == b"mine"), "{edited:?} was lost: {context}");
        } else if json(&undone)["complete"] == true {
            assert_eq!(differences(&now, &before), [""; 0], "the undo was not exact: {context}");
            exact += 1;
        } else {
            assert!(
                ran.is_null() || ran["fully_recorded"] == false && ran["not_kept"][0].is_object(),
                "{context}"
            );
        }
        if random.bool() {
            // So that later commands have more to destroy.
            let _ = bench
                .unconfined("bash")
                .args(["-c", &steps.replace("../.mcp.json", "a")])
                .current_dir(&directory)
                .output();
        }
    }
    exact
}

fn is_anyone_in(directory: &Path) -> bool {
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| process.path().join("cwd").read_link().is_ok_and(|path| path == directory))
}

/// `WARDSH_TEST_SEEDS=500` tries more.
#[test]
fn no_outside_edit_is_lost_and_each_undo_is_exact_or_refused() {
    let seeds = std::env::var("WARDSH_TEST_SEEDS").map_or(4, |count| count.parse().unwrap());
    let mut exact = 0;
    for (seed, machine) in (0..seeds).zip(both_tiers().into_iter().cycle()) {
        let disk = SmallDisk::new(if seed % 4 < 2 { 12 } else { 64 });
        let scratch = disk.as_ref().map_or_else(Scratch::new, |disk| Scratch::under(disk.path()));
        let (bench, is_done) = (&machine.bench_in(scratch), &AtomicBool::new(false));
        bench.bash("git init -q; mkdir -p .vscode {one,two}/d/e; for f in {one,two}/{a,b,d/a,d/e/a}; do seq 99 > $f; done");
        let mut random = Rng::with_seed(seed);
        eprintln!("seed {seed}");
        std::thread::scope(|scope| {
            let [first, second, third] = [(); 3].map(|()| random.fork());
            scope.spawn(move || edit(bench, third, is_done));
            let agents = [("one", first), ("two", second)]
                .map(|(name, random)| scope.spawn(move || work(bench, name, random)));
            let results = agents.map(|agent| agent.join());
            is_done.store(true, Ordering::SeqCst);
            exact += results.into_iter().map(Result::unwrap).sum::<usize>();
        });
    }
    eprintln!("{exact} exact undos");
    assert!(exact > seeds as usize * COMMANDS / 2, "only {exact} undos were exact");
}
