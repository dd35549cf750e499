//! Whatever a command destroys in the workspace comes back, or the result names it.

use std::process::Stdio;

use serde_json::json;

use crate::machine::*;
use crate::support::{json, stderr, stdout};
use crate::undo::{prepared, tree, undo, undone};

/// All that git knows: HEAD, the refs, the index, the stash and the state of the files.
const GIT_STATE: &str =
    "git fsck --no-dangling; git status -sb; git for-each-ref; git ls-files -s; git stash list";

fn committed(machine: Machine) -> Bench {
    let bench = prepared(machine);
    bench.bash("git add -A; git commit -qm one; git branch old; echo stashed >> src/a.txt; git stash -q");
    bench
}

fn store_kilobytes(bench: &Bench) -> u64 {
    bench.bash("du -sk ~/.local/state/wardsh/workspaces | cut -f1").trim().parse().unwrap()
}

#[test]
fn ignored_data_and_nested_repositories_come_back() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = prepared(machine);
        bench.bash(
            "mkdir build; seq 300000 > build/db.sqlite3
             git init -q nested; echo a > nested/a; git -C nested add a; git -C nested commit -qm unpushed",
        );
        let before = tree(&bench);
        let ran = bench.script(&[], "python3 -c 'import shutil; shutil.rmtree(\"nested\")'; rm -r build");
        assert!(ran["fully_recorded"] == true && ran["not_kept"] == json!([]), "{ran}");
        assert_eq!(undone(&bench, &[]), before);
        assert_eq!(bench.bash("cd nested; git fsck; git status -s; git log --format=%s"), "unpushed\n");
    }
}

#[test]
fn a_deleted_file_is_not_copied_unless_it_can_still_change() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash(
            "for name in alone linked open; do { seq 9999; echo $name; } > $name; done; ln linked other",
        );
        let inode = bench.bash("stat -c %i alone");
        bench.script(&[], "exec 3<> open; rm alone linked open; echo changed >&3");
        bench.bash("echo changed > other");
        assert_ne!(bench.bash(&format!("find ~/.local/state -inum {}", inode.trim())), "");
        undone(&bench, &[]);
        assert_eq!(
            bench.bash("tail -qn1 alone linked open; head -qn1 linked open"),
            "alone\nlinked\nopen\n1\n1\n"
        );
    }
}

#[test]
fn a_write_is_taken_back_under_every_name_of_the_file() {
    let bench = BASIC.bench();
    bench.bash("echo old > one; ln one two");
    bench.result(&[], "echo new > one");
    undone(&bench, &[]);
    assert_eq!(bench.bash("cat one two"), "old\nold\n");
    let ran = bench.result(&[], "echo new > one; rm one");
    assert_eq!(ran["not_kept"], json!([{"path": "one", "reason": "hard-links"}]));
}

#[test]
fn renames_appends_holes_and_opened_databases_take_no_room() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash("mkdir data; head -c 20M /dev/urandom | tee data/db > data/log; truncate -s 1G sparse; echo end >> sparse");
        let before = bench.bash("cksum data/*");
        let ran =
            bench.script(&[], "mv data moved; : <> moved/db; echo more >> moved/log; echo new > sparse");
        assert!(ran["fully_recorded"] == true && store_kilobytes(&bench) < 1024, "{ran}");
        assert!(undo(&bench, &[]).status.success());
        assert_eq!(bench.bash("cksum data/*; tail -c 4 sparse"), before + "end\n");
        assert!(bench.bash("du -k sparse | cut -f1").trim().parse::<u64>().unwrap() < 1024);
    }
}

#[test]
fn what_is_not_kept_is_named_in_json_and_on_stderr() {
    for machine in both_tiers() {
        let bench = machine.bench();
        let set_up =
            "mkdir -p node_modules/a cache; touch node_modules/a/b cache/{x,CACHEDIR.TAG}; seq 99999 > big";
        let profile = bench.profile("[undo]\nmax_size = \"100KiB\"");
        let (options, script) = (["--profile", &profile], "rm -r node_modules cache; echo > big");
        bench.bash(set_up);
        let ran = bench.script(&options, script);
        let named = [("big", "too-large"), ("cache", "rebuilt"), ("node_modules", "rebuilt")];
        assert_eq!(
            ran["not_kept"],
            json!(named.map(|(path, reason)| json!({"path": path, "reason": reason})))
        );
        assert_eq!(ran["fully_recorded"], false);
        let undone = json(&undo(&bench, &["--json"]));
        assert!(undone["not_kept"] == ran["not_kept"] && undone["complete"] == false, "{undone}");
        bench.bash(set_up);
        let printed = stderr(&bench.command(&options, &bench.opaque(script)).output().unwrap());
        assert!(named.iter().all(|(path, _)| printed.contains(path)), "{printed}");
    }
}

