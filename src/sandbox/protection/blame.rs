//! Tells which changes to watched paths are the command's own. Only those are put back.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::ExpectedChange;
use super::record::{Reach, Subject};
use super::snapshot::Entry;
use crate::paths::{descriptor_path, read_small};
use crate::store::journal::StoredPath;

/// How far a file's change time may lie from a call that is taken to have changed it.
const SLACK: Duration = Duration::from_secs(1);

/// Each version of a config that is held takes a descriptor.
const MAX_HELD: usize = 100;

/// Something learnt about who changes what. Each is a line in the journal.
#[derive(Clone, Deserialize, Serialize)]
pub(super) enum Evidence {
    /// The broker let a change to this path through, so all at or below it is the command's.
    Touched(StoredPath),
    /// The broker refused a change to this path at this time, to a program that could have sent a second
    /// one past it: one with threads, or one that went through a link.
    Tried(StoredPath, SystemTime),
    /// The command changed a path in its memory while the broker read it. Every change is then its own.
    Raced,
    /// An allowed checkout may leave this.
    Expected(ExpectedChange),
}

#[derive(Default)]
pub(super) struct Blame {
    /// Every change counts as the command's.
    pub(super) is_total: bool,
    /// For a run that was killed: when it was last heard of. What changed later is someone else's.
    pub(super) last_heard: Option<SystemTime>,
    touched: HashSet<PathBuf>,
    /// The first and last refusal for each path.
    tried: HashMap<PathBuf, [SystemTime; 2]>,
    expected: Vec<ExpectedChange>,
    /// For a git config, every version that the command gave it. `None` if one could not be held.
    versions: HashMap<PathBuf, Option<Vec<OwnedFd>>>,
    held: usize,
}

impl Blame {
    /// Returns whether it is news.
    pub(super) fn learn(&mut self, evidence: Evidence) -> bool {
        match evidence {
            Evidence::Touched(path) => self.touched.insert(path.0),
            Evidence::Tried(path, time) => {
                let is_news = self.tried.get(&path.0).is_none_or(|[_, last]| *last + SLACK / 2 < time);
                if is_news {
                    self.tried.entry(path.0).or_insert([time; 2])[1] = time;
                }
                is_news
            }
            Evidence::Raced => !std::mem::replace(&mut self.is_total, true),
            Evidence::Expected(change) => {
                self.expected.push(change);
                true
            }
        }
    }

    /// Notes a version that the command gives the config at `path`.
    pub(super) fn hold(&mut self, path: &Path, version: Option<OwnedFd>) {
        self.held += 1;
        let is_known = !self.has_touched(path);
        let all = self.versions.entry(path.to_owned()).or_insert_with(|| is_known.then(Vec::new));
        match all.as_mut().zip(version).filter(|_| self.held <= MAX_HELD) {
            Some((all, version)) => all.push(version),
            None => *all = None,
        }
    }

    /// Notes that the configs below `path` may get versions that are not held.
    pub(super) fn let_go_below(&mut self, path: &Path) {
        self.versions
            .iter_mut()
            .filter(|(config, _)| config.starts_with(path))
            .for_each(|(_, all)| *all = None);
    }

    /// Whether the config at `path` is someone else's: none of the command's versions, which were all harmless.
    pub(super) fn is_others_version(&self, path: &Path, is_harmless: impl Fn(&Entry) -> bool) -> bool {
        let (Some(Some(versions)), Ok(now)) = (self.versions.get(path), path.symlink_metadata()) else {
            return false;
        };
        let is_innocent = |version: &OwnedFd| {
            let held = descriptor_path(version);
            held.metadata().is_ok_and(|it| it.ino() != now.ino() && it.len() < 1 << 20)
                && std::fs::read(held).is_ok_and(|content| is_harmless(&Entry::file(0, &content)))
        };
        !self.is_total && !self.tried.contains_key(path) && versions.iter().all(is_innocent)
    }

    /// Whether nothing can be the command's.
    pub(super) fn is_empty(&self) -> bool {
        !self.is_total && self.touched.is_empty() && self.tried.is_empty()
    }

    /// Whether nothing can be the command's but what it was seen to touch.
    pub(super) fn is_only_touches(&self) -> bool {
        !self.is_total && self.tried.is_empty()
    }

    pub(super) fn touches(&self, subject: &Subject) -> bool {
        self.touched.iter().any(|path| subject.is_affected_by(path, Reach::AllBelow))
    }

    pub(super) fn has_touched(&self, path: &Path) -> bool {
        self.is_total || path.ancestors().any(|above| self.touched.contains(above))
    }

    /// Whether the command made the last change to `path`. `is_made` says that it made all around it.
    pub(super) fn falls_on_command(&self, path: &Path, is_made: bool) -> bool {
        // A path that is gone has changed its directory.
        let status = path.ancestors().find_map(|part| part.symlink_metadata().ok());
        let since_epoch = status.map(|it| Duration::new(it.ctime().unsigned_abs(), it.ctime_nsec() as u32));
        let changed_at = SystemTime::UNIX_EPOCH + since_epoch.unwrap_or_default();
        let was_tried = |above: &Path| {
            self.tried
                .get(above)
                .is_some_and(|[first, last]| (*first - SLACK..*last + SLACK).contains(&changed_at))
        };
        self.last_heard.is_none_or(|time| changed_at < time + SLACK)
            && (is_made || self.has_touched(path) || path.ancestors().any(was_tried))
    }

    /// Whether an allowed checkout changes this path, or something in it.
    pub(super) fn expects_change_in(&self, path: &Path) -> bool {
        self.expected.iter().any(|change| change.path.starts_with(path))
    }

    /// What is expected below `from`, as it will be once that is renamed to `to`.
    pub(super) fn expected_after_move(&self, from: &Path, to: &Path) -> Vec<ExpectedChange> {
        let moved = |change: &ExpectedChange| {
            Some(ExpectedChange {
                path: (&to.join(change.path.strip_prefix(from).ok()?)).into(),
                ..change.clone()
            })
        };
        self.expected.iter().filter_map(moved).collect()
    }

    pub(super) fn expects_change_to(&self, path: &Path) -> bool {
        self.expected.iter().any(|change| *change.path == *path)
    }

    /// Whether `path` now holds what an allowed checkout was to leave there.
    pub(super) fn is_as_expected(&self, path: &Path, now: Option<&Entry>) -> bool {
        self.expected.iter().filter(|change| *change.path == *path).any(|change| match now {
            Some(Entry::File { .. }) | None if change.contents.is_empty() => true,
            None => change.contents.contains(&None),
            Some(Entry::Link(target)) => {
                change.may_be_link && change.contents.contains(&Some(target.as_encoded_bytes().into()))
            }
            Some(Entry::Special) => false,
            Some(_) => read_small(path).is_some_and(|content| change.contents.contains(&Some(content))),
        })
    }
}
