//! Where a `git push` may go.

use std::path::PathBuf;

use super::config::Setting;
use super::invocation::{Invocation, Repository};

/// A setting from an option or a variable that has one of these in it can redirect a push.
const REDIRECTING_NAMES: &[&str] = &["remote", "url.", "include"];

impl Invocation<'_> {
    /// The git directories that this push may change. `None` unless it surely stays on this machine.
    pub(crate) fn local_destinations(&self, repository: &Repository) -> Option<Vec<PathBuf>> {
        let redirects = |text: &str| REDIRECTING_NAMES.iter().any(|name| text.to_lowercase().contains(name));
        let names_program = |word: &String| word.starts_with("--rece") || word.starts_with("--ex");
        if self.overrides().any(redirects) || self.arguments.iter().any(names_program) {
            return None;
        }
        let settings = self.settings(repository).ok()?;
        let mut urls = Vec::new();
        for remote in self.remotes(&settings)? {
            urls.extend(urls_of(remote, &settings)?);
        }
        let rewritten: Vec<String> = urls.iter().flat_map(|url| rewritten(url, &settings)).collect();
        let all = urls.into_iter().chain(rewritten.iter().map(String::as_str));
        all.map(|url| self.local_repository(url, repository)).collect()
    }

    /// Whether this push may overwrite the remote's history because the settings say so, or cannot be read.
    pub(crate) fn is_forced_by_settings(&self) -> bool {
        let Ok(Some(repository)) = self.repository() else { return false };
        if self.arguments.iter().any(|word| word == "-n" || word == "--dry-run") {
            return false;
        }
        let may_force = |text: &str| {
            let text = text.to_lowercase();
            text.contains("include")
                || text.contains("remote.")
                    && (text.contains(".mirror") || text.contains(".push"))
                    && !text.ends_with(".pushurl")
                    && !text.ends_with(".pushdefault")
        };
        let Some(settings) = self.settings(&repository).ok().filter(|_| !self.overrides().any(may_force))
        else {
            return true;
        };
        // In doubt, as after `-o VALUE`, any remote may be meant.
        let is_doubtful = self.remotes(&settings).is_none();
        let mut operands = self.arguments.iter().filter(|word| !word.starts_with('-')).peekable();
        let named = operands.next();
        // Git maps a refspec with no colon through the settings.
        let has_refspec =
            !is_doubtful && operands.peek().is_some() && operands.all(|word| word.contains(':'));
        let is_default = |remote: &[u8]| {
            let mut chosen = settings.iter().filter(|setting| names_default_remote(setting));
            remote == b"origin" || chosen.any(|setting| setting.value.as_deref() == Some(remote))
        };
        let is_used = |remote: &[u8]| {
            is_doubtful || named.map_or_else(|| is_default(remote), |named| named.as_bytes() == remote)
        };
        let forces = |setting: &Setting| {
            let value = setting.value.as_deref().unwrap_or(b"true").to_ascii_lowercase();
            setting.is("remote", "mirror") && ![&b"false"[..], b"no", b"off", b"0", b""].contains(&&value[..])
                || setting.is("remote", "push") && value.starts_with(b"+") && !has_refspec
        };
        settings.iter().any(|setting| forces(setting) && setting.subsection.as_deref().is_some_and(is_used))
    }

    /// The name or URL on the command line, or else every one that git could choose by default.
    fn remotes<'s>(&'s self, settings: &'s [Setting]) -> Option<Vec<&'s str>> {
        let mut words = self.arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            // Such an option may take the next word, or name the remote itself.
            let is_doubtful = word.starts_with("--rep")
                || word.starts_with("--recu") && !word.ends_with("=no")
                || word.starts_with("--pu") && !word.contains('=')
                || word.starts_with('-') && !word.starts_with("--") && word.ends_with('o');
            if is_doubtful {
                return None;
            } else if !word.starts_with('-') {
                return Some(vec![word]);
            } else if word == "--" {
                return words.next().map(|word| vec![word]);
            }
        }
        let defaults =
            settings.iter().filter(|it| names_default_remote(it)).map(|setting| setting.value.as_deref());
        let named = (settings.iter().filter(|setting| setting.section == "remote"))
            .filter_map(|setting| setting.subsection.as_deref().map(Some));
        let all: Option<Vec<&str>> = defaults.chain(named).map(|name| str::from_utf8(name?).ok()).collect();
        all.filter(|all| !all.is_empty())
    }

    /// The git directory that `url` leads to, if it is a path.
    fn local_repository(&self, url: &str, from: &Repository) -> Option<PathBuf> {
        // To git, a colon before the first slash makes `host:path`, or a scheme.
        let is_path =
            url.split('/').next().is_some_and(|first| !first.contains(':') && !first.starts_with('~'));
        let path = url.strip_prefix("file://").filter(|path| path.starts_with('/') && !path.contains('%'));
        let path = path.or(is_path.then_some(url))?.trim_end_matches('/');
        let mut places = ["/.git", "", ".git/.git", ".git"]
            .into_iter()
            .map(|end| from.work_tree.join(format!("{path}{end}")));
        self.common_directory_of(&places.find_map(|place| self.git_directory_at(&place).ok())?).ok()
    }
}

fn names_default_remote(setting: &Setting) -> bool {
    setting.is("remote", "pushdefault")
        || setting.is("branch", "remote")
        || setting.is("branch", "pushremote")
}

/// The URLs of the remote with this name, or the name itself. `None` if a program of its own reaches it.
fn urls_of<'s>(remote: &'s str, settings: &'s [Setting]) -> Option<Vec<&'s str>> {
    let is_its = |setting: &&Setting| {
        setting.section == "remote" && setting.subsection.as_deref() == Some(remote.as_bytes())
    };
    let mut urls = Vec::new();
    for setting in settings.iter().filter(is_its) {
        match setting.key.as_str() {
            "url" | "pushurl" => urls.push(setting.path().to_str()?),
            "vcs" | "receivepack" => return None,
            _ => {}
        }
    }
    Some(if urls.is_empty() { vec![remote] } else { urls })
}

/// What each `insteadOf` and `pushInsteadOf` that fits makes of `url`.
fn rewritten(url: &str, settings: &[Setting]) -> impl Iterator<Item = String> {
    let rules = settings
        .iter()
        .filter(|setting| setting.is("url", "insteadof") || setting.is("url", "pushinsteadof"));
    rules.filter_map(move |rule| {
        let rest = url.strip_prefix(&*rule.path().to_string_lossy())?;
        Some(String::from_utf8_lossy(rule.subsection.as_deref()?).into_owned() + rest)
    })
}