#[test]
fn a_rebuilt_directory_is_named_when_edited_by_hand_but_not_when_rebuilt() {
    let bench = BASIC.bench();
    bench.bash("mkdir -p node_modules/{a,b}; touch node_modules/{a,b}/index.js; echo 'x = 1' > module.py");
    for text in ["echo x > node_modules/a/index.js", "rm -r node_modules/b"] {
        assert_eq!(
            bench.result(&[], text)["not_kept"],
            json!([{"path": "node_modules", "reason": "rebuilt"}])
        );
    }
    for _ in 0..2 {
        let ran = bench.result(&[], "python3 -m py_compile module.py; touch node_modules/new");
        assert!(ran["fully_recorded"] == true && ran["undo_id"].is_null(), "{ran}");
    }
}

#[test]
fn a_large_file_that_is_changed_in_place_comes_back_or_is_named() {
    let bench = BASIC.bench();
    bench.bash("head -c 20M /dev/urandom > db; echo small > notes");
    let before = tree(&bench);
    let ran = bench.script(&[], "echo x 1<> db; echo x 1<> notes");
    let after = undone(&bench, &[]);
    assert_eq!(bench.read("notes"), "small\n");
    // It comes back where the file system has reflinks.
    match ran["fully_recorded"] == true {
        true => assert_eq!(after, before),
        false => assert_eq!(ran["not_kept"], json!([{"path": "db", "reason": "written-in-place"}])),
    }
}

#[test]
fn a_write_through_a_descriptor_or_a_link_is_kept() {
    for machine in both_tiers() {
        for script in [
            "exec 3< src/a.txt; echo gone > /dev/fd/3",
            "exec 3< src; echo gone > /proc/self/fd/3/a.txt",
            "cd src; echo gone > /proc/self/cwd/link",
            "ln -s $PWD/src $TMPDIR/way; rm $TMPDIR/way/a.txt",
            "mv src $TMPDIR; rm -r $TMPDIR/src",
            "mv src node_modules; rm -r node_modules",
        ] {
            let bench = prepared(machine);
            let (before, ran) = (tree(&bench), bench.script(&[], script));
            assert!(tree(&bench) != before && ran["fully_recorded"] == true, "{script}: {ran}");
            assert_eq!(undone(&bench, &[]), before, "{script}");
        }
    }
}

#[test]
fn undo_takes_back_head_branches_the_index_and_the_stash() {
    for machine in both_tiers() {
        let bench = committed(machine).without_gate();
        let state = || tree(&bench) + &bench.bash(GIT_STATE);
        let before = state();
        for script in [
            "git switch -qc other; rm src/a.txt; git commit -qam two",
            "git branch -qD old; git tag new; git pack-refs --all",
            "git stash drop -q",
            "git stash pop -q; git add -A",
            "git commit -q --amend -m other; git rm -qr --cached docs",
        ] {
            bench.script(&[], script).succeeded();
            assert_ne!(state(), before, "{script}");
            undone(&bench, &[]);
            assert_eq!(state(), before, "{script}");
        }
    }
}

#[test]
fn only_git_deletes_its_objects_for_good() {
    for machine in both_tiers() {
        let bench = committed(machine).without_gate();
        let before = bench.bash(GIT_STATE);
        for script in ["find . -type f -delete", "python3 -c 'import shutil; shutil.rmtree(\".git\", True)'"]
        {
            bench.script(&[], script).denial("protected", "objects");
            undone(&bench, &[]);
            assert_eq!(bench.bash(GIT_STATE), before, "{script}");
        }
        bench.result(&[], "git gc -q").succeeded();
        assert_eq!(bench.bash("git count-objects"), "0 objects, 0 kilobytes\n");
    }
}

