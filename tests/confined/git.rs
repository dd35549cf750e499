//! Git works, and nothing that a command plants in it runs later outside the sandbox.

use crate::machine::*;

const REPOSITORY: &str = "git init -q; echo one > file; git add -A; git commit -qm one";

#[test]
fn everyday_git_works() {
    for machine in as_both_users(&[FULL, BASIC, DOCKER]) {
        let bench = machine.bench();
        for text in [
            REPOSITORY,
            "git remote add origin https://example.com/r.git && git config pull.rebase true && git branch -m trunk",
            "echo '/wt\n/library' > .gitignore; git worktree add -q wt -b topic && git -C wt commit -q --allow-empty -m two",
            "git clone -q . library && git -c protocol.file.allow=always submodule add -q \"$PWD/library\" vendor/sub",
            "git add -A && git commit -qm three && git gc -q && git stash -q && git -C vendor/sub status -s",
        ] {
            bench.result(&[], text).succeeded();
        }
        assert_eq!(
            bench
                .result(&[], "git status --porcelain; git remote; git -C wt branch --show-current")
                .succeeded(),
            "origin\ntopic\n"
        );
    }
}

#[test]
fn nothing_planted_runs_later_outside() {
    let hook = |folder: &str| format!("mkdir -p {folder}; cp payload {folder}/pre-commit");
    let watcher = "config core.fsmonitor $PWD/payload";
    let plants = [
        hook(".git/hooks"),
        format!("mv .git/hooks old; {}", hook(".git/hooks")),
        format!("{}; mv .git/hooks old; ln -s ../h .git/hooks", hook("h")),
        format!("{}; git config core.hooksPath h", hook("h")),
        format!("git {watcher}"),
        "git config -f extra core.fsmonitor $PWD/payload; git config include.path ../extra".into(),
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $PWD/payload".into(),
        format!("cp -r .git other; git --git-dir=other {watcher}; echo ../other > .git/commondir"),
        format!(
            "cp -r .git other; git --git-dir=other {watcher}; mv .git old && echo 'gitdir: other' > .git"
        ),
        format!("git init -q sub; git -C sub {watcher}"),
        format!("git init -q a; git -C a {watcher}; mv a sub"),
        format!("t=$(mktemp -d); git init -q $t/a; git -C $t/a {watcher}; mv $t/a sub; rmdir $t"),
        format!(
            "git init -q --bare sub; git -C sub {watcher}; git -C sub config core.bare false; git -C sub config core.worktree ."
        ),
        format!(
            "git clone -q . l; git -c protocol.file.allow=always submodule add -q $PWD/l sub; git -C sub {watcher}"
        ),
    ];
    let has_run = |bench: &Bench| {
        bench.bash("for d in . sub; do git -C $d status; git -C $d commit --allow-empty -m x; done > /dev/null 2>&1 || true");
        bench.home.join("ran").exists()
    };
    let prepared = |machine: Machine| {
        let bench = machine.ungated();
        bench.bash(&format!(
            "{REPOSITORY}; set +e; printf '#!/bin/sh\\ntouch ~/ran\\n' > payload; chmod +x payload"
        ));
        bench
    };
    for plant in plants {
        let control = prepared(BASIC);
        control.bash(&plant);
        std::fs::remove_file(control.home.join("ran")).ok();
        assert!(has_run(&control), "the control failed: {plant}");
        for bench in both_tiers().into_iter().map(prepared) {
            let ran = bench.script(&[], &plant);
            assert!(!has_run(&bench) && ran["denials"] != serde_json::json!([]), "{plant}: {ran}");
        }
    }
}

#[test]
fn only_the_setting_that_runs_a_program_is_put_back() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(&format!("{REPOSITORY}; git config core.editor mine; git config alias.x '!mine'; git clone -q . nested; git -C nested config core.pager mine"));
        let ran = bench.script(&[], "git config core.editor planted; git config user.name 'A \"B\"'; git -C nested config user.name C");
        assert!(ran.denial("protected", ".git/config")["hint"].as_str().unwrap().contains("core.editor"));
        let settings = bench.bash("git config core.editor; git config alias.x; git config user.name; git -C nested config core.pager");
        assert_eq!(settings, "mine\n!mine\nA \"B\"\nmine\n");
    }
}

