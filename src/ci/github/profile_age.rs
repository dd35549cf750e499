//! Keeps a step from writing the profile of a later one.
//!
//! The sandbox protects only the profile that it runs under. So a profile within the steps' reach
//! must be older than the job's first step, or be one that an earlier step has used.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use sha2::{Digest, Sha256};

use crate::ci::job::Job;
use crate::error::{Doing, Error, Result};

/// The link in the job's directory whose target is the time at which the first step began.
const FIRST_STEP: &str = "first-step";

/// Fails if an earlier step of this job may have written this step's profile.
pub(super) fn check(job: &Job, directory: &Path) -> Result<()> {
    let began = first_step(&directory.join(FIRST_STEP)).doing("note when the job began")?;
    let profile = &job.setup.profile;
    let named = profile.sources.iter().chain(&profile.links).filter(|path| job.is_in_reach(path));
    // The directories above are checked too. A directory's ctime changes when it is renamed into another's
    // place.
    let is_movable = |path: &&Path| path.parent().is_some_and(|parent| job.is_in_reach(parent));
    let exposed: Vec<&Path> = named.flat_map(|path| path.ancestors().filter(is_movable)).collect();
    if exposed.is_empty() {
        return Ok(());
    }
    let used = used_mark(&profile.sources, &profile.links, directory).doing("read the profile")?;
    for path in exposed.into_iter().filter(|_| !used.exists()) {
        // Unlike mtime, ctime cannot be set back by a program.
        let status = path.symlink_metadata().doing(format_args!("tell the age of {path:?}"))?;
        if Duration::new(status.ctime() as u64, status.ctime_nsec() as u32) > began {
            return Err(Error::new(format!(
                "{path:?} changed after the job's first `wardsh ci` step began, and is or holds this step's \
                 profile, so a step may have written it; check it out before that step, into a directory that \
                 steps leave alone, or keep it outside the workspace"
            )));
        }
    }
    File::create(used).map(drop).doing("note which profile was used")
}

/// The time at which the job's first step began, recorded now if this is that step. It is kept as a link's
/// target, because a link is made atomically, and no tier lets a step change it as it could a file's times.
fn first_step(marker: &Path) -> io::Result<Duration> {
    let now = |clock| clock_gettime(clock).map(Duration::from);
    let _ = std::os::unix::fs::symlink(now(ClockId::CLOCK_REALTIME)?.as_nanos().to_string(), marker);
    let began =
        Duration::from_nanos(marker.read_link()?.to_string_lossy().parse().map_err(io::Error::other)?);
    // Files get their times from a clock that lags by up to a tick.
    for _ in 0..100 {
        if now(ClockId::CLOCK_REALTIME_COARSE)? <= began {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(began)
}

/// The path of the file that marks a profile as used. Its name is a digest of the profile's paths, links and
/// contents.
fn used_mark(sources: &[PathBuf], links: &[PathBuf], directory: &Path) -> io::Result<PathBuf> {
    let mut digest = Sha256::new();
    for path in sources.iter().chain(links) {
        digest.update(Sha256::digest(path.as_os_str().as_encoded_bytes()));
    }
    for source in sources {
        digest.update(Sha256::digest(std::fs::read(source)?));
    }
    Ok(directory.join(format!("profile-{:x}", digest.finalize())))
}
