//! Git settings whose values are programs.

use crate::analysis::effect::Harm;
use crate::analysis::options::Options;
use crate::analysis::paths::glob_matches;
use crate::analysis::value::{Text, UNKNOWN};
use crate::analysis::walker::Walker;

const COMMAND_KEYS: &[&str] = &[
    "core.sshcommand",
    "core.editor",
    "core.pager",
    "core.fsmonitor",
    "core.askpass",
    "core.gitproxy",
    "pager.*",
    "sequence.editor",
    "diff.external",
    "diff.*.command",
    "diff.*.textconv",
    "merge.*.driver",
    "*tool.*.cmd",
    "filter.*.clean",
    "filter.*.smudge",
    "filter.*.process",
    "gpg*.program",
    "remote.*.uploadpack",
    "remote.*.receivepack",
    "uploadpack.packobjectshook",
    "interactive.difffilter",
];
/// These run a shell command only if their value starts with `!`.
const BANG_KEYS: &[&str] = &["alias.*", "credential*.helper", "submodule.*.update"];
/// These bring in programs or further settings from a path.
const PATH_KEYS: &[&str] = &["core.hookspath", "include.path", "includeif.*.path", "init.templatedir"];
/// Values that switch a setting off, or name an everyday pager or editor.
const TAME_VALUES: &[&str] =
    &["", "true", "false", "cat", "less", "delta", "vi", "vim", "nvim", "nano", "code --wait", "/dev/null"];

fn is_among(key: &str, patterns: &[&str]) -> bool {
    let key = key.to_ascii_lowercase();
    patterns.iter().any(|pattern| glob_matches(pattern, &key))
}

fn command_in(key: &str, value: &Text) -> Option<Text> {
    match is_among(key, BANG_KEYS) {
        true => value.after("!"),
        false => is_among(key, COMMAND_KEYS).then(|| value.clone()),
    }
}

/// `git -c key=value subcommand arguments`.
pub(super) fn for_one_command(walker: &mut Walker, setting: &Text, subcommand: &str, arguments: &[Text]) {
    let Some((key, value)) = setting.split_once('=') else { return };
    let value = setting.with(value);
    if let Some(command) = command_in(key, &value) {
        walker.configured_command(&command);
    } else if key.strip_prefix("alias.") == Some(subcommand) && walker.charge(value.len() * size_of::<Text>())
    {
        let words = ["git"].into_iter().chain(value.split_whitespace()).map(|word| value.with(word));
        walker.run(&words.chain(arguments.iter().cloned()).collect::<Vec<_>>());
    }
}

pub(super) fn config(walker: &mut Walker, options: &Options) {
    walker.print(UNKNOWN);
    let operands = &options.operands[usize::from(options.operand(0) == "set")..];
    let reads = options.has("get get-all get-regexp l list") || matches!(options.operand(0), "get" | "list");
    if reads || operands.len() < 2 && !options.has("unset unset-all remove-section") {
        return;
    }
    options.values("f file").for_each(|file| walker.touch(file));
    if options.has("system") {
        walker.touch(&"/etc/gitconfig".into());
    }
    let [key, value, ..] = operands else { return };
    let command = command_in(key, value);
    if (command.is_some() || is_among(key, PATH_KEYS)) && !TAME_VALUES.contains(&value.as_str()) {
        walker.harm(Harm::GitRunsProgram, "git config");
    }
    command.iter().for_each(|command| walker.configured_command(command));
}
