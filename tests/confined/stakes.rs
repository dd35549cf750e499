//! Verdicts that depend on the workspace. Each command would only hit the test's own scratch repository.

use serde_json::{Value, json};

use crate::gate::approved;
use crate::machine::*;

const REPOSITORY: &str = "git init -q; printf 'node_modules\\n*.db\\ntrees\\n' > .gitignore
    mkdir src; echo one > file; echo code > src/main; git add -A; git commit -qm one";
/// Prints all that a refused command must leave as it was.
const STATE: &str =
    "git for-each-ref; git stash list; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} +";

fn prepared(machine: Machine, set_up: &str) -> Bench {
    let bench = machine.bench();
    bench.bash(&format!("{REPOSITORY}\n{set_up}"));
    bench
}

fn run(bench: &Bench, options: &[&str], text: &str) -> Value {
    crate::support::json(&bench.command(&[&["--json"], options].concat(), text).output().unwrap())
}

#[track_caller]
fn assert_finds(result: &Value, decision: &str, rule: &str, named: &str) {
    let is_it = |finding: &Value| {
        finding["rule"].as_str().unwrap().starts_with(rule)
            && finding["message"].as_str().unwrap().contains(named)
    };
    let is_found = result["findings"].as_array().unwrap().iter().any(is_it);
    assert!(result["decision"] == decision && is_found, "no {rule} on {named}: {result}");
}

#[track_caller]
fn assert_runs(bench: &Bench, text: &str) {
    let result = run(bench, &[], text);
    assert!(result["exit_code"] == 0 && result["findings"] == json!([]), "{text}: {result}");
}

#[test]
fn git_runs_where_nothing_would_be_lost() {
    for machine in as_both_users(&[FULL, BASIC]) {
        for (set_up, text) in [
            ("touch new; rm file", "git reset --hard && test -e file"),
            ("git commit -q --allow-empty -m two; git tag kept", "git reset --hard HEAD~"),
            ("mkdir -p node_modules empty; touch node_modules/a", "git clean -fdx && ! test -e node_modules"),
            ("touch data.db; git init -q inner", "git clean -fd"),
            ("echo two > file; git add file", "git checkout -- . && git restore ."),
            ("echo two > file", "cd src && git restore --source HEAD ."),
            ("git branch other", "git switch -f other && git checkout -f main && git branch -D other"),
            ("", "git rm -rqf ."),
            ("git worktree add -q tree", "git worktree remove --force tree"),
            (
                "echo two > file; touch new; git stash -qu",
                "git stash apply && git stash drop && git stash clear",
            ),
            ("echo two > file", "git stash && git reset --hard"),
            (
                "echo two > file; touch new",
                "git add -A && git commit -m x && git clean -fd && git reset --hard",
            ),
            (
                "git switch -qc topic; git commit -q --allow-empty -m x",
                "git switch main && git merge topic && git branch -D topic",
            ),
            ("printf 'all:\\n\\tgit reset --hard' > Makefile", "make"),
        ] {
            assert_runs(&prepared(machine, set_up), text);
        }
    }
}

#[test]
fn a_refusal_names_what_is_at_stake_and_nothing_runs() {
    for machine in both_tiers() {
        for (set_up, text, named) in [
            ("echo two > file", "git reset --hard", ": file"),
            ("echo two > file; git update-index --assume-unchanged file", "git rm -rf .", ": file"),
            ("git commit -q --allow-empty -m lonely", "git reset --hard HEAD~", "(lonely)"),
            (
                "git tag old; git rm -q file; git commit -qm x; git tag new; echo mine > file",
                "git reset --hard old",
                ": file",
            ),
            ("echo two > file; git add file", "git checkout HEAD -- .", ": file"),
            ("echo two > src/main", "git -C src restore .", "src/main"),
            ("touch data.db", "git clean -fdx", "data.db"),
            ("git init -q inner; touch inner/a", "git clean -ffd", "inner/"),
            ("touch new; echo two > file", "git commit -am x && git clean -fd", ": new"),
            ("git worktree add -q tree; touch tree/data.db", "git worktree remove -f tree", "data.db"),
            (
                "git branch a $(git commit-tree -m both HEAD^{tree}); git branch b a",
                "git branch -D a b",
                "(both)",
            ),
            ("echo two > file; git stash -q", "git stash drop", "file in stash@{0}"),
            ("echo x > new; git stash -qu", "git stash clear", "new in stash@{0}"),
        ] {
            let bench = prepared(machine, set_up);
            let before = bench.bash(STATE);
            assert_finds(&run(&bench, &[], &format!("touch ran; {text}")), "review", "git-", named);
            assert_eq!(bench.bash(STATE), before, "{text}");
            bench.bash(text);
            assert_ne!(bench.bash(STATE), before, "the control failed: {text}");
        }
    }
}

