//! `wardsh clean` and the daily pruning, in a scratch home.

mod support;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use sha2::{Digest, Sha256};
use support::{Prerequisite, Scratch, WARDSH, json, say_not_run, stderr, stdout};

const STATE: &str = ".local/state/wardsh";
/// A user id that no account has.
const OTHER_USER: u32 = 54_917;

/// A workspace, and the directories that wardsh keeps for it.
struct Project {
    path: PathBuf,
    id: String,
    records: PathBuf,
    caches: PathBuf,
}

impl Project {
    fn new(scratch: &Scratch, name: impl AsRef<Path>) -> Self {
        let path = scratch.home.join(name);
        fs::create_dir_all(&path).unwrap();
        let id = format!("{:x}", Sha256::digest(path.as_os_str().as_bytes()))[..16].to_owned();
        let records = scratch.home.join(STATE).join("workspaces").join(&id);
        Self { caches: scratch.home.join(".cache/wardsh").join(&id), path, id, records }
    }

    /// A workspace with one undo record and a cached file.
    fn used(scratch: &Scratch, name: impl AsRef<Path>, options: &[&str]) -> Self {
        let project = Self::new(scratch, name);
        fs::write(project.path.join("notes"), "mine").unwrap();
        project.run(scratch, options, "rm notes; seq 20000 > $XDG_CACHE_HOME/blob");
        assert!(project.journal().exists() && project.caches.join("cache/blob").exists());
        project
    }

    fn run(&self, scratch: &Scratch, options: &[&str], command: &str) {
        succeed(scratch.wardsh(&["run"]).args(options).args(["--", command]).current_dir(&self.path));
    }

    fn deleted(self) -> Self {
        fs::remove_dir_all(&self.path).unwrap();
        self
    }

    fn journal(&self) -> PathBuf {
        self.records.join("undo/1/journal.jsonl")
    }

    fn replaced(&self, name: &str, days: u64) -> PathBuf {
        let directory = self.records.join("replaced").join(name);
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("1-config"), "mine").unwrap();
        set_age(&directory, days);
        directory
    }

    fn row<'a>(&self, summary: &'a Value) -> &'a Value {
        summary["workspaces"].as_array().unwrap().iter().find(|row| row["id"] == self.id).unwrap()
    }

    /// A persistent shell that has run a command, and waits for the next.
    fn shell(&self, scratch: &Scratch) -> Child {
        let mut command = scratch.wardsh(&["shell"]);
        let mut shell =
            command.current_dir(&self.path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(shell.stdin.as_mut().unwrap(), r#"{{"command": "true"}}"#).unwrap();
        let mut answers = BufReader::new(shell.stdout.as_mut().unwrap()).lines();
        assert!(answers.any(|line| line.unwrap().contains(r#""exit_code":0"#)));
        shell
    }
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}{}", stdout(&output), stderr(&output));
    stdout(&output)
}

fn clean(scratch: &Scratch, options: &[&str]) -> Value {
    succeed(scratch.wardsh(&["clean", "--json"]).args(options)).parse().unwrap()
}

fn set_age(path: &Path, days: u64) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600))
        .unwrap();
}

