//! Looks up the account that is logging in. It comes from the system's database, never from the environment.

use std::ffi::{CString, OsString};

use nix::unistd::{Group, User, getgrouplist, getuid};
use wildmatch::WildMatch;

use crate::error::{Doing, Error, Result};

/// The variables that are kept of those that sshd and the client set. `TZ` is left out, since it would shift
/// a profile's time windows.
const KEPT: &[&str] =
    &["TERM", "COLORTERM", "LANG", "LANGUAGE", "LC_*", "GIT_PROTOCOL", "SSH_CONNECTION", "WARDSH_TEST_*"];

pub(super) struct Account(pub(super) User);

impl Account {
    pub(super) fn current() -> Result<Self> {
        Self::found(User::from_uid(getuid()), &format!("the id {}", getuid()))
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        Self::found(User::from_name(name), &format!("the name {name:?}"))
    }

    fn found(user: nix::Result<Option<User>>, key: &str) -> Result<Self> {
        let missing = || {
            Error::new(format!(
                "no account has {key}; for accounts that are not in /etc/passwd, build with WARDSH_DYNAMIC=1"
            ))
        };
        user.doing("look the account up")?.map(Self).ok_or_else(missing)
    }

    pub(super) fn is_in_group(&self, name: &str) -> Result<bool> {
        let Some(group) = Group::from_name(name).doing("look a group up")? else {
            // Going on to the next entry could give the account more than was meant.
            return Err(Error::new(format!("no group is named {name:?}")));
        };
        let user = CString::new(self.0.name.as_str()).doing("look the account up")?;
        Ok(getgrouplist(&user, self.0.gid).doing("list the account's groups")?.contains(&group.gid))
    }

    /// The environment for the login: the kept part of `inherited`, and the account's own home and name.
    pub(super) fn environment(
        &self,
        inherited: impl Iterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        let is_kept = |name: &str| KEPT.iter().any(|pattern| WildMatch::new(pattern).matches(name));
        let own = [
            ("HOME", self.0.dir.as_os_str()),
            ("USER", self.0.name.as_ref()),
            ("LOGNAME", self.0.name.as_ref()),
        ];
        (inherited.filter(|(name, _)| name.to_str().is_some_and(is_kept)))
            .chain(own.map(|(name, value)| (name.into(), value.into())))
            .collect()
    }
}
