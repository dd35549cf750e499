//! `wardsh generate`: shell completions and man pages, from the definition of the command line.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgGroup, Command, CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::error::{Doing, Result};
use crate::outcome::{EXIT_FAILED, EXIT_REFUSED, EXIT_TIMED_OUT};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A shell's completions, or the man page
    what: Kind,
    /// Write below this prefix, such as ~/.local or /usr/local, with a man page for each subcommand
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Bash,
    Zsh,
    Fish,
    Man,
}

/// A generated file: its path below the prefix, and its content.
type Generated = (String, Vec<u8>);

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    let mut whole = super::Cli::command().disable_help_subcommand(true);
    // A subcommand has no arguments until it is built.
    whole.build();
    let mut program = visible(&whole).version(env!("CARGO_PKG_VERSION"));
    program.build();
    let files = match arguments.what {
        Kind::Bash => completions(program, Shell::Bash, "share/bash-completion/completions/wardsh"),
        Kind::Zsh => completions(program, Shell::Zsh, "share/zsh/site-functions/_wardsh"),
        Kind::Fish => completions(program, Shell::Fish, "share/fish/vendor_completions.d/wardsh.fish"),
        Kind::Man => pages(&program).doing("make the man pages")?,
    };
    match arguments.prefix {
        Some(prefix) => files.iter().try_for_each(|(path, text)| save(&prefix.join(path), text))?,
        None => crate::stdio::stdout().write_all(&files[0].1).doing("print the result")?,
    }
    Ok(0)
}

/// A copy without the hidden flags and subcommands, which clap would offer as completions.
fn visible(command: &Command) -> Command {
    let name: &'static str = command.get_name().to_owned().leak();
    // clap adds its own two flags again.
    let is_shown =
        |argument: &&Arg| !argument.is_hide_set() && !matches!(argument.get_long(), Some("help" | "version"));
    Command::new(name)
        .about(command.get_about().cloned().unwrap_or_default())
        .groups(command.get_groups().map(|group| ArgGroup::new(group.get_id()).multiple(true)))
        .disable_help_subcommand(true)
        .args(command.get_arguments().filter(is_shown).cloned())
        .subcommands(command.get_subcommands().filter(|inner| !inner.is_hide_set()).map(visible))
}

fn completions(mut program: Command, shell: Shell, path: &str) -> Vec<Generated> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "wardsh", &mut script);
    vec![(path.to_owned(), script)]
}

/// The command's own page, and then those of its subcommands.
fn pages(command: &Command) -> io::Result<Vec<Generated>> {
    let man = Man::new(command.clone()).source(concat!("wardsh ", env!("CARGO_PKG_VERSION"))).date("\\&");
    let mut text = Vec::new();
    man.render(&mut text)?;
    if command.get_name() == "wardsh" {
        overview().to_writer(&mut text)?;
    }
    let mut all = vec![(format!("share/man/man1/{}", man.get_filename()), text)];
    for inner in command.get_subcommands() {
        all.extend(pages(inner)?);
    }
    Ok(all)
}

/// The man page's sections that clap cannot generate: shell forms, exit status and files.
fn overview() -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["SHELL FORMS"]).control("nf", []);
    for line in super::shell_forms::HELP.lines().skip(1) {
        roff.text([roman(line)]);
    }
    roff.control("fi", []).control("SH", ["EXIT STATUS"]);
    roff.text([roman("A command that ran gives its own status, or 128+N after signal N. Otherwise:")]);
    for (status, meaning) in [
        (EXIT_TIMED_OUT, "It timed out."),
        (EXIT_FAILED, "wardsh failed."),
        (EXIT_REFUSED, "It was refused."),
    ] {
        roff.control("TP", []).text([bold(status.to_string())]).text([roman(meaning)]);
    }
    roff.control("PP", []);
    roff.text([bold("wardsh check"), roman(" gives 0 if it allows, 1 if it refuses and 2 if it fails.")]);
    roff.control("SH", ["FILES"]);
    for (path, meaning) in [
        ("~/.config/wardsh/profile.toml", "Your profile, used when no --profile is given."),
        ("~/.local/state/wardsh", "The audit log, undo records and the counts for rate limits."),
        ("~/.cache/wardsh", "Each workspace's temporary files and caches."),
    ] {
        roff.control("TP", []).text([bold(path)]).text([roman(meaning)]);
    }
    roff.control("PP", []).text([roman("XDG_CONFIG_HOME, XDG_STATE_HOME and XDG_CACHE_HOME move these.")]);
    roff
}

fn save(path: &Path, text: &[u8]) -> Result<()> {
    let directory = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    directory.and_then(|()| std::fs::write(path, text)).doing(format_args!("write {path:?}"))
}
