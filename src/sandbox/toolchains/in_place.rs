//! Settings files that a tool reads only in their own places, so that no variable can lead it to a copy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::formats::{Cleaner, Format};
use super::secrets::is_plain_comment;
use super::{Copier, Provisions, joined};
use crate::sandbox::Mode;
use crate::sandbox::grants::{HOST_SHARED_MEMORY, HOST_TMP};

/// Makes Node read the copies that the constant `copies` names.
const REDIRECT: &str = include_str!("redirect.cjs");

impl Copier<'_> {
    /// Grants each file that holds no secret. For any other, `full` mounts a cleaned copy over it, and in `basic`
    /// Node is led to that copy.
    pub(super) fn provide_in_place(
        &self,
        files: &[(&str, Format)],
        mode: Mode,
        provisions: &mut Provisions,
    ) -> io::Result<()> {
        let mut redirected = BTreeMap::new();
        for (name, format) in files {
            let path = self.workspace.resolve(name);
            let source = self.open(&path).filter(|it| !self.grants.can_read(&it.real));
            let Some((text, real)) = source.and_then(|source| Some((source.text()?, source.real))) else {
                continue;
            };
            let environment = &self.workspace.environment;
            let mut cleaner = Cleaner { environment, certificates: Vec::new(), overriding: String::new() };
            let cleaned = cleaner.clean(*format, std::slice::from_ref(&text));
            // A session keeps its grants for hours, in which a login can add a token to the file.
            if !mode.is_session() && significant_lines(&cleaned) == significant_lines(&text) {
                provisions.readable.push(real);
                continue;
            }
            let copy = self.provide_file("settings", cleaned, provisions)?;
            // The `full` tier may cover these, and then has nothing to mount over.
            if mode.is_full() && !real.starts_with(HOST_TMP) && !real.starts_with(HOST_SHARED_MEMORY) {
                provisions.replacements.push((copy, real));
            } else {
                redirected.insert(real, copy);
            }
        }
        if redirected.is_empty() { Ok(()) } else { self.redirect_node(&redirected, provisions) }
    }

    /// Stores one file, grants it and returns its path.
    pub(super) fn provide_file(
        &self,
        name: &str,
        text: String,
        provisions: &mut Provisions,
    ) -> io::Result<PathBuf> {
        let file = self.store(&[(name.into(), text.into())])?.join(name);
        provisions.readable.push(file.clone());
        Ok(file)
    }

    fn redirect_node(
        &self,
        copies: &BTreeMap<PathBuf, PathBuf>,
        provisions: &mut Provisions,
    ) -> io::Result<()> {
        // Node cannot name a path that is not UTF-8.
        let Ok(copies) = serde_json::to_string(copies) else { return Ok(()) };
        let script = format!("const copies = {copies};\n{REDIRECT}");
        let option = require_option(&self.provide_file("redirect.cjs", script, provisions)?);
        let options = joined([Some(&option), self.workspace.environment.get("NODE_OPTIONS")], " ");
        provisions.variables.insert("NODE_OPTIONS".into(), options);
        Ok(())
    }
}

fn require_option(script: &Path) -> OsString {
    format!("--require \"{}\"", script.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"")).into()
}

/// The lines that could hold a secret, with no blanks.
fn significant_lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_plain_comment(line));
    lines.map(|line| line.replace(char::is_whitespace, "")).collect()
}
