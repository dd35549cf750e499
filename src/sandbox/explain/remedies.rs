//! What to do about a denial: the narrowest grant that is safe to advise, or another way.

use std::path::Path;

use super::Explainer;
use crate::denial::{Denial, DenialKind};
use crate::paths::is_within_any;
use crate::profile::{Enclosing, spare_directory};
use crate::sandbox::Sandbox;

const SYSTEM_PREFIXES: &[&str] = &["/usr", "/etc", "/var/lib", "/var/cache", "/opt", "/lib", "/bin"];
const WHOLE_REPOSITORY: &str = "The workspace is a subfolder of this repository, and the rest is read-only. To take \
    all of it, put `workspace = \"repository\"` at the top of the profile, or start at the repository's top.";

impl Explainer<'_> {
    pub(super) fn denied_write(&self, path: &Path) -> Denial {
        if self.is_sealed(path) {
            let hint = match self.plan.home_guard.as_ref().and_then(|home_guard| home_guard.linked()) {
                Some(_) => {
                    "The profile seals this name in the home directory. Use another, or ask the operator."
                }
                None => {
                    "Nothing can be changed while the home directory or a sealed directory is closed. Open it with `chmod u+rwx`."
                }
            };
            return Denial::new(DenialKind::Protected, path.display(), hint);
        }
        if self.sandbox.grants.can_write(path) {
            return Denial::new(
                DenialKind::Protected,
                path.display(),
                crate::sandbox::protection::PROTECTED_HINT,
            );
        }
        let home = &self.sandbox.workspace.home;
        if path.parent() == Some(home) && (!path.exists() || self.holds_own_files(path)) {
            let mut hint =
                "Nothing can be made in the home directory itself. If the program only needs a place \
                            for files of its own, run it with HOME=$TMPDIR."
                    .to_owned();
            match path.extension().is_some_and(|extension| extension == "lock") || self.holds_own_files(path)
            {
                true => hint += " Else ask the user to run it.",
                false => hint += &format!(" Else {}. It must exist first.", self.grant("write", path)),
            }
            return Denial::new(DenialKind::Write, path.display(), hint);
        }
        // A grant needs a path that exists, but neither the home directory nor wardsh's is ever the advice.
        let is_too_wide = |parent: &Path| home.starts_with(parent) || self.holds_own_files(parent);
        let directory = path.parent().filter(|parent| !path.exists() && !is_too_wide(parent));
        let mut hint = self.grant_hint("write", directory.unwrap_or(path));
        if directory.is_none() && !path.exists() {
            hint += " It must exist first.";
        }
        let mut searched =
            self.sandbox.workspace.environment.get("PATH").into_iter().flat_map(std::env::split_paths);
        if path.starts_with(home) && searched.any(|entry| path.parent() == Some(&entry)) {
            hint += " That directory is on PATH, so what is put there later runs outside the sandbox.";
        }
        if !path.starts_with(home) && SYSTEM_PREFIXES.iter().any(|prefix| path.starts_with(prefix)) {
            hint += " To install packages, use a virtual environment in the workspace, or, in a \
                     throw-away container, `--profile container`.";
        }
        Denial::new(DenialKind::Write, path.display(), hint)
    }

    pub(super) fn grant_hint(&self, access: &str, path: &Path) -> String {
        let workspace = &self.sandbox.workspace;
        let is_own = is_within_any(path, &workspace.own_files) && !path.starts_with(&workspace.root)
            || path.starts_with(spare_directory(nix::unistd::geteuid().as_raw()));
        if is_own {
            return "These are wardsh's own files, which no command may use. Ask the user to run `wardsh` \
                    outside the sandbox."
                .into();
        }
        if workspace.open_repository().is_some_and(|top| path.starts_with(top)) {
            return WHOLE_REPOSITORY.into();
        }
        let grant = self.grant(access, path);
        match self.sandbox.enclosing_repository().filter(|root| path.starts_with(root)) {
            Some(root) => format!("{} Or {grant}.", subdirectory_hint(root)),
            None if access == "read" => format!("Ask the user to copy it into the workspace, or {grant}."),
            None => format!("Use $TMPDIR or another granted directory, or {grant}."),
        }
    }

    fn holds_own_files(&self, directory: &Path) -> bool {
        let workspace = &self.sandbox.workspace;
        workspace.own_files.iter().chain([&workspace.cache]).any(|own| own.starts_with(directory))
    }

    fn grant(&self, access: &str, path: &Path) -> String {
        let shown = match path.strip_prefix(&self.sandbox.workspace.home) {
            Ok(rest) => Path::new("~").join(rest),
            Err(_) => path.to_owned(),
        };
        let quoted = toml::Value::from(shown.to_string_lossy().as_ref());
        format!("add `{access} = [{quoted}]` under `[files]` in the profile")
    }
}

impl Sandbox<'_> {
    /// The top of the repository that the workspace is only a part of, if commands cannot read its `.git`.
    pub(super) fn enclosing_repository(&self) -> Option<&Path> {
        match &self.workspace.enclosing {
            Enclosing::Closed(top) if !self.grants.can_read(&top.join(".git")) => Some(top),
            _ => None,
        }
    }

    /// Why git would fail in this workspace, if it would.
    pub(crate) fn repository_advice(&self) -> Option<String> {
        self.enclosing_repository().map(subdirectory_hint)
    }
}

pub(super) fn subdirectory_hint(root: &Path) -> String {
    format!(
        "The workspace is only a subdirectory of this git repository, so git and the other files are out of reach. \
         Start wardsh at its root, or pass `--workspace {}`.",
        shell_words::quote(&root.to_string_lossy())
    )
}

pub(super) fn missing_terminal() -> Denial {
    let hint = "A program wanted a terminal or an editor, and there is none. Give the input in \
                the command: for git, `-m MESSAGE`, `--no-edit` or GIT_EDITOR=true. Plain `wardsh` gives a person one.";
    Denial::new(DenialKind::Read, "/dev/tty", hint)
}

pub(super) fn unlisted_parent() -> Denial {
    let hint = "bun lists every directory above the workspace, which the sandbox does not allow. Run the script with `npm run`.";
    Denial::new(DenialKind::Read, "/", hint)
}

pub(super) fn no_udp() -> Denial {
    let hint = "The `basic` tier has no UDP, which Gradle needs to start. Use the `full` tier; `wardsh doctor` says whether \
                this machine has it.";
    Denial::new(DenialKind::Network, "a UDP port", hint)
}
