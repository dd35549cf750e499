//! Keeps a step from writing the profile of a later one.
//!
//! The sandbox protects only the profile that it runs under. So a profile within the steps' reach
//! must be older than the job's first step, or be one that an earlier step has used.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::error::{Doing, Error, Result};
use crate::pipeline::Ward;
use crate::state::is_in_reach;

const FIRST_STEP: &str = "first-step";

pub(super) fn check(ward: &Ward, folder: &Path) -> Result<()> {
    // A link is made whole or not at all, and unlike a file's times no tier lets a step change it.
    let (marker, now) = (folder.join(FIRST_STEP), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let _ = std::os::unix::fs::symlink(now.as_nanos().to_string(), &marker);
    for source in ward.profile.sources.iter().filter(|source| is_in_reach(source, &ward.site)) {
        let is_trusted = || -> std::io::Result<bool> {
            let digest = Sha256::new().chain_update(source.as_os_str().as_encoded_bytes()).chain_update([0]);
            let used =
                folder.join(format!("profile-{:x}", digest.chain_update(std::fs::read(source)?).finalize()));
            let began = marker.read_link()?.to_string_lossy().parse().map_err(std::io::Error::other)?;
            // No program can set this time back.
            let file = source.metadata()?;
            let is_old = Duration::new(file.ctime() as u64, file.ctime_nsec() as u32).as_nanos() <= began;
            Ok(used.exists() || is_old && File::create(used).map(|_| true)?)
        };
        if !is_trusted().doing(format_args!("tell the age of {source:?}"))? {
            return Err(Error::new(format!(
                "the profile {source:?} changed after the job's first `wardsh ci` step began, so a step may \
                 have written it; check it out before that step, or keep it outside the workspace"
            )));
        }
    }
    Ok(())
}
