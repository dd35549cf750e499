//! Adds hosts to a profile file, and keeps everything else in it as it was.

use std::io::ErrorKind;
use std::path::PathBuf;

use toml_edit::{Array, DocumentMut};

use super::layers::{load_file, user_profile_path};
use super::{HostGrant, Profile};
use crate::error::{Doing, Error, Result};

const NEW_PROFILE: &str = "version = 1\nextends = \"agent\"\n";

/// With no `file`, changes the user's own profile, and makes it if needed. Returns its path.
pub(crate) fn allow_hosts(file: Option<PathBuf>, hosts: Vec<HostGrant>) -> Result<PathBuf> {
    let is_users = file.is_none();
    let path = file
        .or_else(user_profile_path)
        .ok_or_else(|| Error::new("cannot tell the home directory; set HOME"))?;
    let (text, mut granted) = match std::fs::read_to_string(&path) {
        Err(error) if is_users && error.kind() == ErrorKind::NotFound => (NEW_PROFILE.to_owned(), Vec::new()),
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
    /// The command that adds a host to this profile, if it is a file or the default.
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
