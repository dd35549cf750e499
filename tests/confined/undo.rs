//! `wardsh undo` gives back the tree as it was.

use std::process::{Output, Stdio};

use crate::machine::*;
use crate::support::{json, stderr, stdout};

const PROJECT: &str = "git init -q; mkdir -p src/deep/empty docs; echo alpha > src/a.txt; seq 50000 > src/deep/b.txt; echo alpha > docs/c.txt
    printf '#!/bin/sh\\n' > src/run; chmod 755 src/run; chmod 700 src/deep; ln -s a.txt src/link; touch $'src/odd \\xff\\nname'
    printf '.env\\nbuild/\\n' > .gitignore; echo A=1 > .env";

/// Every name, type, mode, link target and content.
pub fn tree(bench: &Bench) -> String {
    bench.bash(
        "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec sha256sum {} + | LC_ALL=C sort",
    )
}

pub fn undo(bench: &Bench, arguments: &[&str]) -> Output {
    bench.bare(&["undo"]).args(arguments).output().unwrap()
}

#[track_caller]
pub fn undone(bench: &Bench, arguments: &[&str]) -> String {
    let output = undo(bench, arguments);
    assert!(output.status.success(), "{}", stderr(&output));
    tree(bench)
}

pub fn prepared(machine: Machine) -> Bench {
    let bench = machine.bench();
    bench.bash(PROJECT);
    bench
}

#[test]
fn common_mistakes_are_undone_and_so_is_the_undo() {
    for machine in as_both_users(&[FULL, DOCKER]) {
        let bench = prepared(machine);
        let before = tree(&bench);
        for text in [
            "rm -rf src",
            "find . -name '*.txt' -exec sed -i s/alpha/beta/ {} +",
            "python3 -c 'import glob, os; [os.truncate(name, 0) for name in glob.glob(\"**/*.txt\", recursive=True)]'",
            "mv src lib; mv docs src; chmod -R go-rwx lib; echo x > lib/link; rm .env",
        ] {
            let ran = bench.result(&[], text);
            let after = tree(&bench);
            assert!(
                after != before && ran["fully_recorded"] == true && ran["changes"][0]["path"].is_string(),
                "{ran}"
            );
            assert_eq!(undone(&bench, &[]), before, "{text}");
            assert_eq!(undone(&bench, &[]), after, "{text}");
            assert_eq!(undone(&bench, &[ran["undo_id"].as_str().unwrap()]), before, "{text}");
        }
    }
}

#[test]
fn random_operations_are_undone() {
    let names = [
        "a",
        "b",
        "src",
        "src/a.txt",
        "src/link",
        "src/deep",
        "src/deep/b.txt",
        "docs",
        "docs/c.txt",
        "a/b",
        "b/a",
    ];
    let operations = [
        "rm -rf X",
        "mv -T X Y",
        "mv X Y",
        "mkdir -p X",
        "echo $RANDOM > X",
        "echo more >> X",
        "ln -sfn Y X",
        "ln X Y",
        "cp -a X Y",
        "chmod 750 X",
        "truncate -s 3 X",
        "sed -i s/a/b/ X",
    ];
    for (seed, machine) in (0..40).zip(both_tiers().into_iter().cycle()) {
        let (bench, mut random) = (prepared(machine), fastrand::Rng::with_seed(seed));
        let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
        let steps: Vec<String> = (0..15)
            .map(|_| pick(&operations).replace('X', pick(&names)).replace('Y', pick(&names)))
            .collect();
        let before = tree(&bench);
        eprintln!("{}", steps.join("; "));
        bench.script(&[], &steps.join("\n"));
        let after = tree(&bench);
        assert_eq!((undone(&bench, &[]), undone(&bench, &[])), (before, after), "{steps:?}");
    }
}

#[test]
fn only_real_changes_outside_rebuilt_directories_are_listed() {
    let bench = prepared(BASIC);
    let ran = bench.result(&[], "echo alpha > src/a.txt; touch gone; rm gone; git status; cat src/run");
    assert!(ran["changes"] == serde_json::json!([]) && ran["undo_id"].is_null(), "{ran}");
    bench.bash("mkdir node_modules");
    let ran =
        bench.result(&[], "echo x > node_modules/out; echo x > new; echo x > .env; rm src/run; git add docs");
    let expected = [(".env", "modified"), ("new", "created"), ("src/run", "deleted")];
    assert_eq!(
        ran["changes"],
        serde_json::Value::from_iter(
            expected.map(|(path, kind)| serde_json::json!({"path": path, "kind": kind}))
        )
    );
    assert_eq!(json(&undo(&bench, &["--list", "--json"]))["records"][0]["changes"], ran["changes"]);
}

