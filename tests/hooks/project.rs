//! A scratch repository with one uncommitted edit.

use crate::support::Scratch;

/// Reviewed, and harmless in the scratch repository if it ran.
pub const DISCARD: &str = "git reset --hard";
pub const DISCARD_RULE: &str = "git-discard-changes";

pub struct Project(Scratch);

impl Project {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        scratch.write("notes", "committed");
        let commit =
            "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
        assert!(scratch.program("sh").args(["-c", commit]).status().unwrap().success());
        scratch.write("notes", "edited");
        Self(scratch)
    }

    pub fn edit_survives(&self) -> bool {
        self.read("notes") == "edited"
    }
}

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}
