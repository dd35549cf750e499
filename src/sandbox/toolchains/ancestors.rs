//! The closed directories above the workspace, which the broker shows to bun as empty.

use std::io;
use std::path::PathBuf;

use super::Provisions;
use crate::paths::reclaim_directory;
use crate::sandbox::Sandbox;
use crate::sandbox::grants::HOST_TMP;

#[derive(Clone)]
pub(crate) struct ClosedAncestors {
    pub(crate) directories: Vec<PathBuf>,
    /// The directory that is opened in their place. Commands cannot write in it.
    pub(crate) empty: PathBuf,
}

impl ClosedAncestors {
    pub(super) fn of(sandbox: &Sandbox, provisions: &mut Provisions) -> io::Result<Self> {
        let empty = sandbox.directories.scratch.join("empty");
        reclaim_directory(&empty)?;
        provisions.readable.push(empty.clone());
        let above = sandbox.workspace.root.ancestors().skip(1);
        // Commands have a `/tmp`, whether their own or the host's.
        let closed = above.filter(|it| !sandbox.grants.can_read(it) && !it.starts_with(HOST_TMP));
        Ok(Self { directories: closed.map(PathBuf::from).collect(), empty })
    }
}
