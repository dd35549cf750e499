//! The names that users write: subcommands, flags, rule ids, profile keys and MCP tools.

use serde_json::{Value, json};

use crate::facts::Survey;
use crate::support::{json, stdout};

/// What `--help` does not list, or not in full.
const ACCEPTED: &[&str] = &[
    "--version",
    "-V",
    "help run",
    "shell --json",
    "run --from-hook --ticket 0 --directory-fd 1 -- true",
    "--login --noprofile --norc -c true",
    "--profile read-only --workspace . --timeout 5m --allow-host example.com --tier basic --json -c true",
    "-lc true name argument",
    "-c -l true",
    "-aefnuvxCET +e -c true",
    "-o allexport -o errexit -o errtrace -o functrace -o noclobber -o noexec -c true",
    "-o noglob -o nounset -o pipefail -o verbose -o xtrace -c true",
    "profile --profile agent",
    "profile --profile read-only",
    "profile --profile container",
    "profile --profile ci",
    "profile --profile login",
    "profile --profile git-only",
    "profile --profile transfer-only",
];

/// The words that a key takes, beside the one in `stored/profile.toml`.
const CHOICES: &[(&str, &str)] = &[
    ("sandbox.tier", "auto full basic"),
    ("files.tmp", "private prefer-private shared"),
    ("output.secrets", "off redact mask hash block"),
    ("calls.secrets", "off flag review block"),
    ("approval.terminal", "auto always never"),
    ("judge.protocol", "jev openai"),
    ("judge.calls", "off review block"),
    ("judge.output", "off block"),
    ("audit.record", "none runs all"),
    ("audit.forward", "none syslog journald"),
    ("audit.max_size", "none 5MB 1GiB"),
    ("timeout", "none 500ms 2h"),
];

const PROFILE: &str = include_str!("stored/profile.toml");

pub fn survey(survey: &mut Survey) {
    flags(survey, "");
    for line in ACCEPTED {
        let status = survey.ask(line, "").status.code();
        survey.note(format!("wardsh {line}: exits with {}", status.unwrap_or(-1)));
    }
    rules(survey);
    profile_keys(survey);
    mcp_tools(survey);
}

fn flags(survey: &mut Survey, subcommand: &str) {
    let help = stdout(&survey.ask(&format!("{subcommand} -h"), ""));
    let (mut section, mut last_name) = ("", "");
    for line in help.lines() {
        let Some(entry) = line.strip_prefix("  ").map(str::trim_start) else {
            section = line;
            continue;
        };
        // A description is on the same line as its flag, or on the next.
        let is_description = line.starts_with("        ");
        if !is_description {
            last_name = entry.split("  ").next().unwrap();
        }
        let (name, value) = last_name.split_once(" <").map_or((last_name, ""), |(name, _)| (name, " VALUE"));
        match section {
            "Commands:" if name != "help" && !is_description => {
                flags(survey, &format!("{subcommand} {name}"))
            }
            "Options:" | "Arguments:" => {
                let name = if name.starts_with('-') { name } else { "ARGUMENT" };
                survey.note(format!("wardsh{subcommand} {name}{value}"));
                let choices = entry.split("[possible values: ").skip(1).flat_map(|rest| rest.split(", "));
                for choice in choices {
                    survey.note(format!("wardsh{subcommand} {name} takes {}", choice.trim_end_matches(']')));
                }
            }
            _ => {}
        }
    }
}

fn rules(survey: &mut Survey) {
    for rule in json(&survey.ask("rules --json", "")).as_array().unwrap() {
        survey.note(format!("rule {} is in {}", rule["id"], rule["category"]));
    }
}

fn profile_keys(survey: &mut Survey) {
    let effective = |survey: &Survey, profile: &str| {
        survey.scratch.write("tried.toml", profile);
        toml::from_str::<Value>(&stdout(&survey.ask("profile --profile tried.toml", ""))).unwrap()
    };
    survey.values("profile", &effective(survey, PROFILE));
    for (key, words) in CHOICES {
        let pointer = format!("/{}", key.replace('.', "/"));
        for word in words.split(' ') {
            let mut profile: Value = toml::from_str(PROFILE).unwrap();
            *profile.pointer_mut(&pointer).unwrap() = word.into();
            if effective(survey, &toml::to_string(&profile).unwrap()).pointer(&pointer).is_some() {
                survey.note(format!("profile.{key} takes {word}"));
            }
        }
    }
}

fn mcp_tools(survey: &mut Survey) {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}});
    let answer = json(&survey.ask("mcp --allow-undo", &format!("{request}\n")));
    for tool in answer["result"]["tools"].as_array().unwrap() {
        let subject = format!("mcp {}", tool["name"].as_str().unwrap());
        survey.values(&subject, tool);
        // One more would break every caller, so the list is a fact as a whole.
        survey.note(format!("{subject} requires {}", tool["inputSchema"]["required"]));
    }
}
