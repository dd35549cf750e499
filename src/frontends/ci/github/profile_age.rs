//! Keeps a step from writing the profile of a later one.
//!
//! The sandbox protects only the profile that it runs under. So a profile within the steps' reach
//! must be older than the job's first step, or be one that an earlier step has used.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::{Doing, Error, Result};
use crate::pipeline::Ward;
use crate::state::is_in_reach;

const FIRST_STEP: &str = "first-step";

pub(super) fn check(ward: &Ward, folder: &Path) -> Result<()> {
    // No program can set this time back.
    let changed = |file: Metadata| (file.ctime(), file.ctime_nsec());
    let marker = folder.join(FIRST_STEP);
    let _ = File::create_new(&marker);
    for source in ward.profile.sources.iter().filter(|source| is_in_reach(source, &ward.site)) {
        let is_trusted = || -> std::io::Result<bool> {
            let digest = Sha256::new().chain_update(source.as_os_str().as_encoded_bytes()).chain_update([0]);
            let used =
                folder.join(format!("profile-{:x}", digest.chain_update(std::fs::read(source)?).finalize()));
            let is_old = changed(source.metadata()?) <= changed(marker.metadata()?);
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
