//! Asks one program questions, and notes the answers as lines of text.

use std::collections::BTreeSet;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::{Scratch, stdout, with_input};

/// Callers branch on the values of these fields. Of the others, only the type is a fact.
const ENUMERATED: &[&str] = &[
    "answer",
    "by",
    "decision",
    "event",
    "hookEventName",
    "kind",
    "minimum_action",
    "permissionDecision",
    "rule",
    "status",
    "tier",
    "version",
];

pub struct Survey {
    pub scratch: Scratch,
    pub facts: BTreeSet<String>,
    program: String,
}

impl Survey {
    pub fn of(program: &str) -> Self {
        Self { scratch: Scratch::new(), facts: BTreeSet::new(), program: program.to_owned() }
    }

    pub fn note(&mut self, fact: String) {
        self.facts.insert(fact);
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.scratch.program(&self.program);
        command.args(shell_words::split(line).unwrap());
        command
    }

    pub fn ask(&self, line: &str, input: &str) -> Output {
        with_input(&mut self.command(line), input)
    }

    /// Notes the exit code, and the fields of each line of JSON that is printed.
    pub fn answer(&mut self, subject: &str, line: &str, input: &str) {
        let output = self.ask(line, input);
        self.note(format!("{subject}: exits with {}", output.status.code().unwrap_or(-1)));
        for object in stdout(&output).lines().filter_map(|line| line.parse::<Value>().ok()) {
            self.fields(&format!("{subject}: "), &object);
        }
    }

    pub fn fields(&mut self, path: &str, value: &Value) {
        let is_enumerated = path.rsplit('.').next().is_some_and(|name| ENUMERATED.contains(&name));
        let what = match value {
            Value::Object(fields) => {
                return fields.iter().for_each(|(name, inner)| self.fields(&format!("{path}.{name}"), inner));
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.fields(&format!("{path}[]"), item));
                "a list"
            }
            _ if is_enumerated => &value.to_string(),
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(number) if number.is_f64() => "a fraction",
            Value::Number(_) => "an integer",
            Value::String(_) => "a string",
        };
        self.note(format!("{path} is {what}"));
    }

    /// Notes every value, apart from prose.
    pub fn values(&mut self, path: &str, value: &Value) {
        match value {
            Value::Object(fields) => (fields.iter())
                .filter(|(name, _)| !["description", "title"].contains(&name.as_str()))
                .for_each(|(name, inner)| self.values(&format!("{path}.{name}"), inner)),
            Value::Array(items) => items.iter().for_each(|item| self.values(&format!("{path}[]"), item)),
            _ => self.note(format!("{path} = {value}")),
        }
    }
}
