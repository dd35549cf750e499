//! `wardsh command test|explain`: a verdict in the form that hol-guard's callers read.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{Doing, Error, Result};
use crate::frontend::options::Options;
use crate::frontend::report;
use crate::policy::{Decision, Finding, Verdict, catalogue};
use crate::request::Request;
use crate::session::{Check, Session};

const SCHEMA_VERSION: u32 = 2;
/// The exit status when wardsh fails. Any verdict, even a refusal, exits with 0.
const EXIT_NO_VERDICT: u8 = 2;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Both give the same verdict
    #[arg(value_parser = ["test", "explain"])]
    mode: String,
    /// A command in bash syntax, as one word
    command: String,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

/// Whether wardsh was started under the name `hol-guard`, through a link.
pub(super) fn is_named(words: &[OsString]) -> bool {
    words.first().and_then(|name| Path::new(name).file_name()).is_some_and(|name| name == "hol-guard")
}

pub(super) fn main(arguments: Arguments) -> Result<u8> {
    if arguments.command.trim().is_empty() {
        return Err(Error::new("the command is empty"));
    }
    let config = arguments.options.config()?;
    let request = Request::new(arguments.command);
    let call = Call::new(&config, &request)?;
    let verdict = Session::check(&call, Check::TextOnly)?;
    match arguments.json {
        true => report::json(&answer(&arguments.mode, &call.masked_command(), &verdict)),
        false => report::verdict(&mut crate::stdio::stdout(), &call, &verdict),
    }
    .doing("print the verdict")?;
    Ok(0)
}

pub(super) fn fail(error: &Error) -> u8 {
    report::error(error);
    EXIT_NO_VERDICT
}

fn answer(mode: &str, command: &str, verdict: &Verdict) -> Value {
    let refusals: Vec<_> =
        verdict.findings.iter().filter(|found| found.decision != Decision::Allow).collect();
    let strictest = refusals.first();
    let reason = strictest.map_or("no harm was found", |finding| &finding.message);
    let mut risk_classes: Vec<_> = refusals.iter().map(|finding| risk_class(finding)).collect();
    risk_classes.sort_unstable();
    risk_classes.dedup();
    json!({
        "schema_version": SCHEMA_VERSION,
        "mode": mode,
        "command": command,
        // hol-guard has no such key, yet PraisonAI's policy reads nothing else.
        "decision": verdict.decision,
        "minimum_action": verdict.decision,
        "status": if strictest.is_some() { "review" } else { "no_match" },
        "classification": {
            "matched": strictest.is_some(),
            "explicitly_benign": verdict.decision == Decision::Allow,
            "action_class": strictest.map(|finding| category(finding)),
            "reason": reason,
            "normalized_command": command.trim(),
            "wrapper_chain": [],
        },
        "controlling_rule_id": strictest.map(|finding| &finding.rule),
        "risk_classes": risk_classes,
        "rules": refusals.iter().map(|finding| rule(finding)).collect::<Vec<_>>(),
        "signals": [],
        "extensions": [],
        "command_model": null,
        "trace": [{"step": "wardsh", "result": verdict.decision, "detail": reason}],
        "policy_evaluation": "not_run",
        "side_effects": "none",
    })
}

fn rule(finding: &Finding) -> Value {
    json!({
        "rule_id": finding.rule,
        "severity": if finding.decision == Decision::Block { "critical" } else { "high" },
        "risk_classes": [risk_class(finding)],
        "action_class": category(finding),
        "reason": finding.message,
        "safer_alternatives": [finding.hint],
    })
}

/// The category of the finding's rule, or `profile` for call policies and custom rules, which the catalogue
/// lacks.
fn category(finding: &Finding) -> &'static str {
    catalogue::rules().find(|rule| rule.id == finding.rule).map_or("profile", |rule| rule.category)
}

/// The hol-guard risk class that is nearest to the finding.
fn risk_class(finding: &Finding) -> &'static str {
    match (category(finding), finding.rule.as_str()) {
        (_, "print-secret") => "local_secret_read",
        (_, "send-private-data") => "data_flow_exfiltration",
        ("secrets", _) | (_, "secret-in-command" | "canary-in-command") => "credential_exfiltration",
        ("opaque", _) | (_, "run-decoded") => "encoded_execution",
        (_, "open-tunnel" | "publish-package") => "network_egress",
        ("remote-code", _) => "remote_execution",
        ("privilege", _) | (_, "open-cloud-access") => "permission_change",
        ("input" | "allow-list" | "persistence" | "profile", _) => "policy_bypass",
        _ => "destructive_shell",
    }
}
