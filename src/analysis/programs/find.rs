//! Programs that find files or take lists, and run a command on each.

use super::{Description, ProgramCall, input};
use crate::analysis::files::Depth;
use crate::analysis::options::Options;
use crate::analysis::paths::is_bare_glob;
use crate::analysis::value::{CONTENTS, NAME, Taint, Text, UNKNOWN, Value};
use crate::analysis::walker::Walker;

/// The tests of `find` that select only some files. `-type` and `-maxdepth` are not among them, since they
/// still select everything of a kind.
const NARROWING_TESTS: &[&str] = &[
    "-regex",
    "-iregex",
    "-mtime",
    "-mmin",
    "-atime",
    "-amin",
    "-ctime",
    "-cmin",
    "-newer",
    "-newermt",
    "-size",
    "-empty",
    "-perm",
    "-user",
    "-group",
    "-nouser",
    "-lname",
    "-inum",
    "-samefile",
    "-executable",
    "-xtype",
];

pub(super) fn find(name: &str) -> Option<Description> {
    Some(match name {
        "find" | "gfind" => search,
        "fd" | "fdfind" => fd,
        "xargs" => xargs,
        "parallel" => parallel,
        _ => return None,
    })
}

/// The files that the tests of a `find` command have selected so far.
#[derive(Default)]
struct Selection {
    /// The patterns of its `-name` and `-path` tests.
    names: Vec<Text>,
    /// Whether some other test leaves only a part of the files.
    is_narrowed: bool,
}

impl Selection {
    /// Returns globs that stand for the selected files below `roots`.
    fn paths(&self, roots: &[Text]) -> Vec<Text> {
        let any = [Text::glob(if self.is_narrowed { NAME } else { "*" })];
        let names = if self.names.is_empty() { &any[..] } else { &self.names };
        let name =
            |name: &Text| if self.is_narrowed && is_bare_glob(name) { NAME.into() } else { name.clone() };
        roots.iter().flat_map(|root| names.iter().map(move |found| root.child(&name(found)))).collect()
    }
}

fn search(walker: &mut Walker, call: &ProgramCall) {
    let is_global = |word: &&Text| matches!(word.as_str(), "-H" | "-L" | "-P" | "-O2" | "-O3" | "--");
    let words = &call.arguments[call.arguments.iter().take_while(is_global).count()..];
    let (roots, mut rest) =
        words.split_at(words.iter().take_while(|word| !word.starts_with(['-', '(', '!'])).count());
    let here = [Text::from(".")];
    let roots = if roots.is_empty() { &here[..] } else { roots };
    let (mut selection, mut is_negated, mut has_action) = (Selection::default(), false, false);
    while let [word, after @ ..] = rest {
        rest = after;
        if !walker.charge(roots.iter().map(Text::weight).sum::<usize>() * (1 + selection.names.len())) {
            return;
        }
        match (word.as_str(), after.first()) {
            ("-name" | "-iname" | "-path" | "-ipath" | "-wholename", Some(pattern)) => {
                let name = pattern.trim_start_matches("./").trim_start_matches("*/");
                selection.names.extend((!is_negated).then(|| Text::glob(name)));
                rest = &after[1..];
            }
            ("-type", Some(kind)) => selection.is_narrowed |= kind.as_str() == "l",
            // After `-prune -o`, the tests so far describe the files that are skipped.
            ("-prune", Some(next)) if matches!(next.as_str(), "-o" | "-or") => {
                selection = Selection::default()
            }
            ("-delete", _) => {
                let depth = Depth::recursive_if(selection.names.is_empty());
                selection.paths(roots).iter().for_each(|path| walker.delete(path, depth));
            }
            ("-fprint" | "-fprint0" | "-fprintf" | "-fls", Some(file)) => walker.modify(file),
            ("-exec" | "-execdir" | "-ok" | "-okdir", _) => {
                let ends = |&at: &usize| {
                    after[at].as_str() == ";"
                        || after[at].as_str() == "+" && at > 0 && after[at - 1].contains("{}")
                };
                let (command, later) = after.split_at((0..after.len()).find(ends).unwrap_or(after.len()));
                selection.paths(roots).iter().for_each(|path| run_with(walker, command, "{}", path));
                // A command before `-delete` is a test.
                selection.is_narrowed = true;
                (rest, has_action) = (later, true);
            }
            (test, _) => selection.is_narrowed |= NARROWING_TESTS.contains(&test),
        }
        is_negated = matches!(word.as_str(), "!" | "-not");
    }
    if !has_action {
        let mut found = selection.paths(roots);
        found.push(Text::glob(""));
        walker.print(Text::join(&found, "\n"));
    }
}