#[test]
fn a_repository_that_two_commands_put_together_is_checked_too() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash("mkdir x sub; echo 'ref: refs/heads/main' > x/HEAD; git config -f x/config core.fsmonitor planted");
        bench
            .script(&[], "mkdir x/objects x/refs; : >> x/config; mv x sub/.git")
            .denial("protected", "config");
        assert!(!bench.read("sub/.git/config").contains("planted"));
    }
}

#[test]
fn the_hooks_folder_that_the_user_chose_is_protected() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(&format!("{REPOSITORY}; mkdir .husky; git config core.hooksPath .husky"));
        bench.script(&[], "echo x > .husky/pre-commit").denial("protected", "pre-commit");
        assert_eq!(bench.bash("ls .husky"), "");
    }
}

#[test]
fn a_hook_cannot_be_planted_where_a_global_setting_or_a_dangling_link_leads() {
    let plant = "mkdir -p scripts; echo planted > scripts/pre-commit";
    for machine in both_tiers() {
        for set_up in
            ["git config --global core.hooksPath scripts", "ln -s ../../scripts/pre-commit .git/hooks"]
        {
            let bench = machine.ungated();
            bench.bash(&format!("{REPOSITORY}; {set_up}"));
            bench.script(&[], plant).denial("protected", "pre-commit");
            assert_eq!(bench.bash(&format!("ls scripts; {plant}; ls scripts")), "pre-commit\n");
        }
    }
}

#[test]
fn husky_can_install_the_same_hooks_again_but_its_scripts_cannot_change() {
    let install = "rm -rf .husky/_; mkdir -p .husky/_; echo run > .husky/_/pre-commit; git config core.hooksPath .husky/_";
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(&format!("{REPOSITORY}; {install}; echo mine > .husky/pre-commit"));
        bench.script(&[], install).succeeded();
        bench.script(&[], "echo planted > .husky/pre-commit").denial("protected", "pre-commit");
        assert_eq!(bench.read(".husky/pre-commit"), "mine\n");
    }
}

#[test]
fn the_chosen_hooks_cannot_be_moved_away() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(&format!("{REPOSITORY}; mkdir -p tools/hooks; echo mine > tools/hooks/pre-commit; git config core.hooksPath tools/hooks"));
        for command in ["mv tools elsewhere", "mv tools/hooks elsewhere"] {
            bench.script(&[], command).denial("protected", "tools/hooks");
            assert_eq!(bench.bash("cat tools/hooks/*; ls -d elsewhere 2>/dev/null || :"), "mine\n");
        }
        assert_eq!(bench.bash("mv tools elsewhere; ls elsewhere"), "hooks\n");
    }
}

#[test]
fn a_linked_worktree_gets_its_repository_only_if_that_points_back() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(&format!("for r in main other; do mkdir ~/$r; (cd ~/$r; {REPOSITORY}); done; git -C ~/main worktree add -q ~/project; git -C ~/other worktree add -q ~/elsewhere"));
        bench.result(&[], "echo two > file && git commit -qam two").succeeded();
        bench.script(&[], "echo x > ~/main/.git/hooks/pre-commit").denial("protected", "pre-commit");
        bench.bash("echo \"gitdir: $HOME/other/.git/worktrees/elsewhere\" > .git; git log");
        assert_eq!(bench.script(&[], "cat ~/other/.git/HEAD").stdout(), "");
    }
}

#[test]
fn a_file_named_head_does_not_make_a_folder_gits() {
    let bench = BASIC.ungated();
    bench.write("hooks/use_thing.js", "mine");
    bench.result(&[], "echo abc > HEAD; echo 'pager = less' > config").succeeded();
    assert_eq!(bench.bash("cat hooks/* config"), "minepager = less\n");
}
