//! What the sandbox stopped, as a caller sees it.

use std::fmt;

use serde::Serialize;

/// Something that a running command was not allowed to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Denial {
    /// `network`, `read`, `write`, `protected`, `privilege` or `limit`. More kinds may be added.
    pub kind: &'static str,
    /// The host, path or limit.
    pub target: String,
    /// False where it was inferred from the command's error messages.
    pub certain: bool,
    /// What happened, and the flag or profile line that would allow it.
    pub hint: String,
}

impl Denial {
    /// The kind for a host that an audit let pass. Its target is the grant that it lacks.
    pub(crate) const AUDITED_HOST: &str = "audited-host";

    pub(crate) fn new(kind: &'static str, target: impl fmt::Display, hint: impl Into<String>) -> Self {
        Self { kind, target: target.to_string(), certain: true, hint: hint.into() }
    }
}

/// Keeps each denial once, and a command that is denied without end from filling memory.
#[derive(Debug, Default)]
pub(crate) struct Denials(pub(crate) Vec<Denial>);

impl Denials {
    const MOST_OF_A_KIND: usize = 20;
    const MOST_AUDITED_HOSTS: usize = 500;

    pub(crate) fn add(&mut self, denial: Denial) {
        let same_kind = || self.0.iter().filter(|known| known.kind == denial.kind);
        let is_audited = denial.kind == Denial::AUDITED_HOST;
        if same_kind().count() < if is_audited { Self::MOST_AUDITED_HOSTS } else { Self::MOST_OF_A_KIND }
            && same_kind().all(|known| known.target != denial.target)
        {
            self.0.push(denial);
        }
    }
}

impl Extend<Denial> for Denials {
    fn extend<I: IntoIterator<Item = Denial>>(&mut self, denials: I) {
        denials.into_iter().for_each(|denial| self.add(denial));
    }
}
