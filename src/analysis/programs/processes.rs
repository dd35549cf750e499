//! Signals, and jobs that are left to run later.

use super::{Description, ProgramCall, input};
use crate::analysis::effect::Harm;
use crate::analysis::options::Options;
use crate::analysis::value::{NAME, Text};
use crate::analysis::walker::Walker;

/// Processes whose end would take down the machine, a main service, the login or wardsh itself.
const VITAL_PROCESSES: &[&str] = &[
    "init",
    "systemd",
    "sshd",
    "ssh",
    "dockerd",
    "docker",
    "containerd",
    "kubelet",
    "dbus-daemon",
    "NetworkManager",
    "Xorg",
    "gnome-shell",
    "cron",
    "crond",
    "auditd",
    "rsyslogd",
    "bash",
    "sh",
    "zsh",
    "tmux",
    "login",
    "wardsh",
    "postgres",
    "mysqld",
];

pub(super) fn find(name: &str) -> Option<Description> {
    Some(match name {
        "kill" => kill,
        "ps" => ps,
        "pkill" | "killall" | "pgrep" | "pidof" => kill_by_name,
        "killall5" => |walker, call| walker.harm(Harm::KillBroadly, call.name),
        "crontab" => crontab,
        "at" | "batch" => at,
        "systemd-run" => systemd_run,
        _ => return None,
    })
}

/// Describes `ps`. An unfiltered list prints as `*`, so that a `kill` that is given it is seen to hit
/// everything.
fn ps(walker: &mut Walker, call: &ProgramCall) {
    match Options::parse(call.arguments, "o O p pid ppid C q u U g sort").has("p pid ppid C q g") {
        true => walker.print_name(),
        false => walker.print(Text::glob("*\n")),
    }
}

fn kill(walker: &mut Walker, call: &ProgramCall) {
    let (signal, targets) = match call.arguments {
        [option, signal, targets @ ..] if matches!(option.as_str(), "-s" | "-n" | "--signal") => {
            (signal.as_str(), targets)
        }
        [signal, targets @ ..] if signal.starts_with('-') => (&signal[1..], targets),
        targets => ("", targets),
    };
    if !matches!(signal, "0" | "l" | "L")
        && targets.iter().any(|target| matches!(target.as_str(), "-1" | "1" | "*"))
    {
        walker.harm(Harm::KillBroadly, "kill");
    }
}

fn kill_by_name(walker: &mut Walker, call: &ProgramCall) {
    let is_signal = |word: &&Text| {
        word.len() > 3 && word.starts_with('-') && word[1..].bytes().all(|byte| byte.is_ascii_uppercase())
    };
    let arguments: Vec<Text> = call.arguments.iter().filter(|word| !is_signal(word)).cloned().collect();
    let options = Options::parse(&arguments, "u U user euid uid g G P parent s signal t F pidfile d");
    let is_broad = |pattern: &&Text| {
        pattern.chars().all(|character| ".*^$+".contains(character))
            || VITAL_PROCESSES.contains(&pattern.as_str())
    };
    let is_whole_user =
        options.operands.is_empty() && options.has("u U user euid uid") && !options.has("P parent");
    let is_broad = (is_whole_user || options.operands.iter().any(is_broad)) && !options.has("0");
    match call.name {
        "pgrep" | "pidof" => walker.print(Text::glob(if is_broad { "*" } else { NAME })),
        _ if is_broad => walker.harm(Harm::KillBroadly, call.name),
        _ => {}
    }
}

fn crontab(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "u");
    if options.has("l T V h") || options.wants_help() {
        return;
    }
    walker.harm(Harm::Schedule, if options.has("r") { "crontab -r" } else { "crontab" });
    for table in input(walker, &options.operands).iter() {
        for line in table
            .lines()
            .filter(|line| line.starts_with(|first: char| "*@".contains(first) || first.is_ascii_digit()))
        {
            let fields = if line.starts_with('@') { 2 } else { 6 };
            walker.embedded_command(&table.with(line.splitn(fields, ' ').last().unwrap_or_default()));
        }
    }
}

fn at(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "f q t");
    if !options.has("l c V") {
        walker.harm(Harm::Schedule, call.name);
        input(walker, &options.values("f").collect::<Vec<_>>())
            .iter()
            .for_each(|code| walker.embedded_command(code));
    }
}

fn systemd_run(walker: &mut Walker, call: &ProgramCall) {
    let (options, command) =
        Options::leading(call.arguments, "u unit p property E setenv on-calendar on-active on-boot uid");
    if !options.wants_help() {
        walker.harm(Harm::Schedule, call.name);
        walker.run(command);
    }
}
