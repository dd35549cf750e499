//! After a step: gives the runner what is safe for any later step, and keeps the rest for sandboxed ones.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::carried::Carried;
use super::log::MOST_MASKS;
use super::{JOB_FOLDER, Runner, entries};
use crate::error::{Doing, Error, Result};
use crate::frontends::ci::audit::Waivers;
use crate::frontends::ci::notes::{Level, Note, Notes};
use crate::frontends::ci::variable;
use crate::paths::is_within;
use crate::policy::calls::Call;
use crate::profile::ci::can_pass;

/// The kernel starts no program with a longer variable.
const LONGEST_VARIABLE: usize = (128 << 10) - 2;
const MOST_NAMED: usize = 20;

struct Relay<'a, 'b> {
    runner: &'a Runner,
    call: &'a Call<'a>,
    notes: &'a mut Notes<'b>,
    carried: &'a mut Carried,
}

impl Runner {
    /// A file with a mistake in it fails the step, as it would without wardsh. The others still count.
    pub(in crate::frontends::ci) fn relay(
        &self,
        call: &Call,
        waivers: &mut Option<Waivers>,
        notes: &mut Notes,
    ) -> Result<()> {
        let masks = self.masks.borrow();
        if masks.are_too_many {
            return Err(Error::new(format!(
                "the job has masked over {MOST_MASKS} values, so the step's outputs and variables are dropped"
            )));
        }
        let texts: Vec<_> = self.files.iter().map(|(file, _)| file.read()).collect();
        let warnings = self.warnings(call);
        let has_news = texts.iter().any(|text| !text.as_ref().is_ok_and(String::is_empty))
            || masks.values != self.carried.masks
            || warnings.iter().any(|note| !self.carried.warnings.contains(&note.title));
        if !has_news && waivers.is_none() {
            return Ok(());
        }
        Carried::change(&self.temporary.join(JOB_FOLDER), |carried| {
            let new: Vec<_> =
                masks.values.iter().filter(|mask| !carried.masks.contains(mask)).cloned().collect();
            carried.masks.extend(new);
            if let Some(waivers) = waivers {
                carried.lacking.add(&waivers.lacking);
                waivers.lacking = carried.lacking.clone();
            }
            for warning in warnings {
                if !carried.warnings.contains(&warning.title) {
                    carried.warnings.push(warning.title.clone());
                    notes.add(warning);
                }
            }
            let mut relay = Relay { runner: self, call, notes, carried };
            let results = self.files.iter().zip(texts).map(|((file, real), text)| {
                let passed =
                    text.map_err(|error| error.to_string()).and_then(|text| relay.file(file.variable, &text));
                append(real, &passed.doing(format_args!("use {}", file.variable))?)
            });
            results.fold(Ok(()), Result::and)
        })?
    }

    /// Ways around the sandbox that only the workflow's author can close.
    fn warnings(&self, call: &Call) -> Vec<Note> {
        let mut warnings = Vec::new();
        if self.has_open_token {
            let message =
                "the checkout left a token in .git/config. It is redacted, but commands can read it";
            let hint = "Give actions/checkout `persist-credentials: false`.";
            warnings.push(Note::new(Level::Warning, "readable token", message, hint));
        }
        let search = variable("PATH").unwrap_or_default();
        let is_open = |entry: &Path| entry.is_relative() || is_within(entry, &call.site.writable);
        if let Some(entry) = std::env::split_paths(&search).find(|entry| is_open(entry)) {
            let message =
                format!("the runner's PATH has {entry:?}, where a step can plant a program for later steps");
            let hint = "Add it to GITHUB_PATH in a `wardsh ci` step instead, so that only such steps use it.";
            warnings.push(Note::new(Level::Warning, "writable PATH", message, hint));
        }
        warnings
    }
}

impl Relay<'_, '_> {
    /// Returns the text for the runner's own file.
    fn file(&mut self, variable: &str, text: &str) -> std::result::Result<String, String> {
        match variable {
            "GITHUB_PATH" => self.directories(text).map(|()| String::new()),
            "GITHUB_ENV" => self.variables(entries::parse(text)?),
            "GITHUB_STEP_SUMMARY" => Ok(self.redacted(text)),
            _ => Ok(self.outputs(variable, entries::parse(text)?)),
        }
    }

    fn directories(&mut self, text: &str) -> std::result::Result<(), String> {
        if text.contains('\0') || text.len() > LONGEST_VARIABLE / 2 {
            return Err("it holds a NUL byte, or is over the limit of 64 KiB".into());
        }
        let directories: Vec<&str> = text.split(['\r', '\n']).filter(|line| !line.is_empty()).collect();
        directories.iter().for_each(|directory| self.carried.prepend(directory));
        self.remark("GITHUB_PATH", "only later `wardsh ci` steps will search", &directories, "");
        Ok(())
    }

    fn variables(&mut self, entries: Vec<(String, String)>) -> std::result::Result<String, String> {
        if entries.iter().any(|(name, value)| name.len() + value.len() > LONGEST_VARIABLE) {
            return Err("a variable is over the limit of 128 KiB".into());
        }
        let (mut exported, mut kept, mut dropped) = (String::new(), Vec::new(), Vec::new());
        for (name, value) in &entries {
            let is_clean = [name, value].iter().all(|text| self.redacted(text) == **text);
            // wardsh itself copies files from CARGO_HOME, outside the sandbox.
            if !can_pass(name) || name == "CARGO_HOME" {
                dropped.push(name.as_str());
            } else if self.call.profile.settings.ci.exports(name, value, variable(name)) && is_clean {
                self.carried.unset(name);
                exported += &entries::render(name, value);
            } else {
                self.carried.set(name.clone(), value.clone(), !is_clean);
                kept.push(name.as_str());
            }
        }
        let hint = "For other steps and `${{ env.NAME }}`, write to GITHUB_OUTPUT, or add `--export NAME`.";
        self.remark("GITHUB_ENV", "only later `wardsh ci` steps will get", &kept, hint);
        self.remark("GITHUB_ENV", "no later step will get", &dropped, "Set it in the script that needs it.");
        Ok(exported)
    }

    fn outputs(&mut self, variable: &str, entries: Vec<(String, String)>) -> String {
        let (mut passed, mut changed) = (String::new(), Vec::new());
        for (name, value) in entries {
            let (clean_name, clean_value) = (self.redacted(&name), self.redacted(&value));
            passed += &entries::render(&clean_name, &clean_value);
            changed.extend((clean_name != name || clean_value != value).then_some(clean_name));
        }
        if !changed.is_empty() {
            changed.truncate(MOST_NAMED);
            let message = format!("a secret was redacted in {}", changed.join(", "));
            self.notes.add_about(variable, Note::new(Level::Warning, variable, message, ""));
        }
        passed
    }

    fn redacted(&self, text: &str) -> String {
        let clean = self.runner.masks.borrow().apply(self.call.screen.pass_through(text.as_bytes()));
        String::from_utf8_lossy(&clean).into_owned()
    }

    fn remark(&mut self, variable: &str, what: &str, names: &[&str], hint: &str) {
        if !names.is_empty() {
            let names = self.redacted(&names[..names.len().min(MOST_NAMED)].join(", "));
            self.notes.add(Note::new(Level::Remark, variable, format!("{what} {names}"), hint));
        }
    }
}

fn append(real: &Path, text: &str) -> Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    let file = File::options().append(true).create(true).open(real);
    file.and_then(|mut file| file.write_all(text.as_bytes())).doing(format_args!("write {real:?}"))
}
