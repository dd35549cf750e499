//! What a persistent shell's earlier commands left behind: variables, functions and the directory.

use std::path::Path;
use std::rc::Rc;

use super::shell::{Functions, State};

/// Empty for a fresh shell.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub(super) state: Option<State>,
    pub(super) functions: Functions,
    pub(super) names_made: usize,
}

impl Memory {
    /// The shell's own word settles what analysis could only narrow down.
    pub(crate) fn move_to(&mut self, directory: Option<&Path>) {
        if let Some((state, directory)) = self.state.as_mut().zip(directory) {
            state.directory = Rc::new((&*directory.to_string_lossy()).into());
        }
    }
}
