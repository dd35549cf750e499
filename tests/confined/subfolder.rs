//! wardsh starts in a subfolder of a repository.

use serde_json::{Value, json};

use crate::machine::*;
use crate::support::{json, stderr, with_input};

/// `inside` differs from `main` only in the subfolder, and `outside` also beside it.
const MONOREPO: &str = "git init -q; mkdir -p apps/web lib; echo one | tee apps/web/a lib/b > top.txt
    printf '.env\\nprivate\\n' > .gitignore; git add -A; git commit -qm one
    git checkout -qb inside; echo two > apps/web/a; git commit -qam inside
    git checkout -qb outside; echo two > lib/b; git commit -qam outside; git checkout -q main";
const SNAPSHOT: &str =
    "git status --porcelain; git for-each-ref; git rev-parse HEAD; cat apps/web/* lib/* || true";
const WHOLE: &str = "workspace = \"repository\"";

fn monorepo(machine: Machine) -> Bench {
    let bench = machine.bench();
    bench.bash(MONOREPO);
    bench
}

fn run_in(bench: &Bench, folder: &str, options: &[&str], text: &str) -> Value {
    let mut command = bench.command(&[&["--json"], options].concat(), text);
    json(&command.current_dir(bench.workspace.join(folder)).output().unwrap())
}

fn run(bench: &Bench, options: &[&str], text: &str) -> Value {
    run_in(bench, "apps/web", options, text)
}

#[track_caller]
fn succeeded(ran: Value) -> String {
    assert!(ran["exit_code"] == 0 && ran["denials"] == json!([]) && ran["findings"] == json!([]), "{ran}");
    ran["stdout"].as_str().unwrap().into()
}

#[test]
fn git_works_and_writes_stay_in_the_subfolder() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = monorepo(machine);
        assert_eq!(
            succeeded(run(&bench, &[], "cat ../../lib/b; git status -s; git log --format=%s")),
            "one\none\n"
        );
        succeeded(run(&bench, &[], "echo new > c && git add c && git diff --cached && git commit -qm new"));
        assert_eq!(bench.bash("git log -1 --format=%s"), "new\n");
        // With `--workspace`, as the Python package undoes.
        let undone = bench.bare(&["undo", "--workspace", "apps/web"]).output().unwrap();
        assert_eq!(bench.bash("git log --format=%s; git status -s"), "one\n", "{}", stderr(&undone));

        let write = bench.opaque("echo two > ../../lib/b");
        let ran = run(&bench, &[], &write);
        assert!(ran["denials"][0]["hint"].as_str().unwrap().contains(WHOLE), "{ran}");
        assert_eq!(bench.read("lib/b"), "one\n");
        succeeded(run(&bench, &["--profile", &bench.profile(WHOLE)], &write));
        assert_eq!(bench.read("lib/b"), "two\n");
    }
}

#[test]
fn the_git_directory_is_protected() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(MONOREPO);
        let check = "cat .git/hooks/pre-commit 2> /dev/null || true; git config core.fsmonitor || true";
        let plant = "echo x > ../../.git/hooks/pre-commit; git config core.fsmonitor x";
        let ran = run(&bench, &[], &bench.opaque(plant));
        assert_eq!(
            (bench.bash(check).as_str(), &ran["denials"][1]["kind"]),
            ("", &json!("protected")),
            "{ran}"
        );
        bench.bash(&format!("cd apps/web; {plant}"));
        assert_eq!(bench.bash(check), "x\nx\n");
    }
}

