//! Which of a job's variables a step gets.

use std::path::Path;

use super::nested;
use crate::output::{Class, Redactor};
use crate::paths::is_within;
use crate::pipeline::Ward;
use crate::profile::ci::can_pass;
use crate::profile::is_secret_name;
use crate::sandbox::Variables;

/// These describe wardsh's own process, or a way out that the step does not have.
const LEFT_OUT: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL", "ALL_PROXY", "all_proxy", nested::MARK];

pub(super) fn inherited() -> Variables {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))).collect()
}

/// Adds to the step's variables. Returns the names of those that are kept back as secrets.
pub(super) fn admit(ward: &mut Ward, offered: Variables, screen: &Redactor) -> Vec<String> {
    let (settings, mut withheld) = (&ward.profile.settings, Vec::new());
    for (name, value) in offered {
        let is_named = settings.ci.secrets.contains(&name) || settings.environment.keep.contains(&name);
        let holds_secret =
            || screen.scan(value.as_encoded_bytes()).iter().any(|hit| hit.class == Class::Secret);
        if !can_pass(&name)
            || LEFT_OUT.contains(&name.as_str())
            || settings.environment.set.contains_key(&name)
        {
            continue;
        }
        // What a pattern in `[environment] keep` matches is there already.
        let is_withheld = !is_named && settings.ci.withholds(&name);
        if !is_named && (is_secret_name(&name) || holds_secret() || settings.ci.singles_out(&name)) {
            ward.site.environment.remove(&name);
            withheld.extend((!is_withheld).then_some(name));
        } else if !is_withheld {
            ward.site.environment.insert(name, value);
        }
    }
    withheld
}

/// The sandbox points tools at caches of its own, but not where the job has put one in a granted
/// folder, from which it will be saved.
pub(super) fn keep_own_caches(ward: &mut Ward) {
    let granted =
        ward.site.environment.iter().filter(|(_, value)| is_within(Path::new(value), &ward.site.writable));
    let chosen = granted.map(|(name, value)| (name.clone(), value.to_string_lossy().into_owned()));
    ward.profile.settings.environment.set.extend(chosen);
}
