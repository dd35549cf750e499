//! `wardsh generate`, read by the real shells and the real `man`.

mod support;

use std::process::Command;

use support::{Scratch, is_installed, stderr, stdout};

/// With `kind` written below `~/.local`.
fn installed(kind: &str) -> Scratch {
    let scratch = Scratch::new();
    let output = scratch.wardsh(&["generate", kind, "--prefix", "../.local"]).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    scratch
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((stderr(&output).as_str(), output.status.code()), ("", Some(0)), "{command:?}");
    stdout(&output)
}

/// `offers` gives the words that a shell offers for a line.
fn completes(offers: impl Fn(&str) -> String) {
    for (line, wanted) in [
        ("wardsh che", "check"),
        ("wardsh run --allow", "--allow-host"),
        ("wardsh run --tier b", "basic"),
        ("wardsh hook install --dry", "--dry-run"),
        ("wardsh profile allow-h", "allow-host"),
    ] {
        assert!(offers(line).contains(wanted), "{line}: {}", offers(line));
    }
    assert!(!offers("wardsh run --tic").contains("--ticket"));
    assert!(!offers("wardsh mcp wor").contains("worker"));
}

#[test]
fn bash_finds_its_completions() {
    if !is_installed("/usr/share/bash-completion/bash_completion") {
        return;
    }
    let scratch = installed("bash");
    let script = r#". /usr/share/bash-completion/bash_completion; _completion_loader wardsh
        read -ra COMP_WORDS <<< "$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        [[ $(complete -p wardsh) =~ -F\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" wardsh "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    completes(|line| printed(scratch.program("bash").args(["-c", script, "bash", line])));
}

#[test]
fn fish_finds_its_completions() {
    if !is_installed("fish") {
        return;
    }
    let scratch = installed("fish");
    // fish loads completions only for a program that exists.
    let path = format!("{}:/usr/bin:/bin", support::WARDSH.trim_end_matches("/wardsh"));
    completes(|line| {
        printed(scratch.program("fish").env("PATH", &path).args(["-c", "complete -C $argv[1]", line]))
    });
}

#[test]
fn zsh_completes_at_a_terminal() {
    if !is_installed("zsh") {
        return;
    }
    let scratch = installed("zsh");
    // Types the line, a tab, and a key that prints the line as it then is.
    scratch.write(
        "../.zshrc",
        "fpath+=~/.local/share/zsh/site-functions; autoload compinit; compinit -u
        show() { print -r -- $BUFFER > ~/line; exit }; zle -N show; bindkey '^T' show; PS1=ready",
    );
    let script = r#"zmodload zsh/zpty; zpty inner zsh -d -i; zpty -r inner seen '*ready*'
        zpty -w -n inner "$1"$'\t\C-t'; zpty -r inner > /dev/null; cat ~/line; rm ~/line"#;
    completes(|line| printed(scratch.program("timeout").args(["60", "zsh", "-fc", script, "zsh", line])));
}

#[test]
fn man_shows_every_subcommand_and_flag_without_a_warning() {
    if !is_installed("man") {
        return;
    }
    let scratch = installed("man");
    let page = |name: &str| {
        let options = ["--warnings=w", "--nh", "--nj", "-M", "../.local/share/man", name];
        printed(scratch.program("man").args(options))
    };
    let (overview, help) = (page("wardsh"), printed(&mut scratch.wardsh(&["--help"])));
    assert!(overview.contains("-c COMMAND") && overview.contains("126"), "{overview}");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|l| !l.is_empty());
    let names: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.len() > 10, "{help}");
    for name in names.into_iter().filter(|name| *name != "help") {
        assert!(overview.contains(&format!("wardsh-{name}(1)")), "{name}");
        let (page, help) = (page(&format!("wardsh-{name}")), printed(&mut scratch.wardsh(&[name, "-h"])));
        assert!(page.contains(&format!("wardsh {name} [")), "{page}");
        let flags =
            help.lines().filter_map(|line| line.split_whitespace().next().filter(|w| w.starts_with("--")));
        flags.for_each(|flag| assert!(page.contains(flag), "{flag} in {page}"));
    }
    assert!(page("wardsh-hook-install").contains("--dry-run"));
}

#[test]
fn without_a_prefix_the_main_file_is_printed() {
    let scratch = installed("man");
    let page = printed(&mut scratch.wardsh(&["generate", "man"]));
    assert_eq!(page, scratch.read("../.local/share/man/man1/wardsh.1"));

    scratch.write("file", "");
    let failed = scratch.wardsh(&["generate", "bash", "--prefix", "file"]).output().unwrap();
    assert_eq!(failed.status.code(), Some(125));
    assert!(stderr(&failed).contains("cannot write \"file/share/"), "{}", stderr(&failed));
}
