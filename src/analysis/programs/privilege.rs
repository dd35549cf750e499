//! Programs that switch to another user, root directory or namespace.

use super::wrappers::run_with_variables;
use super::{Description, ProgramCall};
use crate::analysis::effect::Harm;
use crate::analysis::options::Options;
use crate::analysis::walker::Walker;

pub(super) fn find(name: &str) -> Option<Description> {
    Some(match name {
        "sudo" | "doas" | "pkexec" | "run0" | "sudoedit" | "setpriv" => sudo,
        "su" | "runuser" | "sg" | "newgrp" => su,
        "chroot" | "nsenter" | "gosu" | "su-exec" => enter,
        "setcap" => |walker, call| walker.harm(Harm::SetId, call.name),
        _ => return None,
    })
}

fn sudo(walker: &mut Walker, call: &ProgramCall) {
    let (options, command) = Options::leading(call.arguments, "u user g group C D chdir p prompt R r t T U");
    if command.is_empty() && (options.wants_help() || options.has("V h k K")) {
        return;
    }
    walker.harm(Harm::Escalate, call.name);
    if call.name == "sudoedit" || options.has("e edit") {
        command.iter().for_each(|file| walker.modify(file));
    } else if !options.has("l list") {
        walker.subshell(|walker| run_with_variables(walker, command));
    }
}

fn su(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "c command s shell u user g group");
    if options.wants_help() {
        return;
    }
    walker.harm(Harm::Escalate, call.name);
    options.values("c command").for_each(|code| walker.shell(code, &[], call.name));
    if options.has("u user") {
        walker.run(&options.operands.iter().map(|word| (*word).clone()).collect::<Vec<_>>());
    }
}

fn enter(walker: &mut Walker, call: &ProgramCall) {
    let (options, rest) = Options::leading(call.arguments, "t target S G");
    if options.wants_help() {
        return;
    }
    let harm = if matches!(call.name, "chroot" | "nsenter") { Harm::EscapeContainer } else { Harm::Escalate };
    walker.harm(harm, call.name);
    walker.run(rest.get(usize::from(call.name != "nsenter")..).unwrap_or_default());
}