#[test]
fn work_that_only_looks_rebuilt_is_kept() {
    let empty = "python3 -c 'open(\"FILE\", \"w\")'";
    for (set_up, script) in [
        ("touch src/pyvenv.cfg", empty.replace("FILE", "src/a.txt")),
        (
            "mkdir node_modules; echo x > node_modules/a; git add node_modules",
            empty.replace("FILE", "node_modules/a"),
        ),
        ("mkdir node_modules; ln src/a.txt node_modules/a", empty.replace("FILE", "node_modules/a")),
        (":", "mkdir c; mv src c; touch c/CACHEDIR.TAG; rm -r c".into()),
        ("head -c 20M /dev/urandom > big", "touch big; rm big".into()),
    ] {
        let bench = prepared(BASIC);
        bench.bash(set_up);
        let (before, ran) = (tree(&bench), bench.script(&[], &script));
        assert!(tree(&bench) != before && ran["fully_recorded"] == true, "{script}: {ran}");
        assert_eq!(undone(&bench, &[]), before, "{script}");
    }
}

#[test]
fn undo_leaves_a_repository_whole() {
    let nested = "git init -q lib; git -C lib commit -q --allow-empty -m one";
    let remote =
        "git clone -q . ~/remote; git remote add origin ~/remote; git fetch -q; git branch -qu origin/main";
    let aged = "find .git/objects -type f -exec touch -d '30 days ago' {} +";
    for (set_up, script, later, refusal) in [
        (nested, "git -C lib commit -q --allow-empty -m two", "git -C lib tag v1", None),
        (remote, "git gc -q", ":", None),
        (remote, "git remote rename origin up", ":", None),
        (":", "git init -q lib", ":", None),
        (":", "git clone -q . lib", ":", None),
        (":", "git -c protocol.file.allow=always submodule add -q $PWD lib", ":", None),
        (":", "git init -q lib", "git -C lib commit -q --allow-empty -m mine", Some("used since")),
        (":", "git branch new", "git worktree add -q ~/tree new", Some("checked out since")),
        (aged, "git stash pop -q; git gc -q", ":", Some("deleted objects")),
    ] {
        let bench = committed(BASIC).without_gate();
        bench.bash(set_up);
        let before = bench.bash(GIT_STATE);
        bench.script(&[], script).succeeded();
        bench.bash(later);
        let printed = stderr(&undo(&bench, &[]));
        assert!(refusal.map_or(printed.is_empty(), |why| printed.contains(why)), "{script}: {printed}");
        assert!(refusal.is_some() || bench.bash(GIT_STATE) == before, "{script}");
        bench.bash("git fsck; [ ! -d lib ] || git -C lib fsck");
    }
}

#[test]
fn a_fetch_leaves_no_record() {
    let bench = committed(BASIC);
    bench.bash("git clone -q . remote; git remote add origin remote");
    assert_eq!(bench.result(&[], "git fetch -q")["undo_id"], json!(null));
    assert_ne!(bench.bash("git branch -r"), "");
}

#[test]
fn a_persistent_shell_keeps_a_file_that_an_earlier_command_opened() {
    let bench = prepared(BASIC);
    let requests =
        ["exec 3<> src/a.txt", "true", "echo X >&3"].map(|text| format!("{}\n", json!({"command": text})));
    crate::support::with_input(&mut bench.bare(&["shell"]), requests.concat());
    assert_eq!(bench.read("src/a.txt"), "X\npha\n");
    undone(&bench, &[]);
    assert_eq!(bench.read("src/a.txt"), "alpha\n");
}