#[test]
fn the_gate_decides_again() {
    for machine in both_tiers() {
        for (set_up, text) in [
            ("", "echo two > file; git reset --hard"),
            ("echo two > file", "false && git stash; git reset --hard"),
        ] {
            let bench = prepared(machine, set_up);
            assert_finds(&run(&bench, &[], text), "allow", "git-discard-changes", ": file");
            assert_eq!(bench.read("file"), "two\n");
        }
    }
}

#[test]
fn the_rule_stays_strict_where_it_is_set_or_cannot_be_checked_again() {
    let (bench, text) = (prepared(BASIC, ""), "git reset --hard");
    assert_runs(&bench, text);
    assert_eq!(bench.verdicts(&[], &[text])[0]["decision"], "review");
    for body in ["[rules.decisions]\ngit = 'review'", "[sandbox]\nexec_gate = false"] {
        assert_finds(&run(&bench, &["--profile", &bench.profile(body)], text), "review", "git-discard", "");
    }
    for text in [
        "git reset --hard $(cat file)",
        "git rebase -x 'git reset --hard' HEAD",
        "git -c core.worktree=.. clean -f",
    ] {
        assert_finds(&run(&bench, &[], text), "review", "git-", "");
    }
    assert_finds(
        &run(&prepared(Machine { outer: Outer::Listener, ..BASIC }, ""), &[], text),
        "review",
        "git-discard",
        "",
    );
}

#[test]
fn looking_runs_none_of_the_repositorys_programs() {
    for setting in ["filter.own.clean", "core.fsmonitor"] {
        let set_up = format!(
            "echo 'file filter=own' > .git/info/attributes; echo two > file; git config {setting} 'touch ~/ran; cat; :'"
        );
        let bench = prepared(BASIC, &set_up);
        assert_finds(&run(&bench, &[], "git reset --hard"), "review", "git-discard", ": file");
        assert!(!bench.home.join("ran").exists());
        bench.bash("git diff </dev/null; test -e ~/ran");
    }
}

#[test]
fn a_delete_after_a_failed_cd_is_refused() {
    for machine in both_tiers() {
        let bench = prepared(machine, "");
        for text in [
            "cd typo; rm -rf *",
            "pushd typo\nrm -rf ./*",
            "d=typo; (cd \"$d\"; find . -delete)",
            "cd typo && make; rm -rf *",
            "cd typo || echo failed; rm -f *",
            "cd src; cd typo; rm -rf *",
            "mkdir x; rm -r x; cd x; rm -rf *",
            "bash -c 'cd file; rm -rf *'",
        ] {
            assert_finds(
                &run(&bench, &[], text),
                "review",
                "delete-after-failed-cd",
                "there is no directory",
            );
        }
        for text in ["git status; cd typo; rm -rf *", &bench.opaque("cd typo; rm -rf *")] {
            assert_finds(&run(&bench, &[], text), "allow", "delete-workspace", "");
        }
        for text in [
            "mkdir x; cd x; touch a b; rm -rf *",
            "cd typo && rm -rf *; true",
            "cd typo || exit 0; rm -rf *",
            "if cd typo; then rm -rf *; fi",
            "(cd typo); cd x; rm -rf *",
            "git init -q made; cd made; rm -rf *",
        ] {
            assert_runs(&bench, text);
        }
        assert_eq!(bench.bash("git status --porcelain --untracked-files=no"), "");
        assert_runs(&bench, "cd src; rm -rf *");
        assert_runs(&bench, "rm -rf file made src x");
        bench.bash("touch a b");
        approved(&bench, "cd typo; rm -rf *");
        assert_eq!(bench.bash("ls"), "");
    }
}

