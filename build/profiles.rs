//! Turns `profiles/*.toml` into the constant of `src/profile/layers/built_in.rs`.

use std::fs;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

pub fn translate(out: &Path) {
    println!("cargo::rerun-if-changed=profiles");
    let listed = fs::read_dir("profiles").expect("the package has profiles").flatten();
    let mut files: Vec<PathBuf> = listed.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    let profiles = files.iter().map(|file| {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let table = DeTable::parse(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        format!("({:?}, {})", file.file_stem().unwrap_or_default(), entries(table.get_ref()))
    });
    fs::write(out.join("profiles.rs"), slice(profiles)).expect("OUT_DIR is writable");
}

fn entries(table: &DeTable) -> String {
    slice(table.iter().map(|(key, value)| format!("({:?}, {})", key.get_ref(), node(value.get_ref()))))
}

fn node(value: &DeValue) -> String {
    match value {
        DeValue::String(text) => format!("Node::Text({text:?})"),
        DeValue::Integer(number) => format!("Node::Integer({number})"),
        DeValue::Boolean(holds) => format!("Node::Boolean({holds})"),
        DeValue::Array(values) => {
            format!("Node::List({})", slice(values.iter().map(|value| node(value.get_ref()))))
        }
        DeValue::Table(table) => format!("Node::Table({})", entries(table)),
        other => panic!("a built-in profile cannot hold a {}", other.type_str()),
    }
}

fn slice(items: impl Iterator<Item = String>) -> String {
    format!("&[{}]", items.collect::<Vec<_>>().join(", "))
}
