//! `wardsh profile allow-read` and `allow-write`, and grants for one workspace.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Stdio;

use crate::machine::*;
use crate::support::{stderr, stdout};

#[track_caller]
fn grant(bench: &Bench, words: &[&str]) -> String {
    let output = bench.bare(&["profile"]).args(words).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}

fn file_named_in(printed: &str) -> PathBuf {
    printed.rsplit('"').nth(1).unwrap().into()
}

#[test]
fn a_grant_holds_in_its_workspace_and_profile_only() {
    for machine in as_both_users(&[FULL, BASIC]) {
        let bench = machine.bench();
        bench.write("../data/table", "rows\n");
        let other = bench.write("../other/file", "").with_file_name("");
        let elsewhere = ["--workspace", other.to_str().unwrap()];
        let (read, write) = ("cat ~/data/table", "echo made > ~/out/file; cat ~/out/file");
        assert_eq!(bench.script(&[], read).stdout(), "");

        grant(&bench, &["allow-read", "--here", "../data"]);
        assert!(grant(&bench, &["allow-write", "--here", "~/out"]).contains("a new directory"));
        assert_eq!(bench.result(&[], read).succeeded(), "rows\n");
        assert_eq!(bench.result(&[], write).succeeded(), "made\n");
        bench.script(&[], "touch ~/data/new").denial("write", "data/new");
        for options in [elsewhere, ["--profile", "read-only"]] {
            assert_eq!(bench.script(&options, &format!("{read}; {write}")).stdout(), "");
        }

        grant(&bench, &["allow-read", "~/data"]);
        assert_eq!(bench.result(&elsewhere, read).succeeded(), "rows\n");
    }
}

#[test]
fn no_secret_and_nothing_that_runs_later_is_granted() {
    let bench = BASIC.bench();
    for file in [".ssh/id_ed25519", ".netrc", ".bashrc", "notes/a", "lib/.env", "private/a", "odd[1]/a"] {
        bench.write(format!("../{file}"), "fake");
    }
    let profile = "version = 1\n[files]\nhide = [\"~/notes\"]\n";
    bench.write("../.config/wardsh/profile.toml", profile);
    symlink(".ssh", bench.home.join("keys")).unwrap();
    symlink("../private", bench.workspace.join("planted")).unwrap();
    for (subcommand, path, why) in [
        ("allow-read", "~", "whole home"),
        ("allow-read", "/", "whole home"),
        ("allow-read", "~/.ssh", "a secret"),
        ("allow-read", "~/keys", "a secret"),
        ("allow-read", "~/.netrc", "a secret"),
        ("allow-read", "~/notes/a", "hides it"),
        ("allow-read", "~/.config", "own files"),
        ("allow-read", "~/lib", "add --here"),
        ("allow-read", "planted", "planted the link"),
        ("allow-read", "~/missing", "does not exist"),
        ("allow-read", "~/odd[1]", "cannot spell"),
        ("allow-write", "~/.config/wardsh/workspaces", "own files"),
        ("allow-write", "~/.bashrc", "run or trusted"),
    ] {
        let output = bench.bare(&["profile", subcommand, "~/private", path]).output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains(why), "{path}: {output:?}");
    }
    assert_eq!(bench.read("../.config/wardsh/profile.toml"), profile);
}

#[test]
fn secrets_and_hooks_below_a_granted_directory_are_left_out() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash("git init -q ~/lib; mkdir ~/lib/src ~/lib/keys; echo key > ~/lib/keys/id_rsa");
        let printed = grant(&bench, &["allow-write", "--here", "~/lib"]);
        assert!(
            printed.contains("id_rsa stays hidden") && printed.contains(".git/hooks stays read-only"),
            "{printed}"
        );
        let script = "cd ~/lib; : > src/a; echo > .git/hooks/pre-commit; cat keys/id_rsa; ls src";
        assert_eq!(bench.script(&[], script).stdout(), "a\n");
        let hook = bench.home.join("lib/.git/hooks/pre-commit");
        assert!(!hook.exists());
        assert_eq!((bench.bash(script).as_str(), hook.exists()), ("key\na\n", true));
    }
}

