//! Writes a settings file anew from the settings that may stay. Comments, and what cannot be parsed, go.

use std::collections::BTreeMap;

use roxmltree::Node;
use toml::{Table, Value};

use super::secrets::{cleaned, cleaned_value};
use crate::sandbox::Variables;

/// Settings that name a file of trusted certificates.
const CERTIFICATE_NAMES: &[&str] = &["cafile", "cert"];
/// The properties of build tools. Users name the others themselves, so the name does not tell a secret.
const TOOL_PROPERTIES: &[&str] =
    &["org.gradle.", "kotlin.", "android.use", "maven.compiler.", "project.build."];

#[derive(Clone, Copy)]
pub(super) enum Format {
    Npmrc,
    /// As Python's configparser reads it.
    Ini,
    Toml,
    /// Java's properties.
    Properties,
    /// With the children of the root element that stay.
    Xml(&'static [&'static str]),
}

pub(super) struct Cleaner<'a> {
    /// The variables that commands get.
    pub(super) environment: &'a Variables,
    /// The files of trusted certificates that the settings name.
    pub(super) certificates: Vec<String>,
}

impl Cleaner<'_> {
    /// One file with the settings of all `texts`, of which later ones override earlier ones.
    pub(super) fn clean(&mut self, format: Format, texts: &[String]) -> String {
        match format {
            Format::Npmrc => {
                texts.iter().flat_map(|text| text.lines()).filter_map(|line| self.npmrc_line(line)).collect()
            }
            Format::Ini => self.ini(texts),
            Format::Toml => toml(texts),
            Format::Properties => texts.iter().map(|text| properties(text)).collect(),
            Format::Xml(kept) => texts.last().and_then(|text| xml(text, kept)).unwrap_or_else(unreadable),
        }
    }

    fn setting(&mut self, name: &str, value: &str) -> Option<String> {
        let value = cleaned(name, value)?;
        if CERTIFICATE_NAMES.contains(&name) {
            self.certificates.push(value.trim_matches(['"', '\'']).into());
        }
        Some(value)
    }

    fn npmrc_line(&mut self, line: &str) -> Option<String> {
        let (name, value) = line.split_once('=').unwrap_or((line, "true"));
        let (name, value) = (name.trim(), value.trim());
        if name.is_empty() || name.starts_with(['#', ';']) || name.contains(char::is_whitespace) {
            return None;
        }
        let value = match value.chars().next().filter(|first| "\"'".contains(*first)) {
            Some(quote) => &value[..=value.rfind(quote)?],
            // Cut at a `#` in its password, a URL would keep the start of that.
            None if value.contains("://") => value.split_whitespace().next()?,
            None => value.split([';', '#']).next()?.trim_end(),
        };
        let variable = value.trim_matches('"').strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let value = match variable {
            // The operator passes this secret on purpose.
            Some(variable) if self.environment.contains_key(variable) => value.into(),
            // The login for one registry.
            _ if name.starts_with("//") => return None,
            _ if name.ends_with(":registry") => cleaned_value(value)?,
            _ => self.setting(name, value)?,
        };
        Some(format!("{name}={value}\n"))
    }

    fn ini(&mut self, texts: &[String]) -> String {
        let mut sections: BTreeMap<&str, BTreeMap<String, Vec<&str>>> = BTreeMap::new();
        for text in texts {
            // The setting that a line with a deeper indent continues.
            let (mut section, mut open) = (None, None::<(String, usize)>);
            for line in text.lines() {
                let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
                if content.is_empty() || content.starts_with(['#', ';']) {
                    continue;
                }
                let settings = section.map(|name| sections.entry(name).or_default());
                if let Some((name, _)) = open.as_ref().filter(|(_, first)| indent > *first) {
                    settings
                        .and_then(|all| all.get_mut(name))
                        .into_iter()
                        .for_each(|lines| lines.push(content));
                } else if let Some((name, _)) =
                    content.strip_prefix('[').and_then(|rest| rest.split_once(']'))
                {
                    (section, open) = (Some(name), None);
                } else if let (Some(settings), Some((name, value))) =
                    (settings, content.split_once(['=', ':']))
                {
                    let name = name.trim().to_lowercase().replace('_', "-");
                    settings.insert(name.clone(), vec![value.trim()]);
                    open = Some((name, indent));
                }
            }
        }
        let mut result = String::new();
        for (section, settings) in sections {
            result += &format!("[{section}]\n");
            for (name, lines) in settings {
                let lines =
                    lines.iter().map(|line| self.setting(&name, line.split(" #").next().unwrap_or(line)));
                let lines: Vec<String> = lines.flatten().collect();
                if !lines.concat().is_empty() {
                    result += &format!("{name} = {}\n", lines.join("\n    "));
                }
            }
        }
        result
    }
}

