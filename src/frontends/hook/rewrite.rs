//! The command line that the host runs in place of the model's.

use std::path::{Path, PathBuf};

use super::agent::Agent;
use crate::error::{Doing, Result};
use crate::frontends::options::{Options, text};

/// What `confined` put into a line.
pub(super) struct Wrapped {
    pub(super) command: String,
    pub(super) has_ticket: bool,
}

/// Takes apart a line that is known to come from `confined`.
pub(super) fn unwrapped(line: &str) -> Option<Wrapped> {
    let words = shell_words::split(line).ok()?;
    let separator = words.iter().position(|word| word == "--")?;
    let has_ticket = words[..separator].iter().any(|word| word == "--ticket");
    Some(Wrapped { command: words.into_iter().nth(separator + 1)?, has_ticket })
}

/// Wraps any command, also one that looks wrapped already: the model may have written that.
pub(super) fn confined(
    agent: Agent,
    command: &str,
    options: &Options,
    workspace: &Path,
    added_directories: &[PathBuf],
    ticket: Option<String>,
) -> Result<String> {
    let mut words = vec![program()?, "run".into(), "--from-hook".into()];
    words.extend(options.words()?);
    if !options.names_workspace() {
        words.extend(["--workspace".into(), text(workspace)?]);
    }
    for directory in added_directories {
        words.extend(["--add-dir".into(), text(directory)?]);
    }
    words.extend(ticket.into_iter().flat_map(|ticket| ["--ticket".into(), ticket]));
    let (run, command) = (line(&words), single_quoted(command));
    if !(agent.keeps_directory() && may_change_directory(&command)) {
        return Ok(format!("{run} -- {command}"));
    }
    // The output goes round the substitution, which takes in only the directory.
    Ok(format!(
        "{{ wardsh_directory=$({run} --directory-fd 3 -- {command} 3>&1 >&4); wardsh_status=$?; }} 4>&1; \
         builtin cd -- \"${{wardsh_directory:-.}}\"; (exit $wardsh_status)"
    ))
}

/// By its absolute path, since PATH may hold a directory that commands can write.
pub(super) fn program() -> Result<String> {
    text(&std::env::current_exe().doing("find wardsh's own path")?)
}

/// Quotes all but the plainest words, so that bash, zsh and sh read them alike.
pub(super) fn line(words: &[String]) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-:".contains(&byte);
    let quoted = words.iter().map(|word| match !word.is_empty() && word.bytes().all(is_plain) {
        true => word.clone(),
        false => single_quoted(word),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Spares most commands the longer form, which a person may have to read in a prompt.
fn may_change_directory(command: &str) -> bool {
    command
        .split(|letter: char| !letter.is_alphanumeric())
        .any(|word| matches!(word, "cd" | "pushd" | "popd"))
}
