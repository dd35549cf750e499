//! `wardsh session`: lists named sessions with their jobs and ports, and stops one.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use crate::config::Config;
use crate::error::{Doing, Error, Result};
use crate::frontend::report;
use crate::output::Redactor;
use crate::printable::printable;
use crate::profile::{Profile, Setup, Tier};
use crate::session::{SessionDirectory, running_sessions};
use crate::supervisor::session::{Job, Port};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this workspace's sessions
    #[arg(long, value_name = "DIR", global = true)]
    workspace: Option<PathBuf>,
    /// Print the sessions as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// End a session and its jobs
    Stop { name: String },
}

#[derive(Serialize)]
struct Row {
    name: String,
    workspace: String,
    tier: Tier,
    jobs: Vec<Job>,
    ports: Vec<Port>,
}

pub(super) fn main(Arguments { action, workspace, json }: Arguments) -> Result<u8> {
    super::undo::check_is_outside("session")?;
    let profile = Profile::for_user()?;
    let mut sessions = running_sessions(&Setup::without_workspace(profile.clone())?.workspace)?;
    if let Some(named) = workspace {
        let real = named
            .canonicalize()
            .or_else(|_| std::path::absolute(&named))
            .doing(format_args!("find {named:?}"))?;
        sessions.retain(|it| *it.description.workspace == real);
    }
    if let Some(Action::Stop { name }) = &action {
        keep_named(&mut sessions, name)?;
    }
    let mut rows = sessions.iter().map(|it| row(it, &profile)).collect::<Result<Vec<_>>>()?;
    rows.sort_by(|one, other| (&one.workspace, &one.name).cmp(&(&other.workspace, &other.name)));
    if action.is_some() {
        sessions.iter().for_each(SessionDirectory::stop);
    }
    let verb = if action.is_some() { "stopped " } else { "" };
    let text = match &rows[..] {
        [] => "No session is running.\n".into(),
        rows => String::from_iter(rows.iter().map(|row| format!("{verb}{}", shown(row)))),
    };
    if json {
        report::json(&json!({"sessions": rows}))
    } else {
        crate::stdio::stdout().write_all(text.as_bytes())
    }
    .map(|()| 0)
    .doing("print the result")
}

/// Keeps the sessions of this name. Where several workspaces have one, that of the current directory is meant.
fn keep_named(sessions: &mut Vec<SessionDirectory>, name: &str) -> Result<()> {
    sessions.retain(|it| it.description.name == name);
    let current = std::env::current_dir().unwrap_or_default();
    let workspaces = || sessions.iter().map(|it| it.description.workspace.to_path_buf());
    let meant = match workspaces().filter(|it| current.starts_with(it)).max() {
        Some(nearest) => nearest,
        None if workspaces().min() != workspaces().max() => {
            return Err(Error::new(format!(
                "several workspaces have a session {name:?}; name one with --workspace"
            )));
        }
        None => workspaces().next().ok_or_else(|| {
            Error::new(format!("no session {name:?} is running; `wardsh session` lists them"))
        })?,
    };
    sessions.retain(|it| *it.description.workspace == meant);
    Ok(())
}

fn row(session: &SessionDirectory, profile: &Profile) -> Result<Row> {
    let description = &session.description;
    let redactor = redactor_for(&description.workspace, profile)?;
    let redacted = |job: Job| Job { command: redactor.redact(&job.command), ..job };
    Ok(Row {
        name: description.name.clone(),
        workspace: description.workspace.to_string_lossy().into_owned(),
        tier: description.tier,
        jobs: description.keeper.jobs().into_iter().map(redacted).collect(),
        ports: description.keeper.ports(&session.path),
    })
}

/// Knows the workspace's secrets too, unless it has been deleted.
fn redactor_for(workspace: &Path, profile: &Profile) -> Result<Redactor> {
    let setup = Setup::new(profile.clone(), Some(workspace))
        .or_else(|_| Setup::without_workspace(profile.clone()))?;
    Config::new(setup)?.output_redactor()
}

fn shown(row: &Row) -> String {
    const MAX_LETTERS: usize = 100;
    let mut text = format!("{}  {}  {}\n", printable(&row.name), row.tier, printable(&row.workspace));
    for Job { pid, command } in &row.jobs {
        text +=
            &format!("  job {pid}  {}\n", printable(&String::from_iter(command.chars().take(MAX_LETTERS))));
    }
    for Port { port, published } in &row.ports {
        let reach = if *published { format!("localhost:{port}") } else { "only inside the session".into() };
        text += &format!("  port {port}  {reach}\n");
    }
    text
}
