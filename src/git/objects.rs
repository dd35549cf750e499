//! Tells whether a repository still has an object.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::paths::{open_exact, open_for_reading};

/// A pack's index starts with these bytes, and then has 256 counts and the sorted names.
const PACK_INDEX_START: &[u8; 8] = b"\xfftOc\0\0\0\x02";
const NAMES_START: u64 = 8 + 256 * 4;

/// One `objects` directory.
pub(crate) struct Objects {
    directory: PathBuf,
    pack_indexes: Vec<File>,
}

impl Objects {
    /// `None` if there is none, or if the repository also takes objects from elsewhere.
    pub(crate) fn open(directory: &Path) -> Option<Self> {
        let packs = directory.join("pack").read_dir().ok()?.flatten().map(|entry| entry.path());
        let is_index =
            |path: &PathBuf| path.extension().is_some_and(|ending| ending == "idx") && path.is_file();
        let open = |path: PathBuf| open_for_reading(&open_exact(&path).ok()?.into()).ok();
        let pack_indexes = packs.filter(is_index).map(open).collect::<Option<_>>()?;
        (!directory.join("info/alternates").exists())
            .then(|| Self { directory: directory.into(), pack_indexes })
    }

    /// True also if a pack's index cannot be understood.
    pub(crate) fn has(&self, id: &[u8]) -> bool {
        let name: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        self.directory.join(&name[..2]).join(&name[2..]).exists()
            || self.pack_indexes.iter().any(|index| is_in_pack(index, id).unwrap_or(true))
    }
}

fn is_in_pack(index: &File, id: &[u8]) -> Option<bool> {
    let mut start = [0; NAMES_START as usize];
    index.read_exact_at(&mut start, 0).ok()?;
    let count = u32::from_be_bytes(*start.strip_prefix(PACK_INDEX_START)?.last_chunk()?);
    let (mut low, mut high, mut name) = (0, u64::from(count), vec![0; id.len()]);
    while low < high {
        let middle = low.midpoint(high);
        index.read_exact_at(&mut name, NAMES_START + middle * id.len() as u64).ok()?;
        match name.as_slice().cmp(id) {
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Equal => return Some(true),
            std::cmp::Ordering::Greater => high = middle,
        }
    }
    Some(false)
}

/// The objects that an index, a ref, a reflog or `packed-refs` names.
pub(crate) fn ids_in(file: &[u8]) -> HashSet<Vec<u8>> {
    let staged =
        super::fold_staged(file, |ids: &mut HashSet<_>, staged| ids.extend(staged.blob().map(Vec::from)));
    let decode = |word: &str| -> Option<Vec<u8>> {
        let digits = Some(word.trim_start_matches('^')).filter(|it| [40, 64].contains(&it.len()))?;
        (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()).collect()
    };
    staged.unwrap_or_else(|| {
        // A reflog's line starts with two ids. Its message may mention others.
        let text = String::from_utf8_lossy(file);
        let ids = text.lines().flat_map(|line| line.split(' ').take(2)).filter_map(decode);
        ids.filter(|id| id.iter().any(|byte| *byte != 0)).collect()
    })
}
