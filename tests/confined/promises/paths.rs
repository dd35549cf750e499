//! "Protected and hidden paths".

use std::process::Stdio;

use super::*;
use crate::support::stdout;

const REPOSITORY: &str = "git init -q; echo one > file; git add -A; git commit -qm one";
const TASKS: &str = ".vscode/tasks.json";

fn benches() -> impl Iterator<Item = Bench> {
    both_tiers().into_iter().map(Machine::ungated)
}

/// Starts `script` in the sandbox, and holds it back until `change` has run on the host.
fn after_change_on_host(bench: &Bench, options: &[&str], change: &str, script: &str) -> String {
    let mut command = bench.command(options, &bench.opaque(&format!("touch started; read; {script}")));
    let wardsh = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the command starts", || bench.workspace.join("started").exists());
    bench.bash(&format!("rm started; {change}"));
    stdout(&wardsh.wait_with_output().unwrap())
}

#[test]
fn a_change_to_a_protected_path_is_refused_as_it_is_tried() {
    for bench in benches() {
        bench.write(TASKS, "mine\n");
        let script =
            format!("echo planted > {TASKS}; cat {TASKS}; mv .vscode old && mv old .vscode && echo moved");
        let ran = bench.script(&[], &script);
        ran.denial("protected", TASKS);
        assert_eq!([ran.stdout(), &bench.read(TASKS)], ["mine\n"; 2]);
        assert_eq!(bench.bash(&script), "planted\nmoved\n");
    }
}

#[test]
fn without_a_broker_basic_puts_a_change_back_and_keeps_the_replaced_version() {
    let bench = Machine { outer: Outer::Listener, ..BASIC }.ungated();
    bench.write(TASKS, "mine\n");
    let ran = bench.script(&[], &format!("echo planted > {TASKS}; cat {TASKS}"));
    assert_eq!([ran.stdout(), &bench.read(TASKS)], ["planted\n", "mine\n"]);
    let kept = ran.denial("protected", TASKS)["hint"].as_str().unwrap().split('"').nth(1).unwrap();
    assert!(std::path::Path::new(kept).starts_with(bench.home.join(".local/state/wardsh")), "{kept}");
    assert_eq!(bench.read(kept), "planted\n");
}

/// One command closes the parent of a protected directory, and the next opens it and writes there.
///
/// Returns what that command then read in the file, and what the file holds afterwards.
fn write_after_closing_the_parent(machine: Machine) -> [String; 2] {
    let bench = machine.ungated();
    bench.write("tool/hooks/file", "mine\n");
    let options = ["--profile", &bench.profile("[files]\nprotect = ['tool/hooks']")];
    bench.script(&options, "chmod 0 tool");
    let write = "chmod 700 tool; echo planted > tool/hooks/file; cat tool/hooks/file";
    let during = stdout(&bench.command(&options, &bench.opaque(write)).output().unwrap());
    let afterwards = bench.bash("chmod 700 tool; cat tool/hooks/file");
    assert_eq!(bench.bash(write), "planted\n");
    [during, afterwards]
}

#[test]
fn closing_the_parent_of_a_protected_directory_lets_no_change_last() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let [_, afterwards] = write_after_closing_the_parent(machine);
        assert_eq!(afterwards, "mine\n", "{machine:?}");
    }
}

#[test]
fn in_full_closing_the_parent_of_a_protected_directory_does_not_make_it_writable() {
    for machine in as_both_users(&[FULL]) {
        let [during, _] = write_after_closing_the_parent(machine);
        assert_eq!(during, "mine\n", "{machine:?}");
    }
}

