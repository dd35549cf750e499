//! The values that variables have while a command runs, any of which stays if it is cut short.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::state::{Lists, State, Variable, add_choice};
use super::variables::inherited;
use crate::analysis::value::{Text, UNSET, has_hole};
use crate::profile::Workspace;

/// These bound the size of the tests.
const MAX_TESTED: usize = 64;
const MAX_TESTED_BYTES: usize = 1024;

/// For each variable that the shell itself changed, every value that it had. `None` is unset.
#[derive(Clone, Default)]
pub(in crate::analysis) struct PassingValues(BTreeMap<String, Vec<Option<Rc<Variable>>>>);

/// A condition in bash that holds if `variable` did not get the value that analysis expects.
pub(crate) struct SkippedAssignment {
    pub(crate) variable: String,
    pub(crate) condition: String,
}

fn is_name(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl PassingValues {
    pub(super) fn note(&mut self, name: &str, old: Option<&Rc<Variable>>, new: Option<&Rc<Variable>>) {
        match self.0.get_mut(name) {
            Some(values) => values.push(new.cloned()),
            None => drop(self.0.insert(name.to_owned(), vec![old.cloned(), new.cloned()])),
        }
    }

    /// For each variable, a test in bash that holds if it still has one of its earlier values, and so
    /// the assignment that analysis expects did not happen.
    pub(in crate::analysis) fn tests_for_skipped(
        &self,
        state: &State,
        workspace: &Workspace,
    ) -> Vec<SkippedAssignment> {
        let test = |(name, values): (&String, &Vec<Option<Rc<Variable>>>)| {
            let literals = |value: Option<&Rc<Variable>>| -> Vec<Option<String>> {
                choices_of(value, name, workspace).iter().map(|choice| literal(choice)).collect()
            };
            let expected = literals(state.variables.get(name));
            let compare = |operator: &str, text: &String| {
                format!("${{{name}-}} {operator} '{}'", text.replace('\'', r"'\''"))
            };
            let test = match expected.iter().cloned().collect::<Option<Vec<String>>>() {
                Some(all) => all.iter().map(|text| compare("!=", text)).collect::<Vec<_>>().join(" && "),
                None => {
                    let earlier = values.iter().take(MAX_TESTED).flat_map(|value| literals(value.as_ref()));
                    let earlier = earlier.filter(|text| !expected.contains(text)).flatten();
                    earlier.map(|text| compare("==", &text)).collect::<Vec<_>>().join(" || ")
                }
            };
            (!test.is_empty())
                .then(|| SkippedAssignment { variable: name.clone(), condition: format!("[[ {test} ]]") })
        };
        self.0.iter().filter(|(name, _)| is_name(name)).take(MAX_TESTED).filter_map(test).collect()
    }

    /// Makes every value that they had a possible one, for the variables that `is_doubted` picks and for
    /// those that were too many to test.
    pub(in crate::analysis) fn add_to(
        self,
        state: &mut State,
        workspace: &Workspace,
        is_doubted: impl Fn(&str) -> bool,
    ) {
        let first_untested = self.0.keys().filter(|name| is_name(name)).nth(MAX_TESTED).cloned();
        let is_untested =
            |name: &String| is_name(name) && first_untested.as_ref().is_some_and(|first| name >= first);
        for (name, values) in self.0.into_iter().filter(|(name, _)| is_doubted(name) || is_untested(name)) {
            let mut merged = Variable { choices: Vec::new(), is_exported: false };
            for value in values {
                merged.is_exported |= value.as_ref().is_some_and(|variable| variable.is_exported);
                let choices = choices_of(value.as_ref(), &name, workspace);
                choices.into_iter().for_each(|choice| add_choice(&mut merged.choices, choice));
            }
            state.variables.set(&name, Some(Rc::new(merged)));
        }
    }
}

fn choices_of(value: Option<&Rc<Variable>>, name: &str, workspace: &Workspace) -> Lists {
    value.map_or_else(|| vec![vec![inherited(workspace, name)]], |variable| variable.choices.clone())
}

/// The exact text of a value that is one short, known string.
fn literal(choice: &[Text]) -> Option<String> {
    let [text] = choice else { return None };
    Some(text.replace(UNSET, ""))
        .filter(|known| !has_hole(known) && !text.is_glob() && known.len() <= MAX_TESTED_BYTES)
}