/// Walks the command `template`, with each `marker` in it replaced by `item`.
fn run_with(walker: &mut Walker, template: &[Text], marker: &str, item: &Text) {
    if !walker.charge(template.iter().map(|word| word.len() + 1).sum::<usize>().saturating_mul(item.len())) {
        return;
    }
    let filled = |word: &Text| match word.contains(marker) && !marker.is_empty() {
        true => Text::new(word.replace(marker, item), Taint::of([word, item])),
        false => word.clone(),
    };
    let line: Vec<Text> = template.iter().map(filled).collect();
    walker.subshell(|walker| walker.with_stdin(Value::default(), |walker| walker.run(&line)));
}

fn fd(walker: &mut Walker, call: &ProgramCall) {
    let runs = |word: &Text| matches!(word.as_str(), "-x" | "-X" | "--exec" | "--exec-batch");
    let (search, command) =
        call.arguments.split_at(call.arguments.iter().position(runs).unwrap_or(call.arguments.len()));
    let options = Options::parse(
        search,
        "e extension t type d max-depth E exclude S size changed-within changed-before",
    );
    let is_narrowed =
        !matches!(options.operand(0), "" | "." | ".*") || options.has("e extension S size changed-before");
    let roots: Vec<Text> = options.operands.iter().skip(1).map(|root| (*root).clone()).collect();
    let here = [Text::from(".")];
    for path in
        (Selection { names: Vec::new(), is_narrowed }).paths(if roots.is_empty() { &here } else { &roots })
    {
        match command {
            [] => walker.print(path.with(format!("{}\n", path.text))),
            [_, template @ ..] => run_with(walker, &with_marker(template), "{}", &path),
        }
    }
}

/// Appends `{}` to a command that has none.
fn with_marker(template: &[Text]) -> Vec<Text> {
    let has_marker = template.iter().any(|word| word.contains("{}"));
    template.iter().cloned().chain((!has_marker).then(|| "{}".into())).collect()
}

/// What separates the items in a list.
#[derive(Clone, Copy)]
enum Separator {
    Newline,
    Whitespace,
}

/// Splits the input of `xargs` or `parallel` into arguments.
fn items(list: &Text, separator: Separator) -> Vec<Text> {
    let is_separator = |character: char| match separator {
        Separator::Newline => character == '\n',
        Separator::Whitespace => character.is_whitespace(),
    };
    let parts = list.split(is_separator).filter(|item| !item.is_empty());
    parts.map(|item| list.with(item.trim_matches(['"', '\'']).replace(CONTENTS, UNKNOWN))).collect()
}

fn xargs(walker: &mut Walker, call: &ProgramCall) {
    /// A longer list is judged as one command line, which is cheaper.
    const MAX_BATCHED: usize = 100;
    let spec = "a arg-file d delimiter E e? I i? replace? L l? n max-args P max-procs s max-chars";
    let (options, command) = Options::leading(call.arguments, spec);
    let echo = [Text::from("echo")];
    let command = if command.is_empty() { &echo[..] } else { command };
    let marker = options.value("I i replace").map(Text::as_str).or(options.has("i replace").then_some("{}"));
    let lists = input(walker, &options.values("a arg-file").collect::<Vec<_>>());
    if !walker.charge(lists.weight() * size_of::<Text>()) {
        return;
    }
    walker.each_of(&lists, |walker, list| match marker {
        Some(marker) => {
            items(list, Separator::Newline).iter().for_each(|item| run_with(walker, command, marker, item))
        }
        None => {
            let separator =
                if options.has("0 null d delimiter") { Separator::Newline } else { Separator::Whitespace };
            let all = items(list, separator);
            let batches = match options.value("n max-args").and_then(|most| most.parse().ok()) {
                _ if all.len() > MAX_BATCHED || all.is_empty() || !list.is_known() => vec![all],
                Some(most @ 1..) => all.chunks(most).map(<[Text]>::to_vec).collect(),
                _ if options.value("L").is_some_and(|lines| lines.as_str() == "1") => {
                    items(list, Separator::Newline).iter().map(|line| items(line, separator)).collect()
                }
                _ => vec![all],
            };
            for batch in batches {
                run_with(walker, &[command, &batch].concat(), "", &Text::default());
            }
        }
    });
}

fn parallel(walker: &mut Walker, call: &ProgramCall) {
    let (_, rest) = Options::leading(
        call.arguments,
        "j jobs P n N a L S I delay timeout joblog results halt colsep retries",
    );
    let mut groups = rest.split(|word| word.starts_with(":::"));
    let template = Text::join(&with_marker(groups.next().unwrap_or_default()), " ");
    let mut given: Vec<Text> = groups.flatten().cloned().collect();
    if given.is_empty() && walker.charge(walker.stdin.weight() * size_of::<Text>()) {
        given = walker.stdin.iter().flat_map(|list| items(list, Separator::Newline)).collect();
    }
    for item in given {
        run_with(walker, &["sh".into(), "-c".into(), template.clone()], "{}", &item);
    }
}