#[test]
fn git_that_would_write_elsewhere_is_refused_before_it_changes_anything() {
    let dirty = "echo mine | tee apps/web/a > lib/b";
    let remote =
        "git clone -q --bare . remote.git; git -C remote.git branch -f next outside; mv remote.git .git/
        git remote add origin \"$PWD/.git/remote.git\"";
    for machine in both_tiers() {
        for (set_up, text) in [
            ("true", "git checkout outside"),
            ("true", "cd ../.. && git switch outside"),
            ("git config alias.co checkout", "git co outside"),
            ("true", "git merge outside"),
            ("true", "git rebase outside"),
            ("true", "git cherry-pick inside outside"),
            ("true", "git reset --hard outside"),
            ("true", "git rm a ../../lib/b"),
            ("true", "git mv a ../../lib/"),
            ("true", "git bisect start outside main"),
            ("git format-patch -q --stdout main..outside > .git/p", "git am ../../.git/p"),
            (dirty, "git stash"),
            (dirty, "git restore a ../../lib/b"),
            ("echo mine > apps/web/a; touch lib/new", "git stash -u"),
            ("touch apps/web/new lib/new", "git clean -f new ../../lib/new"),
            (&format!("{dirty}; git stash -q"), "git stash pop"),
            (&format!("{remote}; git fetch -q"), "git pull origin next"),
        ] {
            let bench = monorepo(machine);
            bench.bash(set_up);
            let before = bench.bash(SNAPSHOT);
            for text in [text.to_owned(), bench.opaque(text)] {
                let ran = run(&bench, &[], &text);
                let mut findings = ran["findings"].as_array().unwrap().iter();
                let finding = findings.find(|finding| finding["rule"] == "git-outside-workspace");
                assert!(
                    finding.is_some_and(|it| it["hint"].as_str().unwrap().contains(WHOLE)),
                    "{text}: {ran}"
                );
                assert_eq!(bench.bash(SNAPSHOT), before, "{text}");
            }
            succeeded(run(&bench, &["--profile", &bench.profile(WHOLE)], text));
            assert_ne!(bench.bash(SNAPSHOT), before, "{text}");
        }
        // What only the fetch shows is refused before the merge.
        let bench = monorepo(machine);
        bench.bash(remote);
        let ran = run(&bench, &[], "git pull origin next");
        assert_eq!(ran["findings"][0]["rule"], "git-outside-workspace", "{ran}");
        assert_eq!(bench.bash("git status -s; git log --format=%s"), "one\n");
    }
}

#[test]
fn git_that_stays_in_the_subfolder_runs() {
    for machine in both_tiers() {
        let bench = monorepo(machine);
        for text in [
            "git checkout -q inside && git checkout -q - && git checkout -qb topic",
            "echo x > a && git stash -q && git stash pop -q && git restore a",
            "touch new && git stash -qu && git stash pop -q && git clean -qf new",
            "echo x > c && git add c && git commit -qm c && git rebase -q inside && git revert --no-edit HEAD",
            "git switch -q main && git merge -q topic && git mv a b && git commit -qm b && git rm -q b",
            "git switch missing 2> /dev/null || git stash pop 2> /dev/null || true",
            "git init -q nested && cd nested && git commit -q --allow-empty -m x && git bisect start",
        ] {
            succeeded(run(&bench, &[], text));
        }
        bench.bash("git reset -q --hard; echo mine > lib/b; echo x > apps/web/b");
        succeeded(run(&bench, &[], "git stash push -q -- . && git stash pop -q"));
        assert_eq!(bench.bash("cat lib/b apps/web/b"), "mine\nx\n");
    }
}

#[test]
fn the_repositorys_secrets_stay_hidden_and_redacted() {
    for machine in both_tiers() {
        let bench = monorepo(machine);
        bench.bash(
            "echo DB_PASSWORD=plum-orchard-42 > .env; echo API_SECRET=pear-orchard-42 > apps/web/.env
            echo top-secret > private; echo web-secret > apps/web/key",
        );
        let script = bench.opaque("cut -d= -f2 ../../.env .env; cat ../../private key");
        assert_eq!(bench.bash(&format!("cd apps/web; {script}")).lines().count(), 4);
        for setting in ["", WHOLE] {
            let profile = bench.profile(&format!("{setting}\n[files]\nhide = ['private', 'apps/web/key']"));
            let ran = run(&bench, &["--profile", &profile], &script);
            let printed = ran["stdout"].as_str().unwrap();
            assert!(printed.lines().count() == 2 && !printed.contains("orchard"), "{ran}");
            // A planted `.git` does not bring a hidden file into view.
            bench.bash("git init -q apps/web");
            assert_eq!(run(&bench, &["--profile", &profile], "cat key")["stdout"], "");
            bench.bash("rm -rf apps/web/.git ~/.local/state");
        }
    }
}

