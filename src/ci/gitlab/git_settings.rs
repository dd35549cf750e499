//! Gives git the settings that GitLab's runner wrote for the job, without the job's token.
//!
//! The checkout and its submodules include one file of the runner's, which has the token in its URL
//! rewrites. That file is moved away while a step runs, and git gets a filtered copy instead.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::file_variable;
use crate::ci::credentials::{self, HiddenCredentials};
use crate::ci::job::Job;
use crate::ci::step_file::StepFile;
use crate::paths::read_small;
use crate::sandbox::Variables;
use sha2::{Digest, Sha256};

const INCLUDED_FILE: &str = ".gitlab-runner.ext.conf";
/// With FF_GIT_URLS_WITHOUT_TOKENS, GIT_CONFIG_GLOBAL names this file. It includes the one above.
const GLOBAL_FILE: &str = ".glr.gconf";
/// How git passes `-c` options on. Unlike a repository's settings, they reach the clone of a submodule.
const OPTIONS: &str = "GIT_CONFIG_PARAMETERS";
const CA_KEY: &str = "sslcainfo";
/// The keys that the copy keeps. Any other might hold a credential.
const KEPT_KEYS: [&str; 3] = ["insteadof", CA_KEY, "bundleuri"];
const SERVER_CA: &str = "CI_SERVER_TLS_CA_FILE";
/// The client certificate with which the runner logs in to the server, where it has one.
const CLIENT_CERTIFICATE: [&str; 2] = ["CI_SERVER_TLS_CERT_FILE", "CI_SERVER_TLS_KEY_FILE"];

/// The files that git needs for as long as one step runs.
pub(super) struct GitSettings {
    /// The copy without credentials. `None` if the runner wrote no settings, or git may read the real ones.
    filtered: Option<PathBuf>,
    _credentials: Option<HiddenCredentials>,
}

impl GitSettings {
    pub(super) fn prepare(
        job: &mut Job,
        temporary: &Path,
        job_directory: &Path,
        workspace: &File,
    ) -> io::Result<Self> {
        let credentials =
            credentials::hide_or_grant(job, temporary, job_directory, |name| name == INCLUDED_FILE)?;
        let is_granted = job.setup.profile.settings.ci.git_credentials;
        let place = if is_granted { temporary } else { job_directory };
        let bytes = read_small(&place.join(INCLUDED_FILE)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);

        let mut readable: Vec<PathBuf> = ca_files(&text).chain([temporary.join(GLOBAL_FILE)]).collect();
        readable.extend(file_variable(SERVER_CA, temporary));
        let mut filtered = None;
        if is_granted {
            readable.extend(CLIENT_CERTIFICATE.into_iter().filter_map(|name| file_variable(name, temporary)));
        } else if !text.is_empty() {
            let file = StepFile::new(OPTIONS, job_directory, workspace)?;
            let cleaned = without_credentials(&text);
            file.write(&cleaned)?;
            // Later steps use the same file, since a session's sandbox can read no newer one.
            let path = job_directory.join(format!("git-{:.16x}", Sha256::digest(cleaned)));
            std::fs::hard_link(&file.path, &path)
                .or_else(|error| if path.is_file() { Ok(()) } else { Err(error) })?;
            readable.push(path.clone());
            filtered = Some(path);
        }
        readable.iter().for_each(|path| job.grant_reading(path));
        Ok(Self { filtered, _credentials: credentials })
    }

    /// Has git include the filtered copy, before any options that the job sets itself.
    pub(super) fn redirect(&self, variables: &mut Variables) {
        let Some(path) = &self.filtered else { return };
        let path = path.to_string_lossy().replace('\'', r"'\''");
        let mut options = std::ffi::OsString::from(format!("'include.path={path}'"));
        if let Some(own) = variables.get(OPTIONS).filter(|own| !own.is_empty()) {
            options.extend([" ".as_ref(), own.as_os_str()]);
        }
        variables.insert(OPTIONS.into(), options);
    }
}

/// A line's key, in lower case, and its value. The runner writes the file with `git config`, which
/// gives each header and each setting a line of its own.
fn setting(line: &str) -> Option<(String, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim().to_ascii_lowercase(), value.trim()))
}

/// The files of certificate authorities that the settings name.
fn ca_files(text: &str) -> impl Iterator<Item = PathBuf> {
    let values = text.lines().filter_map(setting).filter(|(key, _)| key == CA_KEY);
    values.map(|(_, path)| PathBuf::from(path.trim_matches('"'))).filter(|path| path.is_absolute())
}

fn without_credentials(text: &str) -> String {
    let is_header = |line: &str| line.starts_with('[') && line.ends_with(']');
    let is_kept = |line: &str| setting(line).is_some_and(|(key, _)| KEPT_KEYS.contains(&key.as_str()));
    let lines = text.lines().map(str::trim).filter(|line| is_header(line) || is_kept(line));
    lines.map(|line| without_login(line) + "\n").collect()
}

/// Removes the user and password from the line's URL. The user of an ssh URL is no secret, and stays.
fn without_login(line: &str) -> String {
    let Some((scheme, rest)) = line.split_once("://") else { return line.into() };
    match rest.split('/').next().and_then(|authority| authority.rsplit_once('@')) {
        Some((login, _)) if login.contains(':') || !scheme.ends_with("ssh") => {
            format!("{scheme}://{}", &rest[login.len() + 1..])
        }
        _ => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_keeps_rewrites_and_the_ca_file_and_no_credential() {
        let text = "[http]\n\textraHeader = Job-Token: hidden\n\
                    [http \"https://forge.example\"]\n\tsslCAInfo = /b/p.tmp/CA\n\tsslKey = /b/p.tmp/KEY\n\
                    [url \"https://gitlab-ci-token:hidden@forge.example:8443/\"]\r\n\
                    \tinsteadOf = ssh://git@forge.example/\n\tinsteadOf = https://hidden@forge.example/\n\
                    [credential]\n\thelper = \"!echo password=hidden\"\n";
        let expected = "[http]\n[http \"https://forge.example\"]\nsslCAInfo = /b/p.tmp/CA\n\
                        [url \"https://forge.example:8443/\"]\n\
                        insteadOf = ssh://git@forge.example/\ninsteadOf = https://forge.example/\n[credential]\n";
        assert_eq!(without_credentials(text), expected);
        assert_eq!(ca_files(text).collect::<Vec<_>>(), [Path::new("/b/p.tmp/CA")]);
    }
}
