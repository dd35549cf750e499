//! Adds hosts to a profile file, keeping its comments and layout.

use std::io::ErrorKind;
use std::path::PathBuf;

use toml_edit::{Array, DocumentMut};

use super::layers::{load_file, user_profile_path};
use super::{HostGrant, Profile};
use crate::error::{Doing, Error, Result};

const NEW_PROFILE: &str = "version = 1\nextends = \"agent\"\n";

/// Adds `hosts` to `network.allow_hosts` in `file`, and returns the file's path. With no `file`, it edits the
/// user's own profile, which it creates if needed.
pub(crate) fn allow_hosts(file: Option<PathBuf>, hosts: Vec<HostGrant>) -> Result<PathBuf> {
    let is_user_profile = file.is_none();
    let path = file
        .or_else(user_profile_path)
        .ok_or_else(|| Error::new("cannot tell the home directory; set HOME"))?;
    let (text, mut granted) = match std::fs::read_to_string(&path) {
        Err(error) if is_user_profile && error.kind() == ErrorKind::NotFound => {
            (NEW_PROFILE.to_owned(), Vec::new())
        }
        read => (read.doing(format_args!("read {path:?}"))?, load_file(&path)?.settings.network.allow_hosts),
    };
    let mut document: DocumentMut = text.parse().doing(format_args!("edit {path:?}"))?;
    let list = document["network"].or_insert(toml_edit::table())["allow_hosts"]
        .or_insert(toml_edit::value(Array::new()));
    for host in hosts {
        if !granted.contains(&host) {
            list.as_array_mut().into_iter().for_each(|list| list.push(String::from(host.clone())));
            granted.push(host);
        }
    }
    crate::paths::replace_file(&path, &document.to_string()).doing(format_args!("write {path:?}"))?;
    Ok(path)
}

impl Profile {
    /// The command line that adds a host to this profile. `None` for a built-in profile that was named.
    pub(crate) fn granting_command(&self) -> Option<String> {
        const COMMAND: &str = "wardsh profile allow-host";
        match self.sources.first() {
            _ if self.is_default => Some(COMMAND.into()),
            Some(file) => {
                Some(format!("{COMMAND} --profile {}", shell_words::quote(&file.to_string_lossy())))
            }
            None => None,
        }
    }
}
