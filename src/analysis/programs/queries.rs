//! Programs that change nothing, but whose output a later command may use as a path or a name.

use super::{Description, ProgramCall};
use crate::analysis::options::Options;
use crate::analysis::paths::{basename, dirname};
use crate::analysis::value::{NAME, Source, Taint, Text, Value};
use crate::analysis::walker::Walker;

pub(super) fn find(name: &str) -> Option<Description> {
    Some(match name {
        "ls" => ls,
        "echo" | "printf" | "pwd" | "test" | "[" | "true" | "false" => {
            |walker, call| _ = walker.builtin(call.name, call.arguments)
        }
        "dirname" | "basename" => path_part,
        "realpath" | "readlink" => real_path,
        "which" | "type" | "whereis" => which,
        "printenv" => printenv,
        "man" => man,
        "yes" => |walker, _| walker.print("y\n"),
        "seq" | "uname" | "whoami" | "id" | "nproc" | "arch" | "uuidgen" | "expr" | "bc" | "sleep"
        | "stat" | "file" | "du" | "df" | "tree" | "lsof" | "info" | "tldr" | "whatis" | "apropos"
        | "tput" | "lsb_release" | "getconf" | "shellcheck" => |walker, _| walker.print_name(),
        _ => return None,
    })
}

/// Describes `ls`, whose output is globs and holes that stand for the names listed.
fn ls(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "I ignore w");
    let entry = |path: &&Text| match path.as_str() {
        _ if path.is_glob() || options.has("d") => (*path).clone(),
        "." => Text::glob("*"),
        _ => NAME.into(),
    };
    let mut entries: Vec<Text> = options.operands.iter().map(entry).collect();
    if entries.is_empty() {
        entries.push("*".into());
    }
    entries.push(Text::glob(""));
    walker.print(Text::join(&entries, "\n"));
}

fn path_part(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "s suffix");
    let Some(path) = options.operands.first() else { return };
    let part = match call.name {
        "dirname" if !path.is_known() && !path.contains('/') && !path.contains(NAME) => path.text.clone(),
        "dirname" => dirname(path).to_owned(),
        _ if !path.is_known() || path.is_glob() => NAME.to_owned(),
        _ => basename(path).strip_suffix(options.operand(1)).unwrap_or(basename(path)).to_owned(),
    };
    walker.print(path.with(part + "\n"));
}

fn real_path(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "relative-to relative-base");
    if let [path] = options.operands[..]
        && (call.name == "realpath" && !options.has("relative-to") || options.has("f e m canonicalize"))
    {
        let places = walker.places(path);
        walker.print(Value::one_of(places.iter().map(|place| path.with(format!("{}\n", place.path)))));
    }
}

fn which(walker: &mut Walker, call: &ProgramCall) {
    for name in Options::parse(call.arguments, "").operands {
        walker.print(name.with(format!("/usr/bin/{}\n", basename(name))));
    }
}

fn printenv(walker: &mut Walker, call: &ProgramCall) {
    let names = Options::parse(call.arguments, "").operands;
    if names.is_empty() {
        walker.print_unknown(Taint::secret(Source::Environment, "printenv"));
    }
    for name in names {
        let value = walker.scalar(name);
        walker.print(value);
    }
}

fn man(walker: &mut Walker, call: &ProgramCall) {
    let options = Options::parse(call.arguments, "P pager H? html?");
    options.values("P pager H html").for_each(|command| walker.configured_command(command));
}
