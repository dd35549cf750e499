//! What a persistent shell's earlier commands left behind: variables, functions and the directory.

use std::path::Path;
use std::rc::Rc;

use super::shell::{Functions, PassingValues, State};
use crate::profile::Workspace;

/// Empty for a fresh shell.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub(super) state: Option<State>,
    pub(super) functions: Functions,
    pub(super) names_made: usize,
    /// What the last command's variables held while it ran.
    pub(super) passing_values: PassingValues,
}

impl Memory {
    /// Sets the directory to the one that the shell reports, which analysis could only narrow down.
    pub(crate) fn move_to(&mut self, directory: Option<&Path>) {
        if let Some((state, directory)) = self.state.as_mut().zip(directory) {
            state.directory = Rc::new((&*directory.to_string_lossy()).into());
        }
    }

    /// Allows for the last command having stopped at any point, as after a timeout or an error.
    pub(crate) fn note_cut_short(&mut self, workspace: &Workspace) {
        if let Some(state) = &mut self.state {
            std::mem::take(&mut self.passing_values).add_to(state, workspace);
        }
    }
}
