//! The values that variables have while a command runs, any of which stays if it is cut short.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::state::{State, Variable, add_choice};
use super::variables::inherited;
use crate::profile::Workspace;

/// For each variable that the shell itself changed, every value that it had. `None` is unset.
#[derive(Clone, Default)]
pub(in crate::analysis) struct PassingValues(BTreeMap<String, Vec<Option<Rc<Variable>>>>);

impl PassingValues {
    pub(super) fn note(&mut self, name: &str, old: Option<&Rc<Variable>>, new: Option<&Rc<Variable>>) {
        match self.0.get_mut(name) {
            Some(values) => values.push(new.cloned()),
            None => drop(self.0.insert(name.to_owned(), vec![old.cloned(), new.cloned()])),
        }
    }

    /// Makes each of these values a possible one in `state`.
    pub(in crate::analysis) fn add_to(self, state: &mut State, workspace: &Workspace) {
        for (name, values) in self.0 {
            let mut merged = Variable { choices: Vec::new(), is_exported: false };
            for value in values {
                merged.is_exported |= value.as_ref().is_some_and(|variable| variable.is_exported);
                let choices =
                    value.map_or_else(|| vec![vec![inherited(workspace, &name)]], |it| it.choices.clone());
                choices.into_iter().for_each(|choice| add_choice(&mut merged.choices, choice));
            }
            state.variables.set(&name, Some(Rc::new(merged)));
        }
    }
}
