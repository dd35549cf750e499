//! Points Cargo and Go at caches of the workspace's own, so that the user's stay unwritten.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Sandbox;
use super::environment::Variables;
use crate::paths::{give_to_owner_of, open_exact, read_small, reclaim_directory};
use crate::profile::Workspace;

pub(super) struct Redirection {
    pub(super) variables: Variables,
    /// The directories to grant beside the cache itself.
    pub(super) granted: Vec<PathBuf>,
    /// Where the redirected tools install programs.
    pub(super) programs: Vec<PathBuf>,
}

pub(super) fn redirect(sandbox: &Sandbox) -> io::Result<Redirection> {
    let (workspace, directories) = (sandbox.workspace, &sandbox.directories);
    let mut variables = Variables::new();

    let [cargo, go] = ["cargo", "go"].map(|name| directories.scratch.join(name));
    let (users, [users_crates, users_modules]) = (cargo_home(workspace), package_caches(workspace));
    let moves_cargo = sandbox.needs_own_cache(&users_crates);
    if moves_cargo && !cargo.exists() {
        // The user's own link is followed, and none that a command could have made.
        let real = users.canonicalize().ok().filter(|_| !crate::state::is_in_reach(&users, workspace));
        seed_cargo_home(&cargo, real.as_ref().unwrap_or(&users), &workspace.root, &directories.scratch)?;
    }
    let (mut granted, mut programs) = (Vec::new(), Vec::new());
    if cargo.exists() && (moves_cargo || holds_any(&cargo, &["registry", "git", "bin"])) {
        link_cargo_settings(&cargo, &users);
        variables.insert("CARGO_HOME".into(), cargo.clone().into());
        programs.push(cargo.join("bin"));
        granted.push(cargo);
    }
    let moves_go = sandbox.needs_own_cache(&users_modules);
    if moves_go && workspace.root.join("go.mod").exists() || holds_any(&go, &["cache"]) {
        reclaim_directory(&go)?;
        variables.insert("GOMODCACHE".into(), go.clone().into());
        granted.push(go);
    }
    // Go keeps its checksum database in the first directory of GOPATH, and by default its modules too.
    let own = directories.cache.join("go");
    if moves_go || own.exists() {
        let users = go_path(workspace);
        let path = std::env::join_paths([own.clone()].into_iter().chain(std::env::split_paths(&users)));
        if let (false, Ok(path)) = (sandbox.grants.can_write(&users), path) {
            variables.insert("GOPATH".into(), path);
            programs.push(own.join("bin"));
        }
    }
    Ok(Redirection { variables, granted, programs })
}

impl Sandbox<'_> {
    /// Whether a tool must leave the user's cache, which is read-only, in order to download. Having someone to
    /// ask is no reason to leave one that commands can read: what builds from it must build with no question.
    fn needs_own_cache(&self, users: &Path) -> bool {
        let is_readable = || users.canonicalize().is_ok_and(|real| self.grants.can_read(&real));
        self.has_host() || self.can_download() && !is_readable()
    }

    /// The user's cache that holds a real path, if its tool would leave it once a host is granted.
    pub(super) fn offline_cache_of(&self, path: &Path) -> Option<PathBuf> {
        let others = [cargo_home(self.workspace).join("git"), self.workspace.home.join(".m2/repository")];
        let caches = package_caches(self.workspace).into_iter().chain(others).filter(|_| !self.has_host());
        caches.filter_map(|cache| cache.canonicalize().ok()).find(|cache| path.starts_with(cache))
    }
}

fn cargo_home(workspace: &Workspace) -> PathBuf {
    workspace.environment.get("CARGO_HOME").map_or_else(|| workspace.home.join(".cargo"), PathBuf::from)
}

fn go_path(workspace: &Workspace) -> PathBuf {
    workspace.environment.get("GOPATH").map_or_else(|| workspace.home.join("go"), PathBuf::from)
}

/// Where Cargo and Go keep the user's own downloads.
fn package_caches(workspace: &Workspace) -> [PathBuf; 2] {
    let first = std::env::split_paths(&go_path(workspace)).next().unwrap_or_default();
    [cargo_home(workspace).join("registry"), first.join("pkg/mod")]
}

/// Whether a cache has been used. One that has not must not take the place of the user's.
fn holds_any(cache: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| cache.join(name).symlink_metadata().is_ok())
}

/// Links the user's settings into the workspace's `CARGO_HOME`, also those written after it was made.
fn link_cargo_settings(home: &Path, users: &Path) {
    let settings = users.join("config.toml");
    if let (true, Ok(home)) = (settings.exists(), open_exact(home)) {
        // This fails where anything is there already.
        let _ = nix::unistd::symlinkat(&settings, home, "config.toml");
    }
}

/// Makes the workspace's own `CARGO_HOME`, with the user's settings and the crates that the workspace locks,
/// so that what built offline still does. It is filled under another name, which no command can reach.
fn seed_cargo_home(home: &Path, users: &Path, workspace: &Path, scratch: &Path) -> io::Result<()> {
    let draft = home.with_extension(nix::unistd::gettid().to_string());
    reclaim_directory(&draft)?;
    let link = |path: &Path| match users.join(path).exists() {
        true => reclaim_directory(&draft.join(path.parent().unwrap_or(path)))
            .and_then(|_| std::os::unix::fs::symlink(users.join(path), draft.join(path))),
        false => Ok(()),
    };
    link(Path::new("config.toml"))?;
    let crates = locked_crates(workspace).unwrap_or_default();
    for registry in users.join("registry/index").read_dir().into_iter().flatten().flatten() {
        let [index, cache] =
            ["index", "cache"].map(|kind| Path::new("registry").join(kind).join(registry.file_name()));
        // Cargo rewrites index files, so those are copies.
        let entries = crates.iter().map(|locked| index.join(".cache").join(index_path(&locked.name)));
        for entry in entries.chain([index.join("config.json")]) {
            let Some(content) = read_small(&users.join(&entry)) else { continue };
            reclaim_directory(&draft.join(entry.parent().unwrap_or(&entry)))?;
            std::fs::write(draft.join(&entry), content)?;
            give_to_owner_of(&open_exact(scratch)?, &open_exact(&draft.join(entry))?);
        }
        for locked in &crates {
            // The same crate may be locked from two sources.
            let _ = link(&cache.join(format!("{}-{}.crate", locked.name, locked.version)));
        }
    }
    // This fails where another run got there first.
    std::fs::rename(&draft, home).or_else(|_| std::fs::remove_dir_all(&draft))
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
}

fn locked_crates(workspace: &Path) -> Option<Vec<Locked>> {
    #[derive(Deserialize)]
    struct LockFile {
        package: Vec<Locked>,
    }
    let mut crates = toml::from_slice::<LockFile>(&read_small(&workspace.join("Cargo.lock"))?).ok()?.package;
    // A command may have written these, and they become paths.
    let is_made_of =
        |text: &str, signs: &[u8]| text.bytes().all(|b| b.is_ascii_alphanumeric() || signs.contains(&b));
    crates.retain(|locked| {
        !locked.name.is_empty() && is_made_of(&locked.name, b"-_") && is_made_of(&locked.version, b"-+.")
    });
    Some(crates)
}

fn index_path(name: &str) -> String {
    let name = name.to_lowercase();
    match name.len() {
        1 | 2 => format!("{}/{name}", name.len()),
        3 => format!("3/{}/{name}", &name[..1]),
        _ => format!("{}/{}/{name}", &name[..2], &name[2..4]),
    }
}
