//! Settings files that a tool reads only in their own places, so that no variable can lead it to a copy.

use std::io;

use super::formats::{Cleaner, Format};
use super::secrets::is_plain_comment;
use super::{Copier, Provisions};
use crate::sandbox::grants::{HOST_SHARED_MEMORY, HOST_TMP};

impl Copier<'_> {
    /// Grants the file itself if it holds no secret. Else offers a cleaned copy, to be mounted over it.
    pub(super) fn provide_in_place(
        &self,
        path: &str,
        format: Format,
        provisions: &mut Provisions,
    ) -> io::Result<()> {
        let source = self.open(&self.workspace.resolve(path)).filter(|it| !self.grants.can_read(&it.real));
        let Some((text, source)) = source.and_then(|source| Some((source.text()?, source))) else {
            return Ok(());
        };
        let environment = &self.workspace.environment;
        let mut cleaner = Cleaner { environment, certificates: Vec::new(), overriding: String::new() };
        let copy = cleaner.clean(format, std::slice::from_ref(&text));
        if significant_lines(&copy) == significant_lines(&text) {
            provisions.readable.push(source.real);
        // The `full` tier may cover these, and then has nothing to mount over.
        } else if !source.real.starts_with(HOST_TMP) && !source.real.starts_with(HOST_SHARED_MEMORY) {
            let copy = self.store(&[("settings".into(), copy.into())])?.join("settings");
            provisions.readable.push(copy.clone());
            provisions.replacements.push((copy, source.real));
        }
        Ok(())
    }
}

/// The lines that could hold a secret, with no blanks.
fn significant_lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_plain_comment(line));
    lines.map(|line| line.replace(char::is_whitespace, "")).collect()
}