#[test]
fn what_a_background_job_does_between_commands_is_kept_and_stops_no_undo() {
    use std::io::Write;
    let bench = prepared(BASIC);
    let mut shell = bench.bare(&["shell"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let job =
        "exec 3<> src/a.txt; { until [ -e go ]; do sleep 0.01; done; echo X >&3; touch done; } & rm .env";
    writeln!(shell.stdin.as_mut().unwrap(), "{}", json!({"command": job})).unwrap();
    let has_next_record = || !bench.bash("ls ~/.local/state/wardsh/workspaces/*/undo/2 || :").is_empty();
    eventually("the command ends", has_next_record);
    bench.write("go", "");
    eventually("the job writes", || bench.workspace.join("done").exists());
    undone(&bench, &[]);
    assert_eq!(bench.read(".env"), "A=1\n");
    shell.wait().unwrap();
    undone(&bench, &["2"]);
    assert_eq!(bench.read("src/a.txt"), "alpha\n");
}

#[test]
fn a_command_that_fills_the_disk_loses_no_small_record() {
    let Some(disk) = SmallDisk::new(20) else { return };
    let bench = BASIC.bench_in(crate::support::Scratch::under(disk.path()));
    bench.bash("echo one > first; echo two > second; head -c 1M /dev/urandom > large");
    bench.result(&[], "rm first");
    bench.result(&[], "rm large");
    let ran = bench.result(&[], "rm second; cat /dev/zero > junk");
    assert!(ran["undo_id"] == "3" && ran["warnings"][0].as_str().unwrap().ends_with("removed: 2"), "{ran}");
    bench.bash("cat /dev/zero > more || :");
    assert_eq!(stdout(&undo(&bench, &["--list"])).lines().count(), 2);
    bench.bash("rm junk more");
    let refused = undo(&bench, &["--to", "1"]);
    assert!(String::from_utf8_lossy(&refused.stderr).contains("record 2 was removed to free room"));
    assert!(!refused.status.success() && !bench.workspace.join("second").exists());
    undone(&bench, &["--to", "1", "--force"]);
    assert_eq!(bench.bash("cat first second"), "one\ntwo\n");
}

#[test]
fn a_record_that_a_full_disk_delayed_counts_as_ended() {
    let Some(disk) = SmallDisk::new(20) else { return };
    let bench = BASIC.bench_in(crate::support::Scratch::under(disk.path()));
    bench.bash("echo old > notes");
    bench.result(&[], "exec 3> notes; sleep 1; echo new >&3; cat /dev/zero > ${TMPDIR}/junk");
    bench.bash("rm ~/.cache/wardsh/*/tmp/junk");
    assert!(!stdout(&undo(&bench, &["--list"])).contains("cut short"));
    undone(&bench, &[]);
    assert_eq!(bench.read("notes"), "old\n");
}

#[test]
fn a_umask_that_hides_files_from_their_owner_applies_only_to_the_command() {
    for machine in as_both_users(&[BASIC]) {
        let bench = machine.bench();
        let printed = bench.bash("echo old > f; umask 277; ../../wardsh run -- 'rm f; umask'; ../../wardsh undo > /dev/null; cat f");
        assert_eq!(printed, "0277\nold\n");
        assert_eq!(bench.bash("find ~/.local ~/.cache ! -perm -u+w"), "");
    }
}

#[test]
fn a_record_past_the_limit_does_not_push_out_older_ones() {
    let bench = prepared(BASIC);
    let options = ["--profile", &bench.profile("[undo]\nmax_size = \"1MiB\"")];
    bench.result(&options, "rm .env");
    bench.result(&options, "head -c 2M /dev/urandom > big");
    undone(&bench, &[]);
    bench.result(&options, "touch new");
    undone(&bench, &["1"]);
    assert_eq!(bench.read(".env"), "A=1\n");
}

#[test]
fn undo_to_goes_back_several_commands_or_none() {
    let bench = committed(BASIC);
    let state = || tree(&bench) + &bench.bash(GIT_STATE);
    let before = state();
    for text in
        ["echo 1 > src/a.txt; rm .env", "mv src lib; echo 2 >> lib/a.txt", "git add -A; git commit -qm two"]
    {
        bench.result(&[], text).succeeded();
    }
    bench.write(".env", "mine");
    let edited = state();
    assert!(stderr(&undo(&bench, &["--to", "1"])).contains(".env") && state() == edited);
    bench.bash("rm .env");
    let after = state();
    assert!(stdout(&undo(&bench, &["--to", "1"])).contains("all later") && state() == before);
    undone(&bench, &[]);
    assert_eq!(state(), after);
}

#[test]
fn a_damaged_image_refuses_the_whole_undo() {
    let bench = prepared(BASIC);
    bench.result(&[], "echo new > src/a.txt; rm docs/c.txt");
    let after = tree(&bench);
    bench.bash("cd ~/.local/state/wardsh/workspaces/*/undo/1; echo ALPHA > $(ls | head -1)");
    assert!(stderr(&undo(&bench, &["--force"])).contains("damaged") && tree(&bench) == after);
}

#[test]
fn on_a_full_disk_rm_works_and_frees_the_room() {
    for machine in both_tiers() {
        let Some(disk) = SmallDisk::new(20) else { return };
        let bench = machine.bench_in(crate::support::Scratch::under(disk.path()));
        bench.bash("head -c 12M /dev/urandom > big; echo old > notes");
        let ran = bench.result(&[], "echo new > notes; mv big moved; cp notes moved");
        assert_eq!(ran["not_kept"], json!([{"path": "big", "reason": "disk-full"}]), "{ran}");
        bench.bash("cat /dev/zero > junk 2> /dev/null || :");
        let ran = bench.result(&[], "rm junk && head -c 15M /dev/zero > next");
        assert!(ran.status == Some(0) && ran["not_kept"][0]["path"] == "junk", "{ran}");
    }
}
