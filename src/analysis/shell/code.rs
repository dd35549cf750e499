//! Shell code in strings and files: `eval`, `source`, `bash -c`, traps and scripts.

use std::rc::Rc;

use crate::analysis::effect::{Act, Effect, Harm};
use crate::analysis::languages::Language;
use crate::analysis::paths::basename;
use crate::analysis::value::{CONTENTS, NAME, Taint, Text, UNKNOWN, UNSET, Value, has_hole, is_hole};
use crate::analysis::walker::Walker;
use crate::syntax::{self, Node, Problem};

/// Parsing takes about as long as copying this many times over.
const PARSING_WORK: usize = 8;

impl Walker<'_> {
    /// Runs `code` in the current shell. `runner` is what a finding calls the thing that runs it.
    pub(in crate::analysis) fn evaluate(&mut self, code: &Text, runner: &str) {
        let is_suspect = self.suspect_code(&code.taint, runner);
        // Like a script that the command did not write, a file's contents are left to the sandbox.
        self.functions.are_exposed |= code.contains(CONTENTS);
        let text = without_scripts(code);
        if text.contains(is_hole)
            && text.chars().all(|character| is_hole(character) || character.is_whitespace())
        {
            if !is_suspect {
                self.harm(Harm::ComputedCode, format!("the code that {runner} runs"));
            }
        } else if let Some(body) = self.parsed(&text, runner) {
            self.with_secrets_of(code, |walker| walker.pinned(|walker| walker.node(&body)));
        }
    }

    /// Parsing loses track of which hole held a secret, so whatever the code sends may carry one.
    fn with_secrets_of(&mut self, code: &Text, walk: impl FnOnce(&mut Self)) {
        let count = self.secrets_in_holes.secrets.len();
        self.secrets_in_holes.add(&Taint { marks: 0, secrets: code.taint.secrets.clone() });
        walk(self);
        self.secrets_in_holes.secrets.truncate(count);
    }

    pub(super) fn parsed(&mut self, text: &str, runner: &str) -> Option<Node> {
        if !self.charge(PARSING_WORK * text.len()) {
            return None;
        }
        let script = syntax::parse(text.trim_start_matches('\u{feff}').as_bytes());
        self.charge(PARSING_WORK * script.cost);
        match script.body {
            Ok(body) => return Some(body),
            Err(fault) if fault.problem == Problem::Empty => {}
            Err(fault) => self.unreadable(&fault, &format!("the code that {runner} runs")),
        }
        None
    }

    pub(super) fn eval(&mut self, arguments: &[Text]) {
        let arguments = arguments.strip_prefix(&["--".into()]).unwrap_or(arguments);
        let code = Text::join(arguments, " ");
        // Unknown text in any place can end one command and start another.
        if code.contains(UNKNOWN) && code.trim() != UNKNOWN {
            self.harm(Harm::ComputedCode, "the code that eval runs");
        }
        self.evaluate(&code, "eval");
    }

    /// Runs `code` in a new shell. `arguments` start at `$0`.
    pub(in crate::analysis) fn shell(&mut self, code: &Text, arguments: &[Text], runner: &str) {
        self.outputs += 1;
        self.subshell(|walker| {
            walker.keep_only_exported();
            walker.set_arguments(arguments);
            if let Some(other) = as_dash_reads(code).filter(|_| !matches!(runner, "bash" | "zsh" | "ksh")) {
                walker.only_harm(|walker| walker.aside(|walker| walker.evaluate(&other, runner)));
            }
            walker.evaluate(code, runner);
        });
    }

    /// A command that an option or a variable names, for some program to run with arguments of its own.
    pub(in crate::analysis) fn configured_command(&mut self, command: &Text) {
        if command.as_str() != UNSET {
            self.aside(|walker| {
                let arguments = ["sh".into(), NAME.into()];
                walker.with_stdin(CONTENTS.into(), |walker| {
                    walker.shell(command, &arguments, "a configured command")
                });
            });
        }
    }

    pub(super) fn source(&mut self, file: &Text, arguments: &[Text]) {
        let code = self.read(file);
        self.call(&identity(&code), arguments, |walker, arguments| {
            if !arguments.is_empty() {
                walker.make_local("@");
                walker.assign_lists("@", vec![arguments.to_vec()]);
            }
            walker.each_of(&code, |walker, code| walker.evaluate(code, "source"));
        });
    }

    pub(in crate::analysis) fn shell_script(
        &mut self,
        file: &Text,
        code: &Value,
        arguments: &[Text],
        runner: &str,
    ) {
        self.call(&identity(code), arguments, |walker, arguments| {
            let line = [std::slice::from_ref(file), arguments].concat();
            walker.each_of(code, |walker, code| walker.shell(code, &line, runner));
        });
        if code.iter().any(|code| code.contains(CONTENTS)) {
            self.print_unknown(Taint::default());
        }
    }

    /// False unless this command wrote the file.
    pub(super) fn run_written_file(&mut self, path: &Text, arguments: &[Text]) -> bool {
        let mut places = Vec::new();
        if path.contains('/') || has_hole(path) {
            places = self.places(path);
        } else if self.is_assigned("PATH") && !self.files.is_empty() {
            for folder in self.scalar("PATH").iter().flat_map(|list| list.split(':')) {
                if self.charge(path.weight()) {
                    places.extend(
                        self.places(&Text::from(if folder.is_empty() { "." } else { folder }).child(path)),
                    );
                }
            }
        }
        let Some(content) = places.iter().find_map(|place| self.written(place)) else { return false };
        self.each_of(&content, |walker, code| {
            let first_line = code.strip_prefix("#!").map(|rest| rest.lines().next().unwrap_or_default());
            let words = || first_line.into_iter().flat_map(str::split_whitespace).map(basename);
            match words().find_map(Language::of_program) {
                Some(language) => walker.inline_code(language, code),
                None if first_line.is_some() && !words().any(|word| word.ends_with("sh")) => {
                    walker.suspect_code(&code.taint, "the shell");
                }
                None => walker.shell_script(path, &code.clone().into(), arguments, "the shell"),
            }
        });
        true
    }

    /// A trap may fire at once, or when the shell ends and its variables have their last values.
    pub(super) fn trap(&mut self, code: &Text) {
        let count = self.effects.len();
        self.aside(|walker| walker.evaluate(code, "trap"));
        let awaits_variable = |effect: &Effect| {
            effect.circumstances.assumes_empty
                || matches!(&effect.act, Act::Delete { place, .. } if place.path.contains(UNSET))
        };
        let now = self.effects.split_off(count);
        self.effects.extend(now.into_iter().filter(|effect| !awaits_variable(effect)));
        self.flow.traps.push((code.clone(), self.span()));
    }

    /// Runs the traps that were set after the first `kept`.
    pub(in crate::analysis) fn run_traps(&mut self, kept: usize) {
        let span = self.span();
        for (code, set_at) in self.flow.traps.split_off(kept) {
            self.point_at(set_at);
            self.nested(|walker| walker.aside(|walker| walker.evaluate(&code, "trap")));
        }
        self.point_at(span);
    }

    /// An alias is taken as a function, whether or not this shell expands aliases.
    pub(super) fn alias(&mut self, definition: &Text) {
        if let Some((name, value)) = definition.split_once('=')
            && let Some(body) = self.parsed(&format!("{value} \"$@\""), "an alias")
        {
            self.define(name, &Rc::new(body));
            self.doubt_function(name);
        }
    }

    /// Walks commands that run on another machine or in a container.
    pub(in crate::analysis) fn remotely(&mut self, directory: &str, walk: impl FnOnce(&mut Self)) {
        let files = std::mem::take(&mut self.files);
        self.subshell(|walker| {
            walker.state.variables = Default::default();
            walker.state.directory = Rc::new(directory.into());
            walker.assign("HOME", &format!("/home/{NAME}").as_str().into());
            walker.export("HOME");
            walker.supposing(|it| it.is_remote = true, walk);
        });
        self.files = files;
    }
}

fn identity(code: &Value) -> Vec<&str> {
    code.iter().map(Text::as_str).collect()
}

/// A file's contents are a script at the start of a line, and an unknown word anywhere else.
fn without_scripts(code: &str) -> String {
    let mut text = String::with_capacity(code.len());
    for piece in code.split_inclusive(CONTENTS) {
        text.push_str(piece.strip_suffix(CONTENTS).unwrap_or(piece));
        if piece.ends_with(CONTENTS) {
            text.push_str(if text.is_empty() || text.ends_with('\n') { "\n" } else { UNKNOWN });
        }
    }
    text
}

/// `sh` may be dash, where some of bash's syntax means something else. Nothing if the code has none.
fn as_dash_reads(code: &Text) -> Option<Text> {
    let respellings =
        [("$((", "\0"), ("((", "( ("), ("\0", "$(("), ("[[ ", "test "), ("$'", "\\$'"), ("&>", "& >")];
    let respelt = respellings.iter().fold(code.text.clone(), |text, (from, to)| text.replace(from, to));
    (respelt != code.text).then(|| code.with(respelt))
}
