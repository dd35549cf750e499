//! Reads what git's index says is staged, without the file times and caches that `git status` refreshes.

use sha2::{Digest, Sha256};

/// The bytes of times, device and inode before an entry's mode, and of mode, owner and size after them.
const TIMES_BYTES: usize = 24;
const STAT_BYTES: usize = 40;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// The type bits of a submodule's mode.
const SUBMODULE: u8 = 0xe0;

/// One staged file.
pub(crate) struct Staged<'a> {
    mode: &'a [u8],
    id: &'a [u8],
    flags: &'a [u8],
    pub(crate) path: &'a [u8],
}

impl Staged<'_> {
    /// The name of its content in this repository. A submodule has none.
    pub(crate) fn blob(&self) -> Option<&[u8]> {
        (self.mode[2] & 0xf0 != SUBMODULE).then_some(self.id)
    }
}

/// A digest of the index's entries. `None` if the index is not in a form that we know.
pub(crate) fn staged_digest(index: &[u8]) -> Option<String> {
    let add = |digest: &mut Sha256, staged: Staged| {
        for part in [staged.mode, staged.id, staged.flags, staged.path] {
            digest.update(part);
        }
    };
    fold_staged(index, add).map(|digest| format!("{:x}", digest.finalize()))
}

/// Gives `add` each entry in order. `None` if the index is not in a form that we know.
pub(crate) fn fold_staged<T: Default>(index: &[u8], add: impl Fn(&mut T, Staged)) -> Option<T> {
    // The index does not say whether its object names are SHA-1 or SHA-256.
    [20, 32].into_iter().find_map(|hash_bytes| fold_with(index, hash_bytes, &add))
}

fn fold_with<T: Default>(index: &[u8], hash_bytes: usize, add: impl Fn(&mut T, Staged)) -> Option<T> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let (version, count) = (number(4).filter(|version| (2..=4).contains(version))?, number(8)?);
    let (mut rest, mut name, mut result) = (index.strip_prefix(b"DIRC")?.get(8..)?, Vec::new(), T::default());
    for _ in 0..count {
        let flags = u16::from_be_bytes(*rest.get(STAT_BYTES + hash_bytes..)?.first_chunk()?);
        let mut at = STAT_BYTES + hash_bytes + if flags & EXTENDED == 0 { 2 } else { 4 };
        let (id, all_flags) = rest.get(STAT_BYTES..at)?.split_at(hash_bytes);
        // Version 4 starts each name with how much to drop from the end of the one before.
        let mut dropped = name.len();
        if version == 4 {
            dropped = usize::from(*rest.get(at)? & 0x7f);
            while rest[at] & 0x80 != 0 {
                at += 1;
                dropped = dropped.checked_add(1)?.checked_mul(128)? | usize::from(*rest.get(at)? & 0x7f);
            }
            at += 1;
        }
        let end = at + memchr::memchr(0, rest.get(at..)?)?;
        name.truncate(name.len().checked_sub(dropped)?);
        name.extend(&rest[at..end]);
        if usize::from(flags & NAME_LENGTH) != name.len().min(NAME_LENGTH.into()) {
            return None;
        }
        add(
            &mut result,
            Staged { mode: &rest[TIMES_BYTES..TIMES_BYTES + 4], id, flags: all_flags, path: &name },
        );
        rest = rest.get(if version == 4 { end + 1 } else { (end + 8) & !7 }..)?;
    }
    // A split index has most of its entries in another file.
    (!rest.starts_with(b"link")).then_some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_staged_counts() {
        for (hash, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2), ("sha256", 4)] {
            let directory = tempfile::tempdir().unwrap();
            let digest_after = |script: &str| {
                let mut bash = std::process::Command::new("bash");
                bash.args(["-ec", script]).current_dir(&directory).env("GIT_CONFIG_GLOBAL", "/dev/null");
                assert!(bash.output().unwrap().status.success(), "{script}");
                staged_digest(&std::fs::read(directory.path().join(".git/index")).unwrap()).unwrap()
            };
            let first = digest_after(&format!(
                "git init --object-format={hash}; mkdir d; touch a d/$(printf %0200d 1) e; git add .; git update-index --index-version {version}"
            ));
            assert_eq!(digest_after("touch -d 2020-01-01 a; git status; git write-tree"), first);
            let later =
                ["echo x > a; git add a", "chmod +x e; git add e", "git mv a b", "touch c; git add -N c"];
            let mut all = Vec::from(later.map(digest_after));
            all.push(first);
            assert_eq!(std::collections::BTreeSet::from_iter(all).len(), 5);
        }
    }
}
