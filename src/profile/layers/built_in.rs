//! The built-in profiles. `build/profiles.rs` turns `profiles/*.toml` into constants, so that no start parses
//! them.

use toml::{Table, Value};

/// A TOML value in a form that a `const` can hold.
enum Node {
    Text(&'static str),
    Integer(i64),
    Boolean(bool),
    List(&'static [Node]),
    Table(Entries),
}

type Entries = &'static [(&'static str, Node)];

const PROFILES: &[(&str, Entries)] = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    PROFILES.iter().map(|(name, _)| *name)
}

pub(super) fn table(name: &str) -> Option<Table> {
    PROFILES.iter().find(|(known, _)| *known == name).map(|(_, entries)| table_of(entries))
}

/// Reads a list of strings, such as `["files", "protect"]`, from one built-in profile, without its parents'
/// entries.
pub(super) fn list(name: &str, [section, key]: [&str; 2]) -> impl Iterator<Item = &'static str> + use<> {
    let get = |entries: Entries, key: &str| entries.iter().find(|entry| entry.0 == key).map(|entry| &entry.1);
    let profile = PROFILES.iter().find(|(known, _)| *known == name);
    let nodes = match profile.and_then(|(_, entries)| get(entries, section)) {
        Some(Node::Table(entries)) => get(entries, key),
        _ => None,
    };
    let nodes = if let Some(Node::List(nodes)) = nodes { *nodes } else { &[] };
    nodes.iter().filter_map(|node| if let Node::Text(text) = node { Some(*text) } else { None })
}

fn table_of(entries: Entries) -> Table {
    entries.iter().map(|(key, node)| (key.to_string(), value_of(node))).collect()
}

fn value_of(node: &Node) -> Value {
    match *node {
        Node::Text(text) => text.into(),
        Node::Integer(number) => number.into(),
        Node::Boolean(flag) => flag.into(),
        Node::List(nodes) => Value::Array(nodes.iter().map(value_of).collect()),
        Node::Table(entries) => table_of(entries).into(),
    }
}