fn names_in(directory: &Path) -> Vec<String> {
    directory.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

#[test]
fn a_deleted_workspace_loses_its_caches_at_once_and_its_records_by_age() {
    let scratch = Scratch::new();
    let live = Project::used(&scratch, "project", &[]);
    let [recent, old] = ["recent", "old"].map(|name| Project::used(&scratch, name, &[]).deleted());
    [&live, &old].iter().for_each(|project| set_age(&project.journal(), 8));
    let (expired, kept) = (live.replaced("a", 8), live.replaced("b", 6));
    let log = fs::read(scratch.home.join(STATE).join("audit.jsonl")).unwrap();

    let planned = clean(&scratch, &["--dry-run"]);
    assert!(old.journal().exists() && recent.caches.exists() && expired.exists());
    assert_eq!(live.row(&planned)["state"], "present");
    let row = recent.row(&planned);
    assert_eq!((row["state"].as_str(), row["path"].as_str()), (Some("deleted"), recent.path.to_str()));
    assert!(row["cache_bytes"].as_u64() > Some(0) && row["freed_bytes"] == row["cache_bytes"]);

    assert_eq!(clean(&scratch, &[])["workspaces"], planned["workspaces"]);
    assert!(!old.records.exists() && !expired.exists());
    assert!(recent.journal().exists() && live.journal().exists() && kept.exists());
    assert_eq!(names_in(live.caches.parent().unwrap()), [live.id.as_str()]);
    assert!(succeed(scratch.wardsh(&["clean"]).current_dir(&scratch.home)).contains("--force"));

    clean(&scratch, &["--force"]);
    assert_eq!(names_in(live.records.parent().unwrap()), [live.id.as_str()]);
    assert_eq!(fs::read(scratch.home.join(STATE).join("audit.jsonl")).unwrap(), log);
    succeed(&mut scratch.wardsh(&["undo"]));
    assert_eq!(scratch.read("notes"), "mine");
}

#[test]
fn the_longer_of_the_workspaces_age_and_the_cleaners_holds() {
    let scratch = Scratch::new();
    let profile = scratch.profile("[undo]\nmax_age = \"30days\"");
    let patient = Project::used(&scratch, "patient", &["--profile", &profile]).deleted();
    let plain = Project::used(&scratch, "plain", &[]).deleted();
    [&patient, &plain].iter().for_each(|project| set_age(&project.journal(), 20));
    clean(&scratch, &["--profile", &profile]);
    assert!(plain.journal().exists());
    clean(&scratch, &[]);
    assert!(patient.journal().exists() && !plain.records.exists());
}

#[test]
fn flags_free_the_current_workspace_and_no_other() {
    let scratch = Scratch::new();
    let [own, other] = ["project", "other"].map(|name| Project::used(&scratch, name, &[]));
    clean(&scratch, &["--caches"]);
    assert!(!own.caches.exists() && own.journal().exists());
    fs::write(own.records.join("history.jsonl"), "").unwrap();

    fs::write(own.records.join("watched-1.jsonl"), "").unwrap();
    let refused = scratch.wardsh(&["clean", "--undo"]).output().unwrap();
    assert!(stderr(&refused).contains("cut short") && own.journal().exists());
    own.run(&scratch, &[], "true");

    clean(&scratch, &["--undo"]);
    assert!(!own.journal().exists() && own.records.join("history.jsonl").exists());
    assert!(other.journal().exists() && other.caches.exists());
    Project::used(&scratch, "project", &[]);
    assert_eq!(scratch.wardsh(&["clean", "--all"]).output().unwrap().status.code(), Some(125));
}

#[test]
fn directories_without_a_usable_marker_are_unknown_and_stay() {
    let scratch = Scratch::new();
    let [live, unmarked, newer] =
        ["project", "unmarked", "newer"].map(|name| Project::used(&scratch, name, &[]));
    for directory in [&live.records, &live.caches, &unmarked.records, &unmarked.caches] {
        fs::remove_file(directory.join("workspace.json")).unwrap();
    }
    let marker = newer.records.join("workspace.json");
    fs::write(&marker, fs::read_to_string(&marker).unwrap().replace(r#""version":1"#, r#""version":2"#))
        .unwrap();
    newer.run(&scratch, &[], "true");
    let unknown = [unmarked.deleted(), newer.deleted()];
    unknown.iter().for_each(|project| set_age(&project.journal(), 300));

    live.run(&scratch, &[], "test -s $XDG_CACHE_HOME/blob");
    set_age(&live.records.join("workspace.json"), 2);
    let written = || live.records.join("workspace.json").metadata().unwrap().mtime();
    let first = written();
    live.run(&scratch, &[], "true");
    assert_eq!(written(), first);

    let summary = clean(&scratch, &["--force"]);
    assert_eq!(live.row(&summary)["state"], "present");
    for project in &unknown {
        assert!(project.row(&summary)["state"] == "unknown" && project.row(&summary)["path"].is_null());
        assert!(project.journal().exists() && project.caches.exists());
    }
    clean(&scratch, &["--all", "--caches"]);
    assert!(unknown.iter().all(|project| project.journal().exists() && !project.caches.exists()));
}

#[test]
fn what_is_in_use_stays() {
    let scratch = Scratch::new();
    let project = Project::used(&scratch, "busy", &[]);
    let mut shell = project.shell(&scratch);
    fs::rename(&project.path, scratch.home.join("renamed")).unwrap();
    assert_eq!(project.row(&clean(&scratch, &[]))["in_use"], true);
    let refused = scratch.wardsh(&["clean", "--force", "--json"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(125));
    assert!(json(&refused)["errors"][0].as_str().unwrap().contains("in use"));
    shell.wait().unwrap();

    // These are all that `wardsh undo` or an older wardsh locks.
    fs::write(project.records.join("watched-1.jsonl"), "").unwrap();
    for path in [project.records.clone(), project.journal(), project.records.join("watched-1.jsonl")] {
        let file = File::open(path).unwrap();
        file.lock_shared().unwrap();
        assert_eq!(clean(&scratch, &[])["freed_bytes"], 0);
        file.unlock().unwrap();
    }
    assert!(project.caches.join("cache/blob").exists() && project.journal().exists());
    clean(&scratch, &["--force"]);
    assert!(!project.caches.exists() && !project.records.exists());
}

#[test]
fn commands_prune_once_a_day() {
    let scratch = Scratch::new();
    let live = Project::used(&scratch, "project", &[]);
    let gone = Project::used(&scratch, "gone", &[]).deleted();
    let (expired, stamp) = (live.replaced("a", 8), scratch.home.join(STATE).join("pruned"));
    let leftover = live.caches.with_file_name("discarded-0");
    fs::create_dir_all(leftover.join("half")).unwrap();
    live.run(&scratch, &[], "true");
    assert!(gone.caches.exists() && expired.exists());

    set_age(&stamp, 2);
    let mut shell = live.shell(&scratch);
    let has_finished =
        || stamp.metadata().unwrap().modified().unwrap().elapsed().is_ok_and(|age| age.as_secs() < 600);
    assert!((0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        has_finished()
    }));
    shell.wait().unwrap();
    assert!(!gone.caches.exists() && !expired.exists() && !leftover.exists());
    assert!(gone.journal().exists() && live.caches.join("cache/blob").exists());
}

#[test]
fn an_unprivileged_user_removes_closed_and_deep_trees_and_follows_no_link() {
    let scratch = Scratch::new();
    let project = Project::used(&scratch, "gone", &[]).deleted();
    let precious = scratch.write("kept/file", "mine");
    let kept = precious.parent().unwrap();
    let cache = project.caches.join("cache");
    fs::create_dir_all(cache.join("d/".repeat(300))).unwrap();
    for (name, mode) in [("read-only", 0o555), ("closed", 0)] {
        fs::create_dir(cache.join(name)).unwrap();
        symlink(kept, cache.join(name).join("link")).unwrap();
        fs::hard_link(&precious, cache.join(name).join("hard")).unwrap();
        fs::set_permissions(cache.join(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let planted = project.caches.with_file_name("0123456789abcdef");
    symlink(kept, &planted).unwrap();
    symlink(kept, project.caches.with_file_name("discarded-0")).unwrap();
    fs::set_permissions(kept, PermissionsExt::from_mode(0o755)).unwrap();

    let program = scratch.root().join("wardsh");
    succeed(Command::new("cp").arg(WARDSH).arg(&program));
    let mut command = scratch.program(&program);
    if is_root() {
        succeed(Command::new("chown").args(["-hR", &OTHER_USER.to_string()]).arg(scratch.root()));
        command.uid(OTHER_USER).gid(OTHER_USER);
    }
    succeed(command.args(["clean", "--all", "--caches"]));
    assert_eq!(names_in(planted.parent().unwrap()), ["0123456789abcdef"]);
    assert_eq!((scratch.read(&precious), kept.metadata().unwrap().mode() & 0o777), ("mine".into(), 0o755));
}

#[test]
fn root_frees_the_caches_of_the_user_that_its_commands_ran_as() {
    if !is_root() {
        assert!(!Prerequisite::Root.is_required());
        return say_not_run("cleaning another user's caches, which needs root");
    }
    let scratch = Scratch::new();
    fs::set_permissions(scratch.root(), PermissionsExt::from_mode(0o755)).unwrap();
    let project = Project::new(&scratch, "theirs");
    chown(&project.path, Some(OTHER_USER), Some(OTHER_USER)).unwrap();
    project.run(&scratch, &[], "cd $XDG_CACHE_HOME && mkdir mod && touch mod/file && chmod 555 mod");
    let caches = Path::new(&format!("/var/tmp/wardsh-{OTHER_USER}")).join(&project.id);
    assert_eq!(caches.join("workspace.json").metadata().unwrap().uid(), OTHER_USER);
    let project = project.deleted();
    clean(&scratch, &[]);
    assert!(!caches.exists() && !project.records.exists());
    // Another run of this test may still be using it.
    let _ = fs::remove_dir(caches.parent().unwrap());
}

#[test]
fn an_odd_path_is_recognised_and_printed_as_text() {
    let scratch = Scratch::new();
    let project = Project::new(&scratch, std::ffi::OsStr::from_bytes(b"a%41\x1b[2J\n\xff"));
    project.run(&scratch, &[], "true");
    let shown = succeed(&mut scratch.wardsh(&["clean"]));
    assert!(shown.contains("present") && shown.contains("a%41\\u{1b}[2J\\n"), "{shown}");
}