/// Text that no tool can parse, so that it fails as it would on the user's file.
fn unreadable() -> String {
    "wardsh could not parse the user's own settings file, of which this is the copy\n".into()
}

fn toml(texts: &[String]) -> String {
    fn clean(name: &str, value: Value) -> Option<Value> {
        // Tables such as `config-settings` hold names that the user chose.
        cleaned(name, "")?;
        Some(match value {
            Value::String(text) => cleaned(name, &text)?.into(),
            Value::Array(items) => {
                Value::Array(items.into_iter().filter_map(|item| clean(name, item)).collect())
            }
            Value::Table(table) => Value::Table(clean_table(table)),
            plain => plain,
        })
    }
    fn clean_table(table: Table) -> Table {
        table.into_iter().filter_map(|(name, value)| clean(&name, value).map(|value| (name, value))).collect()
    }
    /// As uv does it: the items of a later list come first.
    fn merge(base: &mut Table, top: Table) {
        for (name, value) in top {
            match (base.get_mut(&name), value) {
                (Some(Value::Table(base)), Value::Table(top)) => merge(base, top),
                (Some(Value::Array(base)), Value::Array(top)) => drop(base.splice(..0, top)),
                (_, value) => drop(base.insert(name, value)),
            }
        }
    }
    let mut all = Table::new();
    for text in texts {
        let Ok(table) = text.parse() else { return unreadable() };
        merge(&mut all, clean_table(table));
    }
    all.to_string()
}

fn property(name: &str, value: &str) -> Option<String> {
    let is_known = TOOL_PROPERTIES.iter().any(|start| name.starts_with(start))
        && !name.starts_with("org.gradle.project.");
    let is_url = value.starts_with("http://") || value.starts_with("https://");
    let is_hook = name.to_ascii_lowercase().contains("hook");
    cleaned(name, value).filter(|_| is_known || is_url && !is_hook || ["true", "false"].contains(&value))
}

fn properties(text: &str) -> String {
    let (mut lines, mut result) = (text.lines().map(str::trim_start), String::new());
    while let Some(first) = lines.next() {
        if first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            line += lines.next().unwrap_or_default();
        }
        let Some((name, rest)) = line.split_once(['=', ':', ' ', '\t']) else { continue };
        let value =
            rest.trim().trim_start_matches(['=', ':']).trim_start().replace("\\:", ":").replace("\\/", "/");
        if let Some(value) = property(name, &value) {
            result += &format!("{name}={value}\n");
        }
    }
    result
}

fn xml(text: &str, kept: &[&str]) -> Option<String> {
    fn escaped(text: &str) -> String {
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
    }
    fn element(node: Node, is_kept: &dyn Fn(&str) -> bool) -> Option<String> {
        let name = node.tag_name().name();
        let mut attributes = String::new();
        for attribute in node.attributes().filter(|attribute| attribute.namespace().is_none()) {
            attributes +=
                &format!(" {}=\"{}\"", attribute.name(), escaped(&cleaned_value(attribute.value())?));
        }
        let content: String = if node.children().any(|child| child.is_element())
            || node.parent_element().is_none()
        {
            let children =
                node.children().filter(|child| child.is_element() && is_kept(child.tag_name().name()));
            children.filter_map(|child| element(child, &|_| true)).collect()
        } else {
            let text: String =
                node.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
            let is_property = node.parent_element().is_some_and(|parent| parent.has_tag_name("properties"));
            escaped(&if is_property { property(name, text.trim()) } else { cleaned(name, text.trim()) }?)
        };
        Some(format!("<{name}{attributes}>{content}</{name}>\n"))
    }
    let document = roxmltree::Document::parse(text.trim_start()).ok()?;
    element(document.root_element(), &|name| kept.iter().any(|kept| kept.eq_ignore_ascii_case(name)))
}
