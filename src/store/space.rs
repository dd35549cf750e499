//! How much the store may take of its disk.

use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

/// The store leaves a twentieth of a disk alone, but no more than this.
const LARGEST_RESERVE: u64 = 1 << 30;

/// The room on a disk at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Space {
    /// The free bytes beyond the reserve.
    pub(crate) spare: u64,
}

impl Space {
    /// A disk that cannot be asked counts as empty, since a write will then say what is wrong.
    pub(crate) fn at(path: &Path) -> Self {
        let Some(disk) = nix::sys::statvfs::statvfs(path).ok().filter(|disk| disk.blocks() > 0) else {
            return Self { spare: u64::MAX };
        };
        let [free, all] = [disk.blocks_available(), disk.blocks()]
            .map(|blocks| blocks.saturating_mul(disk.fragment_size()));
        Self { spare: free.saturating_sub((all / 20).min(LARGEST_RESERVE)) }
    }

    /// Whether the store may hold `kept` bytes, once it has written `written` more. As much as it holds must
    /// stay free, since a command may have deleted files to make room for others.
    pub(crate) fn allows(self, kept: u64, written: u64) -> bool {
        self.spare > 0 && self.spare >= kept.saturating_add(written)
    }

    /// The largest file that this process may write, as `ulimit -f` sets it.
    pub(crate) fn largest_file() -> u64 {
        static LIMIT: std::sync::OnceLock<u64> = std::sync::OnceLock::new();
        *LIMIT.get_or_init(|| getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft))
    }
}
