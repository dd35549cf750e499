//! Tells whether a change to a protected file can make an agent or an editor run something.
//!
//! Only what is known to be harmless passes: an unknown file or setting counts as running something.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::nested::runs_commands;
use crate::store::journal::StoredPath;

const EDITOR_SETTINGS: &[&str] = &[".vscode/settings.json", ".zed/settings.json"];
/// The starts of the editors' settings that only affect how text looks and is typed.
const HARMLESS_IN_EDITORS: &[&str] = &[
    "editor.font",
    "editor.tabSize",
    "editor.indentSize",
    "editor.insertSpaces",
    "editor.detectIndentation",
    "editor.rulers",
    "editor.wordWrap",
    "editor.line",
    "editor.minimap.",
    "editor.render",
    "editor.cursor",
    "editor.guides.",
    "editor.bracketPair",
    "editor.tokenColor",
    "editor.trimAutoWhitespace",
    "files.eol",
    "files.encoding",
    "files.trim",
    "files.insertFinalNewline",
    "files.exclude.",
    "files.watcherExclude.",
    "search.exclude.",
    "explorer.fileNesting.",
    "workbench.color",
    "workbench.iconTheme",
    "window.title",
    "cSpell.words",
    "cSpell.ignoreWords",
    "tab_size",
    "hard_tabs",
    "soft_wrap",
    "wrap_guides",
    "show_whitespaces",
    "buffer_font",
    "ui_font",
    "theme",
    "ensure_final_newline_on_save",
    "remove_trailing_whitespace_on_save",
    "file_scan_exclusions",
];
/// Whole names, in the agents' JSON files.
const HARMLESS_IN_AGENTS: &[&str] = &[
    "$schema",
    "model",
    "theme",
    "language",
    "includeCoAuthoredBy",
    "cleanupPeriodDays",
    "spinnerTipsEnabled",
];
/// Parts of the names of settings that restrain an agent, so that removing one can make something run.
const RESTRAINTS: &[&str] =
    &["hook", "permission", "allow", "approve", "trust", "sandbox", "deny", "disable", "exclude"];
/// Parts of the names of settings in which even a number can switch a program on, or be passed to one.
const SWITCHES: &[&str] = &["enable", "auto", "env", "command", "path", "server", "onsave", "on_save"];
/// Directories whose Markdown files are instructions for a model.
const INSTRUCTIONS: &[&str] = &["skills", "commands", "agents"];

/// The contents that a checkout may give one protected path.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub(crate) struct ExpectedChange {
    /// Absolute.
    pub(crate) path: StoredPath,
    /// Each content that the checkout may leave at the path. `None` stands for no file. If there is none,
    /// it was approved whatever it is.
    pub(crate) contents: Vec<Option<Vec<u8>>>,
    /// A content may be the target of a symbolic link.
    pub(crate) may_be_link: bool,
}

/// Whether changing the protected file at `path` from `old` to `new` can make something run. `None` means absent.
pub(crate) fn makes_something_run(path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
    if old == new {
        return false;
    }
    // The nearest directory with a dot is the agent's own, such as `.claude`.
    let is_dotted = |directory: &Path| {
        directory.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let kind = path.ancestors().find(|part| part.parent().is_some_and(is_dotted)).and_then(Path::file_name);
    let is_instruction = kind.is_some_and(|kind| INSTRUCTIONS.iter().any(|name| kind == *name));
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("md" | "txt") if is_instruction => {
            new.is_some_and(|new| runs_commands(new) || grants_or_restrains(new))
                || old.is_some_and(grants_or_restrains)
        }
        Some("md") if path.ends_with("README.md") => false,
        Some("json") => settings_make_something_run(path, old, new).unwrap_or(true),
        _ => true,
    }
}

/// Whether the front matter of instructions has hooks, permissions or servers.
fn grants_or_restrains(instructions: &[u8]) -> bool {
    let text = String::from_utf8_lossy(instructions).to_lowercase();
    let Some(rest) = text.trim_start_matches('\u{feff}').trim_start().strip_prefix("---") else {
        return false;
    };
    let front_matter = rest.lines().skip(1).take_while(|line| *line != "---");
    let mut keys = front_matter.filter_map(|line| Some(line.rsplit_once(':')?.0));
    keys.any(|key| key.contains("mcp") || RESTRAINTS.iter().any(|word| key.contains(word)))
}

