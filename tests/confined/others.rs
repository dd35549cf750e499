//! What the user, an editor or another run does beside a command stays.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::machine::*;
use crate::support::{json, stderr};
use crate::undo::{undo, undone};

const PROJECT: &str = "git init -q; mkdir .vscode; echo old > .vscode/tasks.json; echo old > notes";
const EDITS: &str = "echo mine > draft; mv draft .vscode/tasks.json; echo mine > .mcp.json
    echo mine > .git/hooks/pre-commit; git config core.editor mine";
const EDITED: &str = "cat .vscode/tasks.json .mcp.json .git/hooks/pre-commit; git config core.editor";

/// Runs `before`, and then waits for its stdin to close before it runs `after`.
fn paused(bench: &Bench, before: &str, after: &str) -> Child {
    let mut command =
        bench.command(&["--json"], &bench.opaque(&format!("{before}\ntouch started; cat\n{after}")));
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    eventually("the command starts", || bench.workspace.join("started").exists());
    child
}

fn resumed(child: Child) -> Value {
    json(&child.wait_with_output().unwrap())
}

#[test]
fn the_users_edits_to_protected_paths_stay_and_are_mentioned() {
    for machine in as_both_users(&[FULL, BASIC]) {
        for after in [":", "git config user.name Command", "echo planted > .mcp.json"] {
            let bench = machine.ungated();
            bench.bash(PROJECT);
            let command = paused(&bench, "git config user.email command@example.com", after);
            bench.bash(EDITS);
            let ran = resumed(command);
            assert_eq!(bench.bash(EDITED), "mine\n".repeat(4), "{after}: {ran}");
            assert!(ran["warnings"].to_string().contains("pre-commit"), "{ran}");
            assert_eq!(ran["denials"] == json!([]), !after.contains("planted"), "{ran}");
        }
    }
}

#[test]
fn the_users_edits_after_a_crash_stay() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.bash(PROJECT);
        let mut command = paused(&bench, "git config user.name Command; echo new > notes", ":");
        command.kill().unwrap();
        command.wait().unwrap();
        eventually("the tree ends", || processes_of(&bench).is_empty());
        bench.bash(EDITS);
        bench.result(&[], "true").succeeded();
        assert_eq!(bench.bash(EDITED), "mine\n".repeat(4));
        // The record of the killed command is whole.
        let _ = undo(&bench, &["--force"]);
        assert_eq!(bench.read("notes"), "old\n");
    }
}

#[test]
fn after_a_kill_undo_still_refuses_to_erase_the_users_edit() {
    let bench = BASIC.bench();
    bench.bash(PROJECT);
    let mut command = paused(&bench, "echo new > notes; sleep 0.6", "touch later; sleep 60");
    bench.bash("echo mine >> notes");
    drop(command.stdin.take());
    eventually("the command goes on", || bench.workspace.join("later").exists());
    command.kill().unwrap();
    command.wait().unwrap();
    eventually("the tree ends", || processes_of(&bench).is_empty());
    assert!(stderr(&undo(&bench, &[])).contains("--force") && bench.read("notes").contains("mine"));
}

#[test]
fn undo_refuses_to_erase_what_was_written_while_the_command_ran() {
    for machine in both_tiers() {
        for edit in ["echo mine >> notes", "echo mine > draft; touch -d 2020-01-01 draft; mv draft notes"] {
            let bench = machine.bench();
            bench.bash(PROJECT);
            // wardsh needs a moment to see that the command has closed the file.
            let command = paused(&bench, "echo new > notes; sleep 0.6", ":");
            bench.bash(edit);
            resumed(command);
            assert!(
                stderr(&undo(&bench, &[])).contains("someone else") && bench.read("notes").contains("mine")
            );
            undone(&bench, &["--force"]);
            assert_eq!(bench.read("notes"), "old\n");
        }
    }
}

#[test]
fn undo_refuses_to_take_back_the_users_delete_rename_or_chmod() {
    for edit in ["rm notes", "mv notes mine", "chmod +x notes"] {
        let bench = BASIC.bench();
        bench.bash(PROJECT);
        let command = paused(&bench, "echo new > notes; sleep 0.6", ":");
        bench.bash(edit);
        resumed(command);
        assert!(stderr(&undo(&bench, &[])).contains("someone else"), "{edit}");
    }
}

#[test]
fn both_versions_come_back_if_the_command_overwrote_the_users_edit() {
    let bench = BASIC.bench();
    bench.bash(PROJECT);
    let command = paused(&bench, "echo first > notes; sleep 0.6", "echo second > notes");
    bench.bash("echo mine > notes");
    resumed(command);
    undone(&bench, &["--force"]);
    assert_eq!(bench.bash("cat notes notes.wardsh-original"), "mine\nold\n");
}

#[test]
fn an_editors_git_status_does_not_stop_an_undo() {
    let bench = BASIC.bench();
    bench.bash(&format!("{PROJECT}; git add -A; git commit -qm one"));
    let command = paused(&bench, "echo new > notes; git add notes; sleep 0.6", ":");
    bench.bash("touch -d 2020-01-01 .vscode/tasks.json; git status");
    resumed(command);
    undone(&bench, &[]);
    assert_eq!(bench.bash("git status -s"), "");
}

