//! Holds the source to what ARCHITECTURE.md says of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const PAGE: &str = include_str!("../ARCHITECTURE.md");

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files_below(path: PathBuf) -> Vec<(PathBuf, String)> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_below(entry.unwrap().path())).collect(),
        Err(_) => vec![(path.clone(), std::fs::read_to_string(path).unwrap())],
    }
}

/// The lines that are neither comments nor in the file's module of tests, which comes last.
fn code_without_tests(text: &str) -> impl Iterator<Item = &str> {
    text.split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap()
        .lines()
        .filter(|line| !line.trim().starts_with("//"))
}

#[test]
fn judging_a_text_touches_no_file_clock_or_process() {
    let impure = [
        "std::fs",
        "std::env",
        "std::process",
        "std::time",
        "nix::",
        ".exists()",
        ".metadata()",
        ".canonicalize()",
    ];
    for (path, text) in
        ["syntax", "analysis", "policy"].into_iter().flat_map(|room| files_below(source().join(room)))
    {
        let found = code_without_tests(&text).find(|line| impure.iter().any(|sign| line.contains(sign)));
        assert_eq!(found, None, "{path:?}");
    }
}

#[test]
fn imports_point_one_way() {
    let table = PAGE.split("## Rooms").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows = table.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let levels: BTreeMap<&str, usize> = rows
        .enumerate()
        .flat_map(|(level, (rooms, _))| rooms.split("`, `").map(move |room| (room, level)))
        .collect();
    let mut imports = 0;
    for (path, text) in files_below(source()) {
        let first = path.strip_prefix(source()).unwrap().iter().next().unwrap();
        let room = first.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&room) || path.iter().any(|part| part == "tests") {
            continue;
        }
        let level = levels.get(room).unwrap_or_else(|| panic!("the table lacks `{room}`"));
        let code = code_without_tests(&text);
        for rest in code.flat_map(|line| line.split("crate::").skip(1)) {
            let names = match rest.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap().split(", ").collect(),
                None => vec![rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()],
            };
            for name in names.into_iter().filter(|name| *name != room) {
                assert!(levels.get(name).is_some_and(|other| other < level), "{path:?} imports `{name}`");
                imports += 1;
            }
        }
    }
    assert!(imports > 100);
}

#[test]
fn the_quoted_code_is_real() {
    let files = files_below(source());
    let quotes: Vec<&str> =
        PAGE.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!quotes.is_empty());
    for quote in quotes {
        assert!(files.iter().any(|(_, text)| text.contains(quote)), "{quote}");
    }
}