#[test]
fn a_delete_that_is_too_large_to_keep_is_reviewed() {
    for machine in both_tiers() {
        let set_up = "mkdir data node_modules; for f in data/a data/b node_modules/a; do head -c 700K /dev/urandom > $f; done";
        let bench = prepared(machine, set_up);
        let limited = bench.profile("[undo]\nmax_size = '1MiB'");
        let run = |text: &str| run(&bench, &["--profile", &limited], text);
        for text in ["rm -r data", "rm data/*", "rm data/a data/b", "find data -type f -delete"] {
            assert_finds(&run(text), "review", "delete-too-large", "1.4 MiB");
            assert_finds(&run(&bench.opaque(text)), "allow", "delete-too-large", "1.4 MiB");
        }
        assert_eq!(run("mv data moved && rm -r node_modules moved/a && mv moved data")["exit_code"], 0);
        bench.bash("cp data/b data/a");
        let off = bench.profile("[undo]\nmax_size = '1MiB'\nenabled = false");
        bench.result(&["--profile", &off], "rm -r data").succeeded();
    }
}

/// `topic` changes a protected file to `$content`. `main` has moved on too.
const BRANCHES: &str = "mkdir .vscode; printf '{\\n\"editor.tabSize\": 2\\n}' > .vscode/settings.json; git add -A; git commit -qm two
    git switch -qc topic; echo \"$content\" > .vscode/settings.json; git commit -qam three
    git switch -q main; git commit -q --allow-empty -m four; git clone -q --bare . trees/remote; git remote add origin trees/remote";

#[test]
fn a_checkout_is_reviewed_only_if_it_makes_something_run() {
    let risky = format!("content='{{\"python.defaultInterpreterPath\": \"./x\"}}'; {BRANCHES}");
    let harmless = format!("content='{{\"editor.tabSize\": 4}}'; {BRANCHES}");
    for machine in both_tiers() {
        for (more, text) in [
            ("", "git switch topic"),
            ("git fetch -q; git branch -qD topic", "git checkout topic"),
            ("", "git restore -s topic .vscode"),
            ("git tag kept", "git reset --hard topic"),
            ("", "git merge -m x topic"),
            ("", "git rebase topic"),
            ("", "git cherry-pick topic"),
            ("git fetch -q", "git pull --no-rebase --no-edit origin topic"),
            ("git restore -s topic .vscode; git stash -q", "git stash pop"),
            ("git merge -q -m x topic; git revert --no-edit topic", "git revert --no-edit HEAD"),
            ("", "git worktree add .claude/worktrees/a topic"),
        ] {
            let bench = prepared(machine, &format!("{risky}\n{more}"));
            assert_finds(&run(&bench, &[], text), "review", "change-agent-settings", ".vscode/settings.json");
            assert_finds(
                &run(&bench, &[], &bench.opaque(text)),
                "allow",
                "change-agent-settings",
                ".vscode/settings.json",
            );
            let bench = prepared(machine, &format!("{risky}\n{more}"));
            assert_eq!(approved(&bench, text)["findings"].as_array().unwrap().len(), 1, "{text}");
            let result = run(&prepared(machine, &format!("{harmless}\n{more}")), &[], text);
            assert!(result["decision"] == "allow" && result["findings"] == json!([]), "{text}: {result}");
        }
    }
}

#[test]
fn a_merge_is_judged_by_the_merged_content() {
    let set_up = r#"mkdir .vscode; file=.vscode/settings.json; printf '{\n"a.size": 1,\n\n\n\n"z": 0\n}' > $file
        git add -A; git commit -qm two; git switch -qc topic; sed -i s/1/2/ $file; git commit -qam three
        git switch -q main; sed -i 's/"z": 0/"tools.allow": false/' $file; git commit -qam four"#;
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = prepared(machine, set_up);
        assert_finds(
            &run(&bench, &[], "git switch topic"),
            "review",
            "change-agent-settings",
            "settings.json",
        );
        assert_eq!(run(&bench, &[], "git merge -m x topic")["findings"], json!([]));
    }
}

#[test]
fn a_persistent_shell_is_judged_where_it_is() {
    for machine in both_tiers() {
        let bench = prepared(machine, "echo two > file");
        let commands =
            ["cd typo", "rm -rf *", "cd src", "cd src; rm -rf *", "git restore .", "git restore :/"];
        let lines: String =
            commands.iter().map(|command| format!("{}\n", json!({"command": command}))).collect();
        let output = crate::support::with_input(&mut bench.bare(&["shell", "--tier", machine.tier]), lines);
        let results = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let rules: Vec<Value> =
            results.map(|result| result.unwrap()["findings"][0]["rule"].clone()).collect();
        let expected =
            json!([null, "delete-workspace", null, "delete-after-failed-cd", null, "git-discard-changes"]);
        assert_eq!(json!(rules), expected);
    }
}
