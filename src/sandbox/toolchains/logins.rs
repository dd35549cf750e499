//! Finds the login that a tool lacks because wardsh left it out of the tool's settings.

use super::copies::locate;
use super::table::TOOLS;
use crate::paths::read_small;
use crate::sandbox::Sandbox;

/// What tools print if a registry wants a login.
pub(in crate::sandbox) fn login_messages() -> impl Iterator<Item = &'static &'static str> {
    TOOLS.iter().flat_map(|tool| tool.wants_login)
}

impl Sandbox<'_> {
    /// The closed file or the cleaned variable that has a login for the tool that printed `line`.
    pub(in crate::sandbox) fn withheld_login(&self, line: &str) -> Option<String> {
        let tool = TOOLS.iter().find(|tool| tool.wants_login.iter().any(|message| line.contains(message)))?;
        let variable = tool.inherits.iter().find(|name| {
            !self.workspace.environment.contains_key(**name)
                && std::env::var(name).is_ok_and(|it| has_login(&it))
        });
        let sources = tool.settings.iter().flat_map(|settings| settings.sources);
        let mut closed = (sources.filter_map(|source| locate(source, self.workspace)?.canonicalize().ok()))
            .filter(|file| !self.grants.can_read(file));
        variable.map(|name| format!("${name}")).or_else(|| {
            closed
                .find(|file| read_small(file).is_some_and(|text| has_login(&String::from_utf8_lossy(&text))))
                .map(|file| file.display().to_string())
        })
    }
}

/// Whether settings have one of npm's keys for a login, or a URL with one.
fn has_login(text: &str) -> bool {
    let mut authorities = text.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ', '\n']).next());
    text.contains("_auth") || text.contains("_password") || authorities.any(|it| it.contains('@'))
}