#[test]
fn a_later_edit_is_overwritten_only_by_force_and_is_kept_even_then() {
    let bench = prepared(BASIC);
    bench.result(&[], "echo theirs > src/a.txt; rm docs/c.txt");
    bench.write("src/a.txt", "mine");
    let edited = tree(&bench);
    assert!(stderr(&undo(&bench, &[])).contains("--force") && tree(&bench) == edited);
    undone(&bench, &["--force"]);
    assert_eq!((bench.read("src/a.txt"), undone(&bench, &[])), ("alpha\n".into(), edited));
}

#[test]
fn a_planted_link_leads_nowhere() {
    let bench = prepared(BASIC);
    let outside = bench.write("../outside/c.txt", "private");
    bench.result(&[], "rm docs/c.txt");
    bench.script(&[], "rmdir docs; ln -s ~/outside docs; echo x > docs/c.txt");
    assert!(stderr(&undo(&bench, &["1", "--force"])).contains("no longer a directory"));
    assert!(!stdout(&undo(&bench, &["1", "--diff"])).contains("private"));
    undone(&bench, &["2"]);
    undone(&bench, &["1"]);
    assert_eq!((bench.read(outside).as_str(), bench.read("docs/c.txt").as_str()), ("private", "alpha\n"));
}

#[test]
fn the_diff_is_redacted_and_hidden_files_are_not_kept() {
    let (bench, token) = (prepared(BASIC), format!("ghp_{}", "a1B2c3D4e5F6".repeat(3)));
    bench.write("notes", format!("old {token}\n"));
    bench.write("private", "hidden words");
    let profile = bench.profile("[files]\nhide = [\"private\"]");
    bench.script(&["--profile", &profile], "echo new > notes; mv private moved");
    let diff = stdout(&undo(&bench, &["--diff"]));
    assert!(
        diff.contains("-old [REDACTED:")
            && diff.contains("+new")
            && !diff.contains(&token)
            && !diff.contains("hidden words"),
        "{diff}"
    );
}

#[test]
fn storage_is_capped_and_a_gap_is_reported() {
    let bench = prepared(BASIC);
    let profile =
        bench.profile("[undo]\nmax_size = \"400KiB\"\n[rules.decisions]\ndelete-too-large = \"allow\"");
    for _ in 0..4 {
        assert_eq!(
            bench.result(&["--profile", &profile], "sed -i 1s/$/0/ src/deep/b.txt")["fully_recorded"],
            true
        );
    }
    assert_eq!(stdout(&undo(&bench, &["--list"])).lines().count(), 1);
    bench.write("big", vec![b'x'; 500 << 10]);
    assert_eq!(bench.result(&["--profile", &profile], "rm big src/a.txt")["fully_recorded"], false);
    assert!(stdout(&undo(&bench, &[])).contains("not kept: big") && bench.read("src/a.txt") == "alpha\n");
    bench.result(&["--profile", &bench.profile("[undo]\nmax_age = \"1ms\"")], "rm src/a.txt");
    assert_eq!(stdout(&undo(&bench, &["--list"])).lines().count(), 1);
}