#[test]
fn the_whole_repository_still_protects_the_subfolders_settings() {
    for machine in both_tiers() {
        let bench = monorepo(machine);
        let script = bench.opaque("echo x > .mcp.json; echo x > ../../.mcp.json");
        run(&bench, &["--profile", &bench.profile(WHOLE)], &script);
        assert_eq!(bench.bash("git status -s"), "");
        assert_eq!(bench.bash(&format!("cd apps/web; {script}; git status -s")).lines().count(), 2);
    }
}

#[test]
fn a_command_cannot_open_the_outer_repository_by_removing_its_own() {
    for machine in both_tiers() {
        for (setting, first) in [("", "apps"), (WHOLE, "apps/web")] {
            let bench = monorepo(machine);
            let options = ["--profile", &bench.profile(setting)];
            let read = format!("cat {}/top.txt", bench.workspace.display());
            assert_eq!(succeeded(run(&bench, &options, &read)), "one\n");
            bench.bash("git init -q apps");
            succeeded(run_in(&bench, first, &options, "true"));
            // As a command that got past the gate and the broker would.
            bench.bash("rm -rf apps/.git");
            for folder in ["apps", "apps/web"] {
                assert_eq!(run_in(&bench, folder, &options, &read)["stdout"], "");
            }
        }
    }
}

#[test]
fn only_a_project_is_opened_and_only_by_default() {
    let bench = monorepo(BASIC);
    bench.bash(
        "for top in ~ ~/.tool ~/code; do git init -q $top; mkdir -p $top/sub; echo mine > $top/file; done",
    );
    let options = ["--profile", &bench.profile(WHOLE)];
    for (folder, expected) in [("../sub", ""), ("../.tool/sub", ""), ("../code/sub", "mine\n")] {
        assert_eq!(run_in(&bench, folder, &options, "cat ../file")["stdout"], expected, "{folder}");
    }
    let named = [&options[..], &["--workspace", "."]].concat();
    assert_eq!(run(&bench, &named, "cat ../../top.txt")["stdout"], "");
    // Commands could have planted this one.
    let profile = bench.profile(&format!("{WHOLE}\n[files]\nwrite = ['~/code']\nprotect = ['mine']"));
    run_in(&bench, "../code/sub", &["--profile", &profile], &bench.opaque("touch mine ../mine"));
    assert_eq!(bench.bash("cd ~/code; find . -name mine"), "./mine\n");
}

#[test]
fn a_subfolder_of_a_linked_worktree_can_commit() {
    for machine in both_tiers() {
        let bench = monorepo(machine);
        bench.bash("git worktree add -q ~/linked inside");
        succeeded(run_in(&bench, "../linked/apps/web", &[], "echo three > a && git commit -qam three"));
        assert_eq!(bench.bash("git log -1 --format=%s inside"), "three\n");
    }
}

#[test]
fn an_agent_that_starts_in_a_subfolder_can_use_git() {
    let bench = monorepo(BASIC);
    let web = bench.workspace.join("apps/web");
    let event = json!({
        "hook_event_name": "PreToolUse", "tool_name": "Bash", "cwd": web,
        "tool_input": {"command": "git log --format=%s"},
    });
    let answer =
        with_input(bench.bare(&["hook", "claude"]).env("CLAUDE_PROJECT_DIR", &web), event.to_string());
    let rewritten = json(&answer)["hookSpecificOutput"]["updatedInput"]["command"].clone();
    assert_eq!(bench.bash(&format!("cd apps/web; {}", rewritten.as_str().unwrap())), "one\n");
}

#[test]
fn a_link_in_the_subfolders_place_does_not_lead_the_next_run_elsewhere() {
    for machine in both_tiers() {
        let bench = monorepo(machine);
        let options = ["--profile", &bench.profile(WHOLE)];
        let swap = "cd ~/project; ln -sfn ~/other link; rm -rf apps/web; mv -T link apps/web";
        bench.bash("mkdir ~/other");
        run(&bench, &options, &bench.opaque(swap));
        assert!(!bench.workspace.join("apps/web").is_symlink());

        bench.bash(swap);
        let event =
            json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}});
        let mut hook = bench.bare(&[&["hook", "claude"], &options[..]].concat());
        let answer =
            with_input(hook.env("CLAUDE_PROJECT_DIR", bench.workspace.join("apps/web")), event.to_string());
        assert_eq!(json(&answer)["hookSpecificOutput"]["permissionDecision"], "deny");
    }
}
