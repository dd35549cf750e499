//! Follows where the shell really is after a `cd` to a directory that is not there.
//!
//! The rest of analysis assumes that a `cd` succeeds. This part acts only if the caller can tell which
//! directories exist, as `run` can.

use std::rc::Rc;

use crate::analysis::effect::{Act, Harm, Place};
use crate::analysis::paths::{basename, glob_matches, is_bare_glob, is_within, resolve};
use crate::analysis::value::{Text, has_hole};
use crate::analysis::walker::Walker;

/// Programs that make no directory beyond the writes that their descriptions report.
const PREDICTABLE: &[&str] =
    &["ls", "cat", "grep", "head", "tail", "wc", "rm", "mkdir", "touch", "sleep", "date"];
/// How far back to look for what made or removed a directory. Past that, it is assumed to exist.
const MAX_EFFECTS: usize = 256;

/// A `cd` that failed, while the commands after it still run.
#[derive(PartialEq)]
pub(in crate::analysis) struct FailedCd {
    missing: String,
    /// Where the shell is instead.
    directory: String,
}

/// Whether analysis sees each directory that this program makes.
fn is_predictable(words: &[String]) -> bool {
    match basename(&words[0]) {
        "bash" | "sh" => words.get(1).is_some_and(|option| option == "-c"),
        name => PREDICTABLE.contains(&name),
    }
}

impl Walker<'_> {
    /// Notes whether a `cd` to `target` fails. Call it before the directory is changed.
    pub(super) fn try_directory(&mut self, target: Option<&Text>) {
        let earlier = self.state.failed_cd.take();
        let is_plain = |text: &&Text| text.is_known() && !text.is_glob() && text.as_str() != "-";
        let (Some(_), Some(target)) = (self.lacks_directory, target.filter(is_plain)) else { return };
        let start = match (&earlier, &self.state.directory[..]) {
            _ if self.circumstances.is_remote => return,
            (Some(earlier), _) => earlier.directory.clone(),
            (None, [only]) if is_plain(&only) => only.text.clone(),
            (None, _) => return,
        };
        let wanted = resolve(&start, target);
        let failed = match earlier {
            _ if self.is_missing(&wanted) => FailedCd { missing: wanted, directory: start },
            Some(earlier) if !target.starts_with('/') && wanted != earlier.missing => {
                FailedCd { missing: earlier.missing.clone(), directory: wanted }
            }
            _ => return,
        };
        self.state.failed_cd = Some(Rc::new(failed));
    }

    /// Whether `directory` is absent once the earlier parts of the command have run.
    fn is_missing(&self, directory: &str) -> bool {
        for effect in self.effects.iter().rev().take(MAX_EFFECTS) {
            match &effect.act {
                Act::Write(place) if is_within(&place.path, directory) || has_hole(&place.path) => {
                    return false;
                }
                Act::Delete { place, is_recursive: true }
                    if is_within(directory, &place.path)
                        || place.is_glob && glob_matches(&place.path, directory) =>
                {
                    return true;
                }
                Act::Run(words) if !is_predictable(words) => return false,
                _ => {}
            }
        }
        self.effects.len() <= MAX_EFFECTS && self.lacks_directory.is_some_and(|lacks| lacks(directory))
    }

    /// Reports a delete of everything in the current directory, if that is not the one that was meant.
    pub(in crate::analysis) fn delete_after_failed_cd(&mut self, path: &Text, is_recursive: bool) {
        let Some(failed) = self.state.failed_cd.clone() else { return };
        let name = path.trim_start_matches("./").trim_end_matches('/');
        let takes_all = name == "." || path.is_glob() && !name.contains('/') && is_bare_glob(name);
        if takes_all && !self.circumstances.is_remote {
            self.harm(Harm::DeleteAfterFailedCd, basename(&failed.missing));
            let place = Place { path: resolve(&failed.directory, path), is_glob: path.is_glob() };
            self.emit(Act::Delete { place, is_recursive });
        }
    }
}