#[test]
fn a_command_cannot_grant_itself_anything_even_in_the_users_dotfiles() {
    for machine in both_tiers() {
        let bench = machine.bench();
        bench.bash("mkdir -p ~/.config settings; ln -s ~/project/settings ~/.config/wardsh");
        let file = file_named_in(&grant(&bench, &["allow-host", "--here", "a.test"]));
        let before = bench.read(&file);
        let script = "cd settings/workspaces; for f in *.toml; do echo '# mine' >> $f; done; touch new.toml";
        bench.script(&[], script);
        assert!(bench.read(&file) == before && !file.with_file_name("new.toml").exists());
        bench.bash(script);
        assert_ne!(bench.read(&file), before);
    }
}

#[test]
fn parallel_edits_keep_each_entry_and_the_files_link_mode_and_line_ends() {
    let bench = BASIC.bench();
    let real = bench.write("../dotfiles/wardsh.toml", "version = 1 # Mine.\r\n");
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    bench.bash("mkdir -p ~/.config/wardsh; ln -s ~/dotfiles/wardsh.toml ~/.config/wardsh/profile.toml");
    let start = |index| {
        bench
            .bare(&["profile", "allow-host", &format!("h{index}.test")])
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut edit in Vec::from_iter((0..8).map(start)) {
        assert!(edit.wait().unwrap().success());
    }
    let text = bench.read(&real);
    assert!(text.starts_with("version = 1 # Mine.\r\n") && text.matches(".test").count() == 8, "{text}");
    assert!(
        !text.replace("\r\n", "").contains('\n')
            && bench.home.join(".config/wardsh/profile.toml").is_symlink()
    );
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn nothing_runs_with_grants_that_cannot_be_read() {
    let bench = BASIC.bench();
    let file = file_named_in(&grant(&bench, &["allow-host", "--here", "a.test"]));
    for (text, why) in [("version = 2\nnew = 1", "version = 1"), ("version = 1\ntimeout = \"1h\"", "timeout")]
    {
        bench.write(&file, text);
        for mut command in
            [bench.command(&[], "touch ran"), bench.bare(&["profile", "allow-host", "--here", "b.test"])]
        {
            let output = command.output().unwrap();
            assert!(output.status.code() == Some(125) && stderr(&output).contains(why), "{output:?}");
        }
        assert!(!bench.workspace.join("ran").exists() && bench.read(&file) == text);
    }
}

#[test]
fn a_folder_of_dotfiles_is_judged_by_the_links_and_includes_that_lead_there() {
    for bench in both_tiers().into_iter().map(Machine::ungated) {
        bench.bash(
            "cd; mkdir -p dotfiles/{notes,secret}; echo key > dotfiles/secret/netrc; touch dotfiles/{bashrc,work}
            ln -s dotfiles/secret/netrc .netrc; ln -s dotfiles/bashrc .bashrc
            git config --global include.path dotfiles/work",
        );
        for (subcommand, name) in
            [("allow-read", "secret/netrc"), ("allow-write", "bashrc"), ("allow-write", "work")]
        {
            let output =
                bench.bare(&["profile", subcommand, &format!("~/dotfiles/{name}")]).output().unwrap();
            assert!(stderr(&output).contains("by hand"), "{output:?}");
        }
        assert!(
            grant(&bench, &["allow-write", "--here", "~/dotfiles"]).contains("work has a tool's settings")
        );
        let script = "cd ~/dotfiles; for f in bashrc work notes/a; do echo '#' >> $f; done; cat secret/netrc; cat bashrc work";
        assert_eq!(bench.script(&[], script).stdout(), "");
        assert_eq!(bench.read("../dotfiles/notes/a"), "#\n");
        assert_eq!(bench.bash(script), "key\n#\n#\n");
    }
}
