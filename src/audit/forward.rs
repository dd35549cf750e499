//! Sends a copy of a record to syslog or journald.

use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::Duration;

use super::record::Record;
use crate::error::{Doing, Error, Result};
use crate::policy::Decision;
use crate::profile::Workspace;
use crate::profile::oversight::{Audit, Forward};

/// The longest forwarded record. Syslog daemons commonly cut a message at 8 KiB.
const MAX_RECORD_BYTES: usize = 7900;
const MAX_WAIT: Duration = Duration::from_secs(1);
/// The syslog facility `authpriv`, whose messages ordinary users cannot read.
const FACILITY: u8 = 10;
const WARNING: u8 = 4;
const INFO: u8 = 6;

/// The socket to forward records to, if the profile forwards them.
pub(crate) fn socket(settings: &Audit, workspace: &Workspace) -> Option<PathBuf> {
    let usual = match settings.forward {
        Forward::None => return None,
        Forward::Syslog => "/dev/log",
        Forward::Journald => "/run/systemd/journal/socket",
    };
    Some(workspace.resolve(settings.socket.as_ref().map_or(usual, |socket| &socket.0)))
}

pub(super) fn send(record: Record, settings: &Audit, workspace: &Workspace) -> Result<()> {
    let Some(path) = socket(settings, workspace) else { return Ok(()) };
    let severity = if record.decision == Decision::Allow { INFO } else { WARNING };
    // The JSON has no raw line break, so it cannot start a field or a message of its own.
    let (head, tail) = match settings.forward {
        Forward::None | Forward::Syslog => {
            (format!("<{}>wardsh[{}]: ", FACILITY * 8 + severity, std::process::id()), "")
        }
        Forward::Journald => (
            format!("SYSLOG_IDENTIFIER=wardsh\nSYSLOG_FACILITY={FACILITY}\nPRIORITY={severity}\nMESSAGE="),
            "\n",
        ),
    };
    let is_only_copy = record.is_start() && !settings.file;
    let (json, has_whole_command) = record.into_short_json(MAX_RECORD_BYTES);
    if is_only_copy && !has_whole_command {
        return Err(Error::new("the command is too long for the log, which holds about 7,000 bytes of one"));
    }
    let message = format!("{head}{json}{tail}");
    let sent = UnixDatagram::unbound().and_then(|socket| {
        socket.set_write_timeout(Some(MAX_WAIT))?;
        socket.send_to(message.as_bytes(), &path)
    });
    sent.map(drop).doing(format_args!("forward the audit record to {path:?}"))
}