#[test]
fn an_undo_that_is_killed_is_finished_by_the_next() {
    let bench = prepared(BASIC);
    bench.bash("mkdir many; for i in {1000..3999}; do echo $i > many/$i; done");
    let before = tree(&bench);
    bench.result(&[], "rm -rf many");
    let mut child = bench.bare(&["undo"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the undo starts", || bench.workspace.join("many/1001").exists());
    child.kill().unwrap();
    match child.wait().unwrap().success() {
        true => say_not_run("killing an undo, which was already done"),
        false => {
            bench.result(&[], "touch later");
            // Undoing another command leaves what the killed undo had restored.
            assert!(undone(&bench, &[]).contains("many/1001") && !bench.workspace.join("later").exists());
            assert_eq!(undone(&bench, &["1"]), before);
        }
    }
}

#[test]
fn a_record_in_format_1_opens() {
    let bench = prepared(BASIC);
    bench.result(&[], "touch first");
    let folder =
        std::path::PathBuf::from(bench.bash("echo -n ~/.local/state/wardsh/workspaces/*/undo")).join("7");
    bench.write(folder.join("d1"), "kept");
    bench.write(
        folder.join("journal.jsonl"),
        r#"{"start":{"version":1,"time":"2026-01-01T00:00:00Z","undoes":null}}
{"before":{"path":{"Unix":[100]},"state":{"directory":{"mode":448}}}}
{"before":{"path":{"Unix":[100,47,102]},"state":{"file":{"mode":384,"digest":"d1"}}}}
{"before":{"path":{"Unix":[108]},"state":{"link":{"Unix":[100,47,102]}}}}
{"after":{"path":{"Unix":[100]},"state":"absent"}}
{"after":{"path":{"Unix":[100,47,102]},"state":"absent"}}
{"after":{"path":{"Unix":[108]},"state":"absent"}}
{"end":{"command":"rm -r d l","is_complete":true}}"#,
    );
    assert!(undone(&bench, &[]).contains("./d/f f 600") && bench.read("l") == "kept");
}

#[test]
fn undoing_a_move_never_loses_what_was_moved() {
    let bench = prepared(BASIC);
    bench.bash("echo '*.log' >> .gitignore; mkdir build; echo kept > build/file; seq 99999 > big.log; git init -q nested; sleep 0.1");
    let whole = || tree(&bench) + &bench.bash("find . -mindepth 2 -name HEAD | sort");
    let before = whole();
    for text in [
        "mv build out",
        "mv build/file file",
        "mv big.log big.dat",
        "mv nested moved",
        "mv build/file src/a.txt",
        "mv docs/c.txt src/a.txt",
    ] {
        assert_eq!(bench.result(&[], text)["fully_recorded"], true, "{text}");
        undone(&bench, &[]);
        assert_eq!(whole(), before, "{text}");
    }
    let small = bench.profile("[undo]\nmax_size = \"1KiB\"");
    assert_eq!(bench.result(&["--profile", &small], "mv src renamed")["fully_recorded"], true);
    undone(&bench, &[]);
    assert_eq!(whole(), before);
}

#[test]
fn undo_brings_back_no_hook_that_was_planted() {
    let bench = BASIC.ungated();
    bench.bash("git init -q n; echo planted > older; echo own > n/.git/hooks/pre-push; sleep 0.1");
    bench.script(&[], "mv older n/.git/hooks/pre-commit; mv n m").denial("protected", "pre-commit");
    undone(&bench, &[]);
    assert_eq!(bench.bash("cat n/.git/hooks/pre-{commit,push} older 2> /dev/null || :"), "own\nplanted\n");
}

#[test]
fn an_undo_that_cannot_finish_changes_nothing() {
    let bench = prepared(BASIC);
    bench.result(&[], "rm src/a.txt docs/c.txt; mkdir src/a.txt; touch src/a.txt/new");
    bench.write("src/a.txt/later", "mine");
    let after = tree(&bench);
    assert!(stderr(&undo(&bench, &["--force"])).contains("move it away") && tree(&bench) == after);
}

#[test]
fn large_files_with_one_size_and_time_keep_their_own_content() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash("truncate -s 65M a b; echo A >> a; echo B >> b; touch -d 2024-01-01 a b");
        bench.result(&[], "cp -p b a; rm b").succeeded();
        assert!(undo(&bench, &[]).status.success());
        assert_eq!(bench.bash("tail -qc2 a b"), "A\nB\n");
    }
}

#[test]
fn undos_at_the_same_time_do_not_mix_files_up() {
    let bench = BASIC.bench();
    bench.bash("for kind in a b c d; do for n in $(seq 100); do echo $kind$n > $kind$n; done; done; echo mine > .wardsh-undo");
    let before = tree(&bench);
    let ids = ["a", "b", "c", "d"].map(|kind| bench.result(&[], &format!("rm {kind}?*"))["undo_id"].clone());
    let start =
        |id: &serde_json::Value| bench.bare(&["undo", id.as_str().unwrap()]).stdout(Stdio::null()).spawn();
    for child in ids.each_ref().map(start) {
        assert!(child.unwrap().wait().unwrap().success());
    }
    assert_eq!(tree(&bench), before);
}
