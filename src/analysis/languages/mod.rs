//! Code in other languages that a command carries inline.
//!
//! The code is split into tokens, so strings and comments stay data. Calls that delete, write, spawn
//! or upload become effects when their arguments can be worked out; the rest is left to the sandbox.

mod calls;
mod expressions;
mod outward;
mod script;
mod sed;
mod sql;
mod tokens;

use super::effect::{Act, Harm};
use super::value::{CONTENTS, Text};
use super::walker::Walker;

const WORK_PER_BYTE: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    JavaScript,
    Perl,
    Ruby,
    Php,
    Awk,
    /// Read with the rules that the others have in common.
    Other,
}

impl Language {
    pub(super) fn of_program(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.') {
            "python" | "pypy" | "ipython" => Self::Python,
            "node" | "nodejs" | "deno" | "bun" | "tsx" | "ts-node" => Self::JavaScript,
            "perl" => Self::Perl,
            "ruby" => Self::Ruby,
            "php" => Self::Php,
            "lua" | "luajit" | "Rscript" | "julia" | "tclsh" | "osascript" => Self::Other,
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Python => "Python",
            Self::JavaScript => "JavaScript",
            Self::Perl => "Perl",
            Self::Ruby => "Ruby",
            Self::Php => "PHP",
            Self::Awk => "awk",
            Self::Other => "an interpreter",
        }
    }
}

impl Walker<'_> {
    pub(super) fn inline_code(&mut self, language: Language, code: &Text) {
        self.suspect_code(&code.taint, language.name());
        if code.as_str() != CONTENTS && self.charge(WORK_PER_BYTE * code.len()) {
            let tokens = tokens::tokens(code, language);
            self.nested(|walker| walker.subshell(|walker| script::follow(walker, language, &tokens)));
        }
    }

    /// A shell command that was picked out of other text.
    pub(super) fn embedded_command(&mut self, command: &Text) {
        self.only_harm(|walker| walker.configured_command(command));
    }

    /// For a reading that may be wrong, where it is no fault that the code is unclear.
    pub(super) fn only_harm(&mut self, walk: impl FnOnce(&mut Self)) {
        let count = self.effects.len();
        walk(self);
        let is_only_unclear = |act: &Act| {
            matches!(
                act,
                Act::Harm { harm: Harm::UnreadableCode | Harm::ComputedCode | Harm::ComputedProgram, .. }
            )
        };
        let found = self.effects.split_off(count);
        self.effects.extend(found.into_iter().filter(|effect| !is_only_unclear(&effect.act)));
    }
}