/// `None` if either side is not JSON.
fn settings_make_something_run(path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> Option<bool> {
    let (before, after) = (settings(old)?, settings(new)?);
    let is_editor = EDITOR_SETTINGS.iter().any(|name| path.ends_with(name));
    let has = |name: &str, words: &[&str]| words.iter().any(|word| name.to_lowercase().contains(word));
    let is_harmless = |name: &str, value: &Value| match is_editor {
        true => {
            HARMLESS_IN_EDITORS.iter().any(|start| without_language(name).starts_with(start))
                || value.is_number() && !has(name, RESTRAINTS) && !has(name, SWITCHES)
        }
        false => HARMLESS_IN_AGENTS.contains(&name),
    };
    let mut set = after.iter().filter(|(name, value)| before.get(*name) != Some(value));
    let mut removed =
        before.iter().filter(|(name, value)| !after.contains_key(*name) && !is_harmless(name, value));
    // Taking one field from a task or a server changes how it runs. Taking the whole file does not.
    let is_plain_removal = is_editor || new.is_none();
    Some(
        set.any(|(name, value)| !is_harmless(name, value))
            || removed.any(|(name, _)| !is_plain_removal || has(name, RESTRAINTS)),
    )
}

/// A setting's name without the language that it is for, as in `[rust].editor.tabSize` or `languages.Rust.tab_size`.
fn without_language(name: &str) -> &str {
    let in_zed = || name.strip_prefix("languages.")?.split_once('.');
    name.strip_prefix('[')
        .and_then(|rest| rest.split_once("]."))
        .or_else(in_zed)
        .map_or(name, |(_, rest)| rest)
}

/// The values in a JSON file with comments, by their dotted names. `None` if two have one name.
fn settings(file: Option<&[u8]>) -> Option<BTreeMap<String, Value>> {
    let text = str::from_utf8(file.unwrap_or_default()).ok()?.trim_start_matches('\u{feff}');
    let root: Option<Value> = jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?;
    let (mut values, mut pending) = (BTreeMap::new(), Vec::from_iter(root.map(|root| (String::new(), root))));
    while let Some((name, value)) = pending.pop() {
        match value {
            Value::Object(fields) => {
                let dot = if name.is_empty() { "" } else { "." };
                pending.extend(fields.into_iter().map(|(key, value)| (format!("{name}{dot}{key}"), value)));
            }
            value => values.insert(name, value).is_none().then_some(())?,
        }
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_that_are_known_to_be_harmless_pass() {
        let (code, claude, skill) =
            (".vscode/settings.json", ".claude/settings.json", ".claude/skills/a/SKILL.md");
        let hooks = r#"{"hooks": {"Stop": [{"command": "x"}]}}"#;
        for (path, old, new, runs) in [
            (code, Some("1"), Some("2"), false),
            (code, None, Some("\u{feff}{\r\n// wide\r\n\"editor.fontFamily\": \"Mono\",\r\n}"), false),
            (
                code,
                Some(r#"{"a.path": "x"}"#),
                Some(r#"{"a.path": "x", "[go]": {"editor.insertSpaces": false}}"#),
                false,
            ),
            (code, Some(r#"{"a.path": "x"}"#), None, false),
            (code, None, Some(r#"{"python.defaultInterpreterPath": "./x"}"#), true),
            (code, None, Some(r#"{"chat.tools.autoApprove": 1}"#), true),
            (code, None, Some("{"), true),
            (".zed/settings.json", None, Some(r#"{"languages": {"C": {"hard_tabs": true}}}"#), false),
            (".zed/settings.json", None, Some(r#"{"lsp": {"c": {"binary": {"path": "x"}}}}"#), true),
            (".vscode/tasks.json", None, Some(r#"{"tasks": [{"command": "x"}]}"#), true),
            (".mcp.json", Some(r#"{"mcpServers": {"a": {"command": "x"}}}"#), None, false),
            (".mcp.json", None, Some(r#"{"mcpServers": {"a": {"command": "x"}}}"#), true),
            (claude, Some("{}"), Some(r#"{"model": "a"}"#), false),
            (claude, Some("{}"), Some(r#"{"env": {"A": 1}}"#), true),
            (claude, Some("{}"), Some(hooks), true),
            (claude, Some(hooks), None, true),
            (skill, None, Some("---\nname: a\n---\nBe brief."), false),
            (skill, Some("Be brief."), None, false),
            (skill, None, Some("Status: !`git status`"), true),
            (skill, None, Some("---\r\nallowed-tools: Bash\r\n---\r\nBe brief."), true),
            (skill, Some("---\nhooks:\n  Stop: x\n---\n"), None, true),
            (".claude/skills/a/run.sh", None, Some("true"), true),
            (".claude/hooks/notes.md", None, Some("true"), true),
        ] {
            let found = makes_something_run(
                &Path::new("/w").join(path),
                old.map(str::as_bytes),
                new.map(str::as_bytes),
            );
            assert_eq!(found, runs, "{path}: {old:?} to {new:?}");
        }
    }
}
