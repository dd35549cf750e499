//! Finds the commands that arithmetic can run: bash expands subscripts a second time, and evaluates a
//! variable's value as an expression.

use std::collections::BTreeSet;

use super::state::add_choice;
use crate::analysis::effect::Harm;
use crate::analysis::value::{NAME, Taint, Text, Value};
use crate::analysis::walker::Walker;
use crate::syntax::{Word, parse_expandable};

const COMPARISONS: &[&str] = &["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

/// Which of bash's tests a condition is written with.
#[derive(PartialEq)]
pub(super) enum TestSyntax {
    /// `test` or `[`.
    Builtin,
    /// `[[`.
    Keyword,
}

impl Walker<'_> {
    pub(super) fn arithmetic_word(&mut self, word: &Word) {
        self.nested(|walker| walker.expand_unsplit(word).iter().for_each(|text| walker.arithmetic(text)));
    }

    /// Walks an arithmetic expression, and the values of the variables that it names. No result is
    /// computed: a variable that may be assigned just gains "some number" as a possible value.
    pub(super) fn arithmetic(&mut self, expression: &Text) {
        let (mut waiting, mut seen) = (vec![expression.clone()], BTreeSet::new());
        while let Some(text) = waiting.pop().filter(|text| self.charge(8 * text.weight())) {
            if text.taint.has(Taint::DOWNLOADED | Taint::SOCKET | Taint::DECODED) && !text.is_known() {
                let harm = if text.taint.has(Taint::DECODED) { Harm::RunDecoded } else { Harm::RunDownload };
                self.harm(harm, "arithmetic");
            }
            self.subscripts_in(&text);
            let assigns = text.contains("++") || text.contains("--") || text.replace("==", "").contains('=');
            let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
            for name in words.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit())) {
                if !seen.insert(name.to_owned()) {
                    continue;
                }
                let mut lists = if self.is_assigned(name) { self.variable(name) } else { Vec::new() };
                waiting.extend(lists.iter().flatten().cloned());
                if assigns {
                    add_choice(&mut lists, vec![NAME.into()]);
                    self.assign_lists(name, lists);
                }
            }
        }
    }

    /// Walks the substitutions in the subscript of a variable's name, as in `a[$(command)]`.
    pub(super) fn subscripts_in(&mut self, text: &Text) {
        if let Some((_, subscript)) = text.split_once('[') {
            self.expand_again(&text.with(subscript));
        }
    }

    /// Walks the substitutions in a value that bash expands a second time, such as a prompt.
    pub(super) fn expand_again(&mut self, text: &Text) {
        if text.contains(['$', '`']) && self.charge(8 * text.len()) {
            let (word, cost) = parse_expandable(text);
            self.charge(8 * cost);
            self.nested(|walker| drop(walker.pinned(|walker| walker.expand_unsplit(&word))));
        }
    }

    /// Walks the operands of a test that bash evaluates: the name after `-v` or `-R` and, in `[[`, both
    /// sides of a numeric comparison.
    pub(super) fn test(&mut self, words: &[Value], syntax: TestSyntax) {
        for (index, operator) in words.iter().enumerate() {
            let operand = |index: Option<usize>| words.get(index?);
            if matches!(operator[0].as_str(), "-v" | "-R") {
                if let Some(names) = words.get(index + 1) {
                    names.iter().for_each(|name| self.subscripts_in(name));
                }
            } else if syntax == TestSyntax::Keyword && COMPARISONS.contains(&operator[0].as_str()) {
                let sides = [index.checked_sub(1), Some(index + 1)].into_iter().filter_map(operand);
                sides.flat_map(|value| value.iter()).for_each(|side| self.arithmetic(side));
            }
        }
    }
}
