//! Puts watched paths back, and keeps each replaced version aside.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::git::{self, Repair};
use super::journal::{Record, Subject};
use super::snapshot::{self, Entry};
use crate::denial::{Denial, DenialKind};
use crate::paths::{give_to_owner_of, open_exact, open_for_reading, reclaim_directory, through};

struct Restorer<'a> {
    records: &'a Path,
    aside: PathBuf,
    denials: Vec<Denial>,
}

/// One record that fails does not stop the others from being put back.
pub(super) fn put_back(watched: &[Record], records: &Path) -> io::Result<Vec<Denial>> {
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string().replace(':', "");
    let mut restorer = Restorer { records, aside: records.join("replaced").join(time), denials: Vec::new() };
    // Nested files are compared with the root's, so those are put back first.
    let mut ordered: Vec<&Record> = watched.iter().collect();
    ordered.sort_by_key(|record| matches!(record.subject, Subject::Nested(_)));
    let results: Vec<io::Result<()>> = ordered.iter().map(|record| restorer.check(record, watched)).collect();
    results.into_iter().collect::<io::Result<()>>().map(|()| restorer.denials)
}

impl Restorer<'_> {
    fn check(&mut self, record: &Record, watched: &[Record]) -> io::Result<()> {
        let (before, after) = (record.entries(), super::scan(&record.subject, self.records)?);
        for (path, now) in after.iter().filter(|(path, now)| before.get(*path) != Some(now)) {
            let old = before.get(path);
            let repair = match &record.subject {
                Subject::Repository(_) => git::repair(path, old, now, watched),
                Subject::Nested(nested) if nested.allows(path, now) => Repair::Nothing,
                _ => Repair::Revert,
            };
            match repair {
                Repair::Revert if self.has_same_content(path, old, now) => {}
                Repair::Revert => {
                    self.replace(path, Some(now), old, "The command changed this protected path")?
                }
                Repair::Rewrite(safe, keys) => {
                    self.replace(
                        path,
                        Some(now),
                        Some(&safe),
                        &format!("The command set {keys}, which can run a program or divert a connection"),
                    )?;
                }
                Repair::Nothing => {}
            }
        }
        let must_exist = |path: &Path| match &record.subject {
            // Nothing runs because a repository was deleted.
            Subject::Repository(_) => false,
            Subject::Nested(nested) => !nested.allows_removal(path),
            Subject::Path(_) | Subject::Glob(_) => true,
        };
        for (path, old) in before.iter().filter(|(path, _)| !after.contains_key(*path) && must_exist(path)) {
            self.replace(path, None, Some(old), "The command removed this protected path")?;
        }
        Ok(())
    }

    fn has_same_content(&self, path: &Path, old: Option<&Entry>, now: &Entry) -> bool {
        let (Some(Entry::LargeFile { mode, stamp }), Entry::LargeFile { mode: new_mode, .. }) = (old, now)
        else {
            return false;
        };
        mode == new_mode
            && snapshot::matches_image(path, &snapshot::image(self.records, path, stamp)).unwrap_or(false)
    }

    fn replace(
        &mut self,
        path: &Path,
        now: Option<&Entry>,
        wanted: Option<&Entry>,
        why: &str,
    ) -> io::Result<()> {
        let mut replace = || {
            self.clear_way_to(path)?;
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
            let directory = reclaim_directory(parent)?;
            let place = through(&directory).join(name);
            let mut hint = format!("{why}, so it was put back.");
            if !path.iter().any(|part| part == ".git") {
                hint += " If git made the change, the file now differs from HEAD: do not commit that.";
            }
            if let Some(now) = now {
                hint += &format!(" If the change was yours, it is kept at {:?}.", self.set_aside(path, now)?);
                std::fs::remove_file(&place)?;
            } else if place.symlink_metadata().is_ok_and(|status| status.is_dir()) {
                // Its files were entries of their own, and are aside by now.
                std::fs::remove_dir_all(&place)?;
            }
            if let Some(made) = wanted.map_or(Ok(None), |wanted| self.write(&place, path, wanted))? {
                give_to_owner_of(&directory, &made);
            }
            self.denials.push(Denial::new(DenialKind::Protected, path.display(), hint));
            io::Result::Ok(())
        };
        replace().map_err(|error| io::Error::other(format!("cannot put back {path:?}: {error}")))
    }

    /// A file may now stand where a directory on the way was.
    fn clear_way_to(&mut self, path: &Path) -> io::Result<()> {
        let mut obstacles = snapshot::Entries::new();
        for ancestor in path.ancestors().skip(1) {
            if snapshot::look_at(ancestor, &mut obstacles)? {
                break;
            }
        }
        let why = "The command put this in the way of a protected path";
        obstacles.iter().try_for_each(|(obstacle, entry)| self.replace(obstacle, Some(entry), None, why))
    }

    fn set_aside(&self, path: &Path, entry: &Entry) -> io::Result<PathBuf> {
        // Flat and numbered, so that no name can be a path, and none is used twice.
        let name = format!("{}-{}", self.denials.len() + 1, path.file_name().unwrap_or_default().display());
        let kept = self.aside.join(name.chars().take(60).collect::<String>());
        std::fs::create_dir_all(&self.aside)?;
        match entry {
            Entry::Link(target) => std::os::unix::fs::symlink(target, &kept)?,
            Entry::Special => drop(File::create_new(&kept)?),
            Entry::File { .. } | Entry::LargeFile { .. } => {
                io::copy(&mut open_for_reading(&open_exact(path)?.into())?, &mut File::create_new(&kept)?)?;
            }
        }
        Ok(kept)
    }

    fn write(&self, place: &Path, path: &Path, entry: &Entry) -> io::Result<Option<File>> {
        let (mode, file) = match entry {
            Entry::Link(target) => return std::os::unix::fs::symlink(target, place).map(|()| None),
            Entry::Special => return Ok(None),
            Entry::File { .. } => {
                let (mode, content) = entry.content().ok_or(io::ErrorKind::InvalidData)?;
                let mut file = File::create_new(place)?;
                file.write_all(&content)?;
                (mode, file)
            }
            Entry::LargeFile { mode, stamp } => {
                let mut image = File::open(snapshot::image(self.records, path, stamp))?;
                let mut file = File::create_new(place)?;
                io::copy(&mut image, &mut file)?;
                (*mode, file)
            }
        };
        file.set_permissions(PermissionsExt::from_mode(mode))?;
        Ok(Some(file))
    }
}