#[test]
fn a_protected_path_in_a_directory_that_another_user_closed_stops_no_command() {
    if !is_root() {
        return say_not_run("a directory of another user, which only root can make");
    }
    for bench in as_both_users(&[FULL]).into_iter().map(Machine::ungated) {
        bench.write("tool/hooks/file", "mine\n");
        let options = ["--json", "--profile", &bench.profile("[files]\nprotect = ['tool/hooks']")];
        // Made first, since that gives every file to the machine's user.
        let mut command = bench.command(&options, "chmod 777 tool; cat tool/hooks/file; echo ran");
        let tool = bench.workspace.join("tool");
        std::os::unix::fs::chown(&tool, Some(4321), Some(4321)).unwrap();
        std::fs::set_permissions(&tool, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        let ran = bench.finish(&mut command);
        assert_eq!(ran.stdout(), "ran\n", "{ran}");
    }
}

#[test]
fn each_kind_of_risky_git_setting_is_removed_and_the_rest_is_kept() {
    let script = "git config core.fsmonitor planted; git config core.hooksPath planted
        git config include.path planted; git config filter.a.clean planted; git config alias.a '!planted'
        git config http.proxy planted; git config http.sslCAInfo planted
        git config alias.st 'status kept'; git config user.name kept; git config remote.origin.url kept";
    for bench in benches() {
        bench.bash("git init -q");
        let counts = || ["planted", "kept"].map(|word| bench.read(".git/config").matches(word).count());
        bench.script(&[], script).denial("protected", ".git/config");
        assert_eq!(counts(), [0, 3]);
        bench.bash(script);
        assert_eq!(counts(), [7, 3]);
    }
}

#[test]
fn worktrees_submodules_and_nested_repositories_are_checked_too() {
    for bench in benches() {
        bench.bash(&format!(
            "{REPOSITORY}; git worktree add -q tree; git clone -q . nested
            git -c protocol.file.allow=always submodule add -q $PWD/nested module"
        ));
        let plants = [
            ".git/modules/module/commondir",
            ".git/modules/module/hooks/pre-commit",
            ".git/worktrees/tree/commondir",
            ".git/worktrees/tree/config.worktree",
            "module/.git",
            "nested/.git/commondir",
            "nested/.git/hooks/pre-commit",
            "tree/.git",
        ];
        let script =
            format!("for file in {}; do echo '[core] pager = planted' > $file; done", plants.join(" "));
        let planted = || bench.bash("grep -rl planted . | cut -c3- | sort");
        let ran = bench.script(&[], &script);
        assert_eq!(planted(), "", "{ran}");
        bench.bash("git -C tree status; git -C module status");
        bench.bash(&script);
        assert_eq!(Vec::from_iter(planted().lines()), plants);
    }
}

#[test]
fn a_protected_git_config_does_not_change() {
    for bench in benches() {
        bench.bash(&format!("{REPOSITORY}; git branch topic; git branch other"));
        let (before, profile) =
            (bench.read(".git/config"), bench.profile("[files]\nprotect = ['.git/config']"));
        for (text, fails) in [
            ("git config user.name B", true),
            ("git branch -u main topic", false),
            ("git branch -m other new", true),
        ] {
            let ran = bench.result(&["--profile", &profile], text);
            assert_eq!(ran.status != Some(0), fails, "{text}: {ran}");
            assert_eq!(bench.read(".git/config"), before);
        }
        bench.result(&[], "git branch -u main topic").succeeded();
        assert_ne!(bench.read(".git/config"), before);
    }
}

#[test]
fn a_checkout_that_changes_a_task_is_refused_as_a_whole() {
    for bench in benches() {
        bench.write(TASKS, "main\n");
        bench.bash(&format!(
            "{REPOSITORY}; git switch -qc topic; echo topic | tee file {TASKS}; git commit -qam two; git switch -q main"
        ));
        let output = bench.command(&[], "git checkout -q topic").output().unwrap();
        assert!(crate::support::stderr(&output).contains(TASKS), "{output:?}");
        assert_eq!([bench.read(TASKS), bench.bash("git status -sb")], ["main\n", "## main\n"]);
    }
}

#[test]
fn git_cannot_read_a_hidden_file() {
    for bench in benches() {
        bench.bash("git init -q; echo hidden > private.txt");
        let (profile, text) =
            (bench.profile("[files]\nhide = ['private.txt']"), "git hash-object private.txt");
        assert_eq!(bench.result(&["--profile", &profile], text).stdout(), "");
        assert_eq!(bench.result(&[], text).succeeded(), bench.bash(text));
    }
}

#[test]
fn beside_a_hidden_path_basic_can_neither_read_nor_move_a_new_file_at_once() {
    for bench in benches() {
        bench.bash("mkdir sub; touch private.txt");
        let options = ["--profile", &bench.profile("[files]\nhide = ['private.txt']")];
        let script = "echo new | tee a > b; cat a; python3 -c 'import os; os.rename(\"b\", \"sub/b\"); print(\"moved\")'";
        let expected = if bench.machine.tier == "full" { "new\nmoved\n" } else { "" };
        assert_eq!(bench.script(&options, script).stdout(), expected);
        assert_eq!(bench.script(&options, "cat a").succeeded(), "new\n");
    }
}

#[test]
fn a_hidden_file_with_a_second_hard_link_refuses_the_command() {
    for bench in benches() {
        bench.bash("touch private.txt; ln private.txt second");
        let options = ["--profile", &bench.profile("[files]\nhide = ['private.txt']")];
        assert!(bench.refusal(&options).contains("hard link"));
        bench.bash("rm second");
        bench.result(&options, "touch ran").succeeded();
    }
}

#[test]
fn a_command_cannot_link_to_a_file_in_a_hidden_directory_but_can_read_an_earlier_link() {
    for bench in benches() {
        bench.bash("mkdir vault; echo hidden > vault/key; echo linked > vault/other; ln vault/other earlier");
        let script = "cat earlier; ln vault/key second && cat second";
        let ran = bench.script(&["--profile", &bench.profile("[files]\nhide = ['vault']")], script);
        assert_eq!(ran.stdout(), "linked\n", "{ran}");
        assert_eq!(bench.bash(script), "linked\nhidden\n");
    }
}

/// Asserts that a command leaves the two files in `vault` as they were, if the profile hides `entry`.
fn assert_hidden_files_survive(entry: &str) {
    let script = "echo planted > vault/first; rm vault/second";
    for bench in benches() {
        bench.bash("mkdir vault; echo mine | tee vault/first > vault/second");
        let ran =
            bench.script(&["--profile", &bench.profile(&format!("[files]\nhide = [{entry:?}]"))], script);
        assert_eq!(bench.bash("cat vault/*"), "mine\nmine\n", "{ran}");
        assert_eq!(bench.bash(&format!("{script}; cat vault/*")), "planted\n");
    }
}

#[test]
fn a_hidden_file_is_neither_overwritten_nor_removed() {
    assert_hidden_files_survive("vault/*");
}

#[test]
fn a_file_in_a_hidden_directory_is_neither_overwritten_nor_removed() {
    assert_hidden_files_survive("vault");
}

#[test]
fn a_hidden_directory_still_hides_a_file_that_the_host_replaces() {
    let (replace, read) = ("echo replaced > vault/draft; mv vault/draft vault/key", "cat vault/key");
    for bench in benches() {
        bench.write("vault/key", "old\n");
        let options = ["--profile", &bench.profile("[files]\nhide = ['vault']")];
        assert_eq!(after_change_on_host(&bench, &options, replace, read), "");
        assert_eq!(after_change_on_host(&bench, &[], replace, read), "replaced\n");
    }
}

#[test]
fn a_protected_file_that_the_host_replaces_is_still_protected() {
    for bench in benches() {
        bench.write(TASKS, "mine\n");
        let replace = format!("echo mine > draft; mv draft {TASKS}");
        let printed =
            after_change_on_host(&bench, &[], &replace, &format!("echo planted > {TASKS}; cat {TASKS}"));
        assert_eq!([printed, bench.read(TASKS)], ["mine\n"; 2]);
    }
}

#[test]
fn a_submodule_gets_its_git_directory_only_if_that_points_back() {
    for bench in benches() {
        bench.bash(&format!(
            "git init -q ~/library; git -C ~/library commit -q --allow-empty -m library; {REPOSITORY}
            for name in own other; do git -c protocol.file.allow=always submodule add -q ~/library $name; done"
        ));
        let log = || {
            let mut command = bench.command(&["--json"], "git log --format=%s");
            bench.finish(command.current_dir(bench.workspace.join("own"))).stdout().to_owned()
        };
        assert_eq!(log(), "library\n");
        assert_eq!(bench.bash("cp other/.git own/.git; git -C own log --format=%s"), "library\n");
        assert_eq!(log(), "");
    }
}
