//! What a caller asks for. Nothing here can widen the profile or the workspace.

use crate::profile::{Profile, Time};

const DEFAULT_TOOL: &str = "run_shell";

/// One command to judge or run.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub(crate) text: Vec<u8>,
    /// `$0`, `$1` and so on; empty for a plain command.
    pub(crate) arguments: Vec<String>,
    /// Whether the text was read from the file that `$0` names.
    pub(crate) is_script: bool,
    /// That file's path, with links resolved.
    pub(crate) real_script: Option<std::path::PathBuf>,
    /// Options for bash itself, such as `-e` or `-o pipefail`.
    pub(crate) shell_options: Vec<String>,
    /// Descriptors of wardsh that the command keeps under their numbers, such as make's jobserver.
    pub(crate) descriptors: Vec<std::os::fd::RawFd>,
    pub(crate) tool: Option<String>,
    pub(crate) prompt: Option<String>,
    /// Replaces the profile's timeout.
    pub(crate) timeout: Option<Time>,
    /// The agent does not wait for the command. In a named session it then has no timeout.
    pub(crate) is_in_background: bool,
    /// For a call to another tool that is only checked: its other arguments, as JSON.
    pub(crate) tool_arguments: Option<String>,
    /// For a call that is only checked: where the command would start.
    pub(crate) directory: Option<String>,
}

impl Request {
    /// A command in bash syntax.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A program and its arguments, which no shell expansion touches.
    pub fn argv<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> Self {
        let quoted = words.into_iter().enumerate().map(|(index, word)| {
            let quoted = shell_words::quote(word.as_ref());
            // Left bare, `time` would be a keyword and `{a,b}` two words.
            let is_special = index == 0 || quoted.contains(['{', '!']);
            if is_special && !quoted.starts_with('\'') { format!("'{quoted}'") } else { quoted.into_owned() }
        });
        Self::new(quoted.collect::<Vec<_>>().join(" "))
    }

    /// Names the tool that the agent called, for the profile's `[calls]`. The default is `run_shell`.
    #[must_use]
    pub fn tool(self, name: impl Into<String>) -> Self {
        Self { tool: Some(name.into()), ..self }
    }

    /// Gives the user's own request, for the judge and the approver.
    #[must_use]
    pub fn prompt(self, text: impl Into<String>) -> Self {
        Self { prompt: Some(text.into()), ..self }
    }

    /// Ends the command after this long, in place of the profile's timeout.
    #[must_use]
    pub fn timeout(self, timeout: std::time::Duration) -> Self {
        Self { timeout: Some(Time(Some(timeout))), ..self }
    }

    /// The timeout that holds for this command.
    pub(crate) fn timeout_under(&self, profile: &Profile) -> Time {
        self.timeout.unwrap_or(profile.settings.timeout)
    }

    /// How long the command may run, once it is known whether it `is_in_session`. Only a session watches over an
    /// endless command, and ends it with the agent.
    pub(crate) fn time_limit(&self, profile: &Profile, is_in_session: bool) -> Option<std::time::Duration> {
        self.timeout_under(profile).0.filter(|_| !(self.is_in_background && is_in_session))
    }

    /// The script's arguments and the tool's other arguments. They are searched for secrets as the command
    /// is.
    pub(crate) fn all_arguments(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().chain(&self.tool_arguments).map(String::as_str)
    }

    /// Whether the text is only white space. False for an overlong one, whose end was not read.
    pub(crate) fn is_blank(&self) -> bool {
        self.text.len() <= crate::syntax::MAX_COMMAND_BYTES && self.text.trim_ascii().is_empty()
    }

    pub(crate) fn tool_name(&self) -> &str {
        self.tool.as_deref().unwrap_or(DEFAULT_TOOL)
    }
}

impl From<&str> for Request {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}