#[test]
fn undo_refuses_to_replace_a_file_that_a_program_is_using() {
    let bench = BASIC.bench();
    bench.bash(PROJECT);
    bench.result(&[], "echo new > notes");
    let writer = std::fs::File::options().append(true).open(bench.workspace.join("notes")).unwrap();
    assert!(stderr(&undo(&bench, &[])).contains("open for writing"));
    drop(writer);
    bench.write("notes-wal", "later");
    assert!(stderr(&undo(&bench, &[])).contains("notes-wal"));
    bench.bash("rm notes-wal");
    // Another test's fork may still hold the file.
    eventually("the undo works", || undo(&bench, &[]).status.success());
    assert_eq!(bench.read("notes"), "old\n");
}

#[test]
fn the_users_setting_stays_in_a_config_that_the_command_also_changed() {
    for machine in both_tiers() {
        for (before, directory) in
            [("git init -q made", "made"), ("printf '[user]\\nname = A\\n' >> .git/config", ".")]
        {
            let bench = machine.ungated();
            bench.bash(PROJECT);
            let command = paused(&bench, before, ":");
            bench.bash(&format!("git -C {directory} config core.editor mine"));
            let ran = resumed(command);
            assert_eq!(bench.bash(&format!("git -C {directory} config core.editor || :")), "mine\n", "{ran}");
        }
    }
}

#[test]
fn a_planted_setting_goes_and_comments_stay_though_the_user_saved_the_config_since() {
    let bench = BASIC.ungated();
    bench.bash(&format!("{PROJECT}; echo '# mine' >> .git/config"));
    let command = paused(&bench, "printf '[core]\\npager = planted\\n' >> .git/config", ":");
    bench.bash("git config user.name Mine");
    resumed(command);
    let config = bench.read(".git/config");
    assert!(!config.contains("planted") && config.contains("# mine") && config.contains("Mine"), "{config}");
}

#[test]
fn a_checkout_that_would_replace_a_hook_or_patch_a_setting_does_not_start() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash(&format!(
            "{PROJECT}; mkdir hooks; echo old > hooks/pre-push; git add -A; git commit -qm one
             git switch -qc patched; echo new | tee notes > .vscode/tasks.json; git commit -qam two
             git format-patch -1 --stdout > .git/patch; git switch -qc hooked main
             echo new > hooks/pre-push; git commit -qam three; git switch -q main; git config core.hooksPath hooks"
        ));
        for (text, named) in
            [("git switch hooked", "hooks/pre-push"), ("git am .git/patch", ".vscode/tasks.json")]
        {
            let printed = stderr(&bench.command(&[], text).output().unwrap());
            assert!(printed.contains("review") && printed.contains(named), "{text}: {printed}");
            assert_eq!(bench.bash("git status -sb"), "## main\n");
        }
    }
}

#[test]
fn a_commands_own_late_changes_are_not_taken_for_someone_elses() {
    let bench = BASIC.bench();
    bench.bash(&format!("{PROJECT}; mkdir d"));
    let before = crate::undo::tree(&bench);
    bench.script(
        &[],
        "echo a | tee late > notes; mkdir gone; echo b > b; ln b second; exec 3> d/open; mv d e; sleep 0.4
         python3 -c 'import os; os.utime(\"notes\", (0, 0))'; touch -c late; rmdir gone; echo c >> second; echo d >&3",
    );
    assert_eq!(undone(&bench, &[]), before);
}

#[test]
fn a_thread_that_swaps_the_path_plants_nothing() {
    for machine in both_tiers() {
        let bench = machine.ungated();
        bench.write("swap.c", include_str!("scripts/swap_path.c"));
        bench.bash("cc -O1 -pthread -o swap swap.c");
        let ran = bench.result(&[], "./swap");
        assert!(!bench.workspace.join(".mcp.json").exists(), "{ran}");
        bench.bash("./swap; test -e .mcp.json");
    }
}

#[test]
fn where_nobody_else_writes_every_change_is_put_back() {
    let bench = BASIC.bench();
    let step = bench.write("../step.sh", "touch started; while [ ! -e .mcp.json ]; do sleep 0.01; done");
    let job = bench.bare(&["ci", step.to_str().unwrap()]).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the step starts", || bench.workspace.join("started").exists());
    // This stands for a change that got past the broker.
    bench.write(".mcp.json", "planted");
    let printed = stderr(&job.wait_with_output().unwrap());
    assert!(printed.contains("put back") && !bench.workspace.join(".mcp.json").exists(), "{printed}");
}

#[test]
fn a_checkout_goes_through_a_tracked_protected_file_that_runs_nothing() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = machine.bench();
        bench.bash(
            "git init -q; mkdir -p .vscode .claude/commands; echo '{\"editor.tabSize\": 2}' > .vscode/settings.json
             echo Review > .claude/commands/old.md; git add -A; git commit -qm one; git switch -qc topic
             echo '{\"editor.tabSize\": 4}' > .vscode/settings.json; git mv .claude/commands/{old,new}.md
             git commit -qam two; git switch -q main",
        );
        for text in [
            "git switch -q topic",
            "git switch -q main",
            "git merge -q topic",
            "git reset -q --hard HEAD~",
            "git worktree add -q .claude/worktrees/w topic && git worktree move .claude/worktrees/{w,v}",
        ] {
            bench.result(&[], text).succeeded();
            assert_eq!(bench.bash("git status -suno"), "", "{text}");
        }
        assert_eq!(bench.bash("git -C .claude/worktrees/v status -s"), "");
    }
}
