//! Passes on GITHUB_ARTIFACTS, in which a step names the files and container images that it built.
//!
//! The runner opens each named file later, outside the sandbox, and records its base name and digest.
//! So it is given copies that no step can change. A command in the step's own sandbox makes each
//! copy, so the kernel refuses whatever the step could not read.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::call::Call;
use crate::ci::variable;
use crate::delivery::Delivery;
use crate::error::{Doing, Error, Result};
use crate::paths::{give_to_owner_of, normalized, reclaim_directory};
use crate::policy::Decision;
use crate::printable::is_unprintable;
use crate::request::Request;
use crate::session::{Caller, Session};

/// Names the runner's list of what earlier steps declared. A step may read it.
pub(super) const LIST: &str = "GITHUB_ARTIFACTS_LIST";
/// The runner's own limit for a job.
const MAX_ARTIFACTS: usize = 500;
/// The digests that an image may be named by, each with its number of hex digits.
const DIGESTS: [(&str, usize); 3] = [("sha256", 64), ("sha384", 96), ("sha512", 128)];

/// One line of GITHUB_ARTIFACTS, without its scheme.
#[derive(Debug, PartialEq)]
enum Artifact<'a> {
    /// `NAME@DIGEST`, for which the runner reads nothing.
    Image(&'a str),
    /// A path, absolute or relative to the checkout.
    File(&'a str),
}

/// Returns the text for the runner's own file, given the step's. The copies go into `job_directory`.
pub(super) fn relay(
    text: &str,
    call: &Call,
    job_directory: &Path,
    redact: impl Fn(&str) -> String,
) -> Result<String> {
    if is_switched_off() {
        return Ok(String::new());
    }
    let artifacts = parse(text)?;
    if artifacts.iter().any(|(Artifact::Image(name) | Artifact::File(name))| redact(name) != *name) {
        return Err(Error::new("an artifact has a secret in its name"));
    }
    let checkout = variable("GITHUB_WORKSPACE").map_or_else(|| call.workspace.root.clone(), PathBuf::from);
    // With a scheme on each line, the runner cannot take an image's name for a path.
    let line = |artifact: &Artifact| match artifact {
        Artifact::Image(name) => Ok(format!("oci://{name}\n")),
        Artifact::File(path) => copy(&normalized(&checkout.join(path)), call, job_directory)
            .map(|copy| format!("file://{}\n", copy.display())),
    };
    artifacts.iter().map(line).collect()
}

/// Without its feature flag, the runner sets both variables, leaves the list empty and ignores what steps write.
fn is_switched_off() -> bool {
    variable(LIST).is_some_and(|list| std::fs::metadata(list).is_ok_and(|list| list.len() == 0))
}

/// Reads the artifacts, each once. An error gives a line's number but not its text, which may be a secret.
fn parse(text: &str) -> Result<Vec<Artifact<'_>>> {
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    let mut artifacts = Vec::new();
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        let artifact = Artifact::parse(line).ok_or_else(|| {
            Error::new(format!(
                "its line {number} is neither a path nor IMAGE@DIGEST, or holds `=` or a control character"
            ))
        })?;
        if !artifacts.contains(&artifact) {
            artifacts.push(artifact);
        }
        if artifacts.len() > MAX_ARTIFACTS {
            return Err(Error::new(format!("it is over the limit of {MAX_ARTIFACTS} artifacts")));
        }
    }
    Ok(artifacts)
}

impl<'a> Artifact<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        if line.contains(|character| character == '=' || is_unprintable(character)) {
            return None;
        }
        match line.split_once("://") {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => Some(Self::File(path)),
            Some((scheme, name)) if scheme.eq_ignore_ascii_case("oci") => {
                is_image(name).then_some(Self::Image(name))
            }
            Some(_) => None,
            None if is_image(line) => Some(Self::Image(line)),
            None => Some(Self::File(line)),
        }
    }
}

fn is_image(text: &str) -> bool {
    let digest = text.rsplit_once('@').filter(|(name, _)| !name.is_empty());
    digest.and_then(|(_, digest)| digest.split_once(':')).is_some_and(|(algorithm, hex)| {
        DIGESTS.contains(&(algorithm, hex.len())) && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// Copies `source` to a new directory, under the same base name. Returns the copy's path.
fn copy(source: &Path, call: &Call, job_directory: &Path) -> Result<PathBuf> {
    let unreadable = || Error::new(format!("{source:?} is not a regular file that the step can read"));
    let directory = job_directory.join(format!("artifact-{}", uuid::Uuid::new_v4().simple()));
    let path = directory.join(source.file_name().ok_or_else(unreadable)?);
    let create = || -> std::io::Result<File> {
        let (parent, file) = (reclaim_directory(&directory)?, File::create_new(&path)?);
        give_to_owner_of(&parent, &file);
        // The command inherits the descriptor, and gets no right to the path.
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(file)
    };
    let file = create().doing(format_args!("make {path:?}"))?;
    let (quoted, descriptor) =
        (shell_words::quote(source.to_str().ok_or_else(unreadable)?), file.as_raw_fd());
    let request = Request::new(format!("test -f {quoted} && cat {quoted} >&{descriptor}"));
    let request = Request { descriptors: vec![descriptor], ..request };
    let outcome = Session::new(call.config, Delivery::Returned)
        .run(&Call::new(call.config, &request)?, Caller::default())?;
    match outcome.verdict.findings.iter().find(|finding| finding.decision != Decision::Allow) {
        _ if outcome.exit_status() == 0 => Ok(path),
        Some(finding) => Err(Error::new(format!("the rule {} refuses to copy {source:?}", finding.rule))),
        None => Err(unreadable()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_told_from_paths_as_by_the_runner() {
        let image = format!("registry.example/app@sha256:{}", "aF".repeat(32));
        let text =
            format!("# built\r\n\r\n {image}\nOCI://{image}\nFile://{image}\rout/a b\napp@sha256:ab\n");
        let expected = [
            Artifact::Image(&image),
            Artifact::File(&image),
            Artifact::File("out/a b"),
            Artifact::File("app@sha256:ab"),
        ];
        assert_eq!(parse(&text).unwrap(), expected);
    }

    #[test]
    fn mistakes_and_long_lists_are_rejected() {
        let many: String = (0..=MAX_ARTIFACTS).map(|number| format!("{number}\n")).collect();
        for text in ["a=b", "https://host.example/a", "oci://app", "oci://app@sha256:ab", "a\0b", &many] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
