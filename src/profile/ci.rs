//! The `[ci]` section: which variables go into a job's step, and which come out of it.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Environment;

/// The longest name or value that a pattern in `export` passes.
const LONGEST_WORD: usize = 128;
/// Names that `export` must not cover: one for each family of variables that can make a program run code. The
/// list only catches mistakes in `export`. A variable that is not exported is harmless without being here.
const NEVER_EXPORTED: &[&str] = &[
    "ACTIONS_ALLOW_UNSECURE_COMMANDS",
    "BASH_ENV",
    "ENV",
    "GITLAB_ENV",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL",
    "GIT_DIR",
    "GIT_SSH_COMMAND",
    "HOME",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NODE_OPTIONS",
    "PATH",
    "PS4",
    "PYTHONPATH",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
];

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Ci {
    /// Exact names of variables that pass although they are secret, and are redacted.
    pub(crate) secrets: Vec<String>,
    /// Names or `*` patterns of variables that do not pass although they look harmless.
    withhold: Vec<String>,
    /// Names or `*` patterns of what may go through GITHUB_ENV or GITLAB_ENV to steps outside the sandbox.
    pub(crate) export: Vec<String>,
    /// Whether git may use the credentials that `actions/checkout` or GitLab's runner keeps outside the repository.
    pub(crate) git_credentials: bool,
}

impl Ci {
    /// Whether any entry in `withhold` matches this name.
    pub(crate) fn withholds(&self, name: &str) -> bool {
        self.withhold.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }

    /// Whether an entry other than a lone `*` matches. Only such an entry overrides `[environment] keep`.
    pub(crate) fn withholds_specifically(&self, name: &str) -> bool {
        self.withhold.iter().any(|pattern| pattern != "*" && WildMatch::new(pattern).matches(name))
    }

    /// Whether a step may set this variable outside the sandbox. An exact name passes any value. A pattern
    /// passes only a plain word, which can be neither a path, an option nor shell syntax. It never replaces
    /// `current`, the job's own value, which may pin a version.
    pub(crate) fn exports(&self, name: &str, value: &str, current: Option<OsString>) -> bool {
        let is_plain = |text: &str, signs: &[u8]| {
            text.len() <= LONGEST_WORD
                && text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(&byte))
        };
        let matches = |pattern: &String| WildMatch::new(pattern).matches(name);
        self.export.iter().any(|exact| exact == name)
            || current.is_none_or(|current| current == value)
                && is_plain(name, b"_")
                && is_plain(value, b"._+-")
                && self.export.iter().any(matches)
    }

    /// Rejects unsafe entries in `secrets` and `export`. `read` is `[files] read`: its variables decide what
    /// later steps may read, so they cannot be exported.
    pub(crate) fn check(&self, read: &[String]) -> Result<(), String> {
        if let Some(pattern) = self.secrets.iter().find(|name| name.contains(['*', '=', ',', ' '])) {
            let name = pattern.split('=').next().unwrap_or_default();
            return Err(format!("a secret is passed by one exact name, with no value; look at {name:?}"));
        }
        let granting = read.iter().filter_map(|entry| entry.strip_prefix('$')?.split('/').next());
        let unsafe_names: Vec<&str> = NEVER_EXPORTED.iter().copied().chain(granting).collect();
        for entry in &self.export {
            let pattern = WildMatch::new(entry);
            if let Some(name) = unsafe_names.iter().find(|name| pattern.matches(name)) {
                return Err(format!(
                    "cannot export {entry:?}: with {name}, a step could take over later ones or widen their \
                     sandbox"
                ));
            }
        }
        Ok(())
    }
}

/// Whether a step may be given this variable at all. Some would make bash run code that was not judged.
pub(crate) fn can_pass(name: &str) -> bool {
    let only_this = Environment { keep: vec![name.into()], ..Environment::default() };
    !only_this.passed([(name.into(), OsString::new())].into_iter()).is_empty()
}
