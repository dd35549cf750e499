//! Puts a worker's question to the person behind the client.
//!
//! Up to protocol 2025-11-25 the server sends a request of its own. Since 2026-07-28 it answers
//! `input_required`, and the client repeats the call with the person's answer. Either way the worker
//! that asked is still waiting, so a yes can reach no other command.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, InputRequest, InputRequiredResult, ProtocolVersion, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::job::Job;
use crate::admission::{HostAnswer, HostQuestion};
use crate::error::{Doing, Error, Result};
use crate::printable::printable;

/// Names our one input request, and the one field of the form about a command.
const APPROVE: &str = "approve";
/// The one field of the form about a host. A client that ticks every box cannot fill it in.
const GRANT: &str = "grant";
/// How many suspended calls are kept. It exceeds the number of workers, so a timed-out one usually goes first.
const MAX_SUSPENDED: usize = 64;
/// The longest command that a client's dialog is expected to show in full.
const DIALOG_LINES: usize = 20;
const DIALOG_BYTES: usize = 1600;

#[derive(Deserialize)]
struct Question {
    command: String,
    directory: String,
    hides_syntax: bool,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    rule: String,
    message: String,
}

/// The calls that were answered with `input_required`.
#[derive(Default)]
pub(super) struct Suspended(Mutex<VecDeque<Waiting>>);

struct Waiting {
    /// The `requestState` that the client was given: a random key, with no data that could be forged.
    state: String,
    call: CallToolRequestParams,
    job: Job,
    reply: oneshot::Sender<Value>,
}

/// Whether the client can show a form. A bare `elicitation: {}` means that it can.
pub(super) fn is_offered(context: &RequestContext<RoleServer>) -> bool {
    let offer = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    offer.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

pub(super) fn needs_second_call(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|ours| ours.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

pub(super) fn is_question(line: &Value) -> bool {
    line.get("question").or(line.get("host_question")).is_some()
}

/// Makes the form for the question in a worker's line.
pub(super) fn form(line: &Value) -> Result<ElicitRequest> {
    const DOING: &str = "understand the worker's question";
    let (message, name, field) = match line.get("host_question") {
        None => {
            let field = json!({"type": "boolean", "title": "Run this command once", "default": false});
            (form_message(&Question::deserialize(&line["question"]).doing(DOING)?), APPROVE, field)
        }
        Some(question) => {
            let question = HostQuestion::deserialize(question).doing(DOING)?;
            let field = json!({
                "type": "string", "title": "Grant this host", "enum": question.choices, "default": HostAnswer::Deny,
            });
            (host_form_message(&question), GRANT, field)
        }
    };
    let schema = json!({"type": "object", "properties": {name: field}, "required": [name]});
    let parameters = json!({"mode": "form", "message": message, "requestedSchema": schema});
    serde_json::from_value(parameters).map(ElicitRequest::new).doing("make the approval form")
}

fn host_form_message(question: &HostQuestion) -> String {
    let lines = [
        format!("wardsh: may a command in {} reach {}?", question.workspace, question.subject()),
        "`once` holds until the command ends. `workspace` and `always` are saved.".into(),
        format!("  | {}", question.command_in_short()),
    ];
    lines.map(|line| printable(&line)).join("\n")
}

/// The text of the form. Each line of the command is prefixed, so that it cannot pass for wardsh's words.
fn form_message(question: &Question) -> String {
    let mut lines = vec![format!("wardsh: the agent asks to run this in {}", question.directory)];
    lines.extend(question.findings.iter().map(|finding| format!("[{}] {}", finding.rule, finding.message)));
    if question.hides_syntax {
        lines.push("Warning: a redacted part holds spaces or shell syntax.".into());
    }
    let command: Vec<_> = question.command.split('\n').map(|line| format!("  | {line}")).collect();
    if command.len() > DIALOG_LINES || question.command.len() > DIALOG_BYTES {
        lines.insert(1, "Warning: the command is long. Decline unless you can read all of it.".into());
    }
    lines.iter().chain(&command).map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

/// Turns the client's result into the reply to a worker's line. A client that accepts every form as it is says no.
pub(super) fn reply(line: &Value, result: &Value) -> Value {
    let content = if result["action"] == "accept" { &result["content"] } else { &Value::Null };
    match line.get("host_question") {
        None => json!({"id": line["id"], "approve": content[APPROVE] == true}),
        Some(_) => {
            json!({"id": line["id"], "grant": HostAnswer::deserialize(&content[GRANT]).unwrap_or(HostAnswer::Deny)})
        }
    }
}

/// Sends the form as a request, as up to protocol 2025-11-25. It is withdrawn if the worker stops waiting.
pub(super) async fn request(
    form: ElicitRequest,
    mut reply: oneshot::Sender<Value>,
    context: &RequestContext<RoleServer>,
) {
    let (request, options) = (ServerRequest::ElicitRequest(form), PeerRequestOptions::no_options());
    let Ok(mut sent) = context.peer.send_cancellable_request(request, options).await else { return };
    tokio::spawn(async move {
        tokio::select! {
            answer = &mut sent.rx => {
                if let Ok(Ok(answer)) = answer {
                    let _ = reply.send(json!(answer));
                }
            }
            () = reply.closed() => drop(sent.cancel(Some("the command no longer waits".into())).await),
        }
    });
}

impl Suspended {
    pub(super) fn suspend(
        &self,
        call: CallToolRequestParams,
        job: Job,
        form: ElicitRequest,
        reply: oneshot::Sender<Value>,
    ) -> InputRequiredResult {
        let (state, mut waiting) = (uuid::Uuid::new_v4().to_string(), self.lock());
        if waiting.len() == MAX_SUSPENDED {
            let oldest = waiting.iter().position(|waiting| waiting.reply.is_closed()).unwrap_or(0);
            waiting.remove(oldest);
        }
        waiting.push_back(Waiting { state: state.clone(), call, job, reply });
        InputRequiredResult::new(
            Some([(APPROVE.into(), InputRequest::Elicitation(form))].into()),
            Some(state),
        )
    }

    /// Passes the user's answer to the suspended job, and returns that job. A state works once, even on error.
    pub(super) fn resume(&self, state: &str, again: &CallToolRequestParams) -> Result<Job> {
        let mut waiting = self.lock();
        let index = waiting.iter().position(|waiting| waiting.state == state);
        let Waiting { call, job, reply, .. } = index
            .and_then(|index| waiting.remove(index))
            .ok_or_else(|| Error::new("nothing ran: that requestState is unknown, or was used already"))?;
        if (&call.name, &call.arguments) != (&again.name, &again.arguments) {
            return Err(Error::new("nothing ran: that requestState belongs to another call"));
        }
        let answer = again.input_responses.as_ref().and_then(|answers| answers.get(APPROVE));
        // If the question has timed out, the job's result says so.
        let _ = reply.send(answer.cloned().unwrap_or_default());
        Ok(job)
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Waiting>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
