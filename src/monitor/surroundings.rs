//! Answers the exec gate's questions about a starting program, from the files as they are now.

use std::cell::RefCell;
use std::path::Path;

use crate::git::Ignored;
use crate::git::Invocation;
use crate::paths::is_within_any;
use crate::policy::gate::{GitTarget, Push, Surroundings};
use crate::profile::Workspace;
use crate::sandbox::Plan;
use crate::supervisor::Exec;

pub(super) struct StartingProgram<'a> {
    pub(super) exec: &'a Exec<'a>,
    pub(super) workspace: &'a Workspace,
    pub(super) plan: &'a Plan,
    pub(super) ignored: &'a RefCell<Ignored>,
}

impl Surroundings for StartingProgram<'_> {
    fn words(&self) -> &[String] {
        &self.exec.words
    }

    fn directory(&self) -> &Path {
        &self.exec.directory
    }

    fn is_started_by_git(&self) -> bool {
        self.exec.has_ancestor("git")
    }

    fn push(&self) -> Option<Push> {
        let words = &self.exec.words;
        let is_git = words.first()?.rsplit('/').next()?.starts_with("git");
        let variables = (is_git && words.iter().any(|word| word.ends_with("push")))
            .then(|| self.exec.variables().unwrap_or_default())?;
        let git = Invocation::new(words, &self.exec.directory, &variables, self.exec.view());
        (git.subcommand == "push")
            .then(|| if git.is_forced_by_settings() { Push::ForcedBySettings } else { Push::AsWritten })
    }

    fn is_same_file(&self, one: &Path, other: &Path) -> bool {
        let view = self.exec.view();
        view.real_path(one).is_ok_and(|real| view.real_path(other) == Ok(real))
    }

    fn is_disposable(&self, path: &Path) -> bool {
        match path.strip_prefix(&self.workspace.root) {
            Ok(inside) => {
                inside.parent().is_some_and(|parent| self.ignored.borrow_mut().has_directory(parent))
            }
            Err(_) => {
                let holds_own =
                    self.workspace.root.starts_with(path) || self.workspace.home.starts_with(path);
                !holds_own && is_within_any(path, &self.plan.temporary)
            }
        }
    }

    fn is_git_target_disposable(&self, target: GitTarget) -> bool {
        let Ok(variables) = self.exec.variables() else { return false };
        let git = Invocation::new(&self.exec.words, &self.exec.directory, &variables, self.exec.view());
        let is_disposable = |directory: &Path| self.is_disposable(&directory.join("HEAD"));
        match (git.repository(), target) {
            (Err(_), _) | (Ok(None), GitTarget::Remote) => false,
            (Ok(None), _) => is_disposable(git.directory()),
            (Ok(Some(repository)), GitTarget::WorkTree) => is_disposable(&repository.work_tree),
            (Ok(Some(repository)), GitTarget::Repository) => is_disposable(&repository.common_directory),
            // A disposable clone can still push to a server, or to the user's own repository.
            (Ok(Some(repository)), GitTarget::Remote) => {
                is_disposable(&repository.common_directory)
                    && git
                        .local_destinations(&repository)
                        .is_some_and(|all| all.iter().all(|path| is_disposable(path)))
            }
        }
    }
}
