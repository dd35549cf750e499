//! Which grants a hint may advise, judged by the path alone, and how it words one.

use std::path::Path;

use super::secrets::{holds_known_secret, is_secret_path};
use crate::profile::Workspace;

/// Directories in the home directory that many programs share.
const SHARED_DIRECTORIES: &[&str] = &[".config", ".cache", ".local", ".local/share", ".local/state"];
/// The usual names of a folder of projects in the home directory, in any letter case.
const PROJECT_FOLDERS: &[&str] =
    &["code", "dev", "documents", "git", "github", "projects", "repos", "src", "work", "workspace"];
/// The remedy for a write to the repository around a subfolder.
pub(crate) const WHOLE_REPOSITORY: &str = "The workspace is a subfolder of this repository, and the rest is read-only. To take \
    all of it, put `workspace = \"repository\"` at the top of the profile, or start at the repository's top.";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The remedy that grants `path`, as the end of a sentence. Every hint that advises a grant of files ends here.
pub(crate) fn grant_remedy(access: Access, path: &Path, workspace: &Workspace) -> String {
    let shown = match path.strip_prefix(&workspace.home) {
        _ if path == workspace.root => ".".into(),
        Ok(rest) => Path::new("~").join(rest),
        Err(_) => path.to_owned(),
    };
    let key = if access == Access::Read { "read" } else { "write" };
    let quoted = toml::Value::from(shown.to_string_lossy().as_ref());
    format!("add `{key} = [{quoted}]` under `[files]` in the profile")
}

/// Whether a grant of `path` would open a secret, wardsh's own files, or the folder that holds the user's projects.
pub(crate) fn is_too_wide(path: &Path, workspace: &Workspace) -> bool {
    let mut held =
        [&workspace.home, &workspace.root, &workspace.cache].into_iter().chain(&workspace.own_files);
    path != workspace.root && held.any(|it| it.starts_with(path))
        || SHARED_DIRECTORIES.iter().any(|shared| workspace.home.join(shared) == path)
        || path.strip_prefix(&workspace.home).is_ok_and(is_project_folder)
        || path == Path::new("/dev")
        || is_secret_path(path)
        || path.strip_prefix(&workspace.home).is_ok_and(holds_known_secret)
}

fn is_project_folder(name: &Path) -> bool {
    PROJECT_FOLDERS.iter().any(|folder| name.as_os_str().eq_ignore_ascii_case(folder))
}
