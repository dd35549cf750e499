//! Adds entries to the lists in a TOML file of the user's, and keeps its comments, layout and line ends.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use toml_edit::{Array, DocumentMut, RawString, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The entries to add to the list `key` in `section`.
pub(super) struct Addition {
    pub(super) section: &'static str,
    pub(super) key: &'static str,
    pub(super) entries: Vec<String>,
}

/// Adds the entries that the file lacks. A file that does not exist starts as `empty`.
pub(super) fn add(path: &Path, empty: &str, additions: &[Addition]) -> io::Result<()> {
    let _lock = lock_directory_of(path)?;
    let old = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => None,
        read => Some(read?),
    };
    let new = with_additions(old.as_deref().unwrap_or(empty), additions)?;
    if old.as_ref() == Some(&new) { Ok(()) } else { crate::paths::replace_file(path, &new) }
}

/// Keeps two edits from losing each other's entries. The file itself cannot hold the lock, as it is replaced.
fn lock_directory_of(path: &Path) -> io::Result<File> {
    let real = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let directory = real.parent().unwrap_or(&real);
    std::fs::create_dir_all(directory)?;
    let directory = File::open(directory)?;
    // Some network file systems cannot lock a directory. The edit is still atomic there.
    let _ = directory.lock();
    Ok(directory)
}

fn with_additions(text: &str, additions: &[Addition]) -> io::Result<String> {
    let (mark, body) = text.strip_prefix(BYTE_ORDER_MARK).map_or(("", text), |body| (BYTE_ORDER_MARK, body));
    let mut document: DocumentMut = body.replace("\r\n", "\n").parse().map_err(io::Error::other)?;
    let mut is_changed = false;
    for Addition { section, key, entries } in additions {
        for entry in entries {
            let table = document.entry(section).or_insert(toml_edit::table()).as_table_like_mut();
            let list = table
                .and_then(|table| table.entry(key).or_insert(toml_edit::value(Array::new())).as_array_mut())
                .ok_or_else(|| io::Error::other(format!("`{section}.{key}` is no list")))?;
            if list.iter().all(|known| known.as_str() != Some(entry)) {
                push(list, entry);
                is_changed = true;
            }
        }
    }
    let line_end = if body.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(if is_changed { format!("{mark}{document}").replace('\n', line_end) } else { text.into() })
}

/// Appends to a list. In one of several lines the entry gets its own, after any comment on the last entry.
fn push(list: &mut Array, entry: &str) {
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let decor = list.iter().last().map(|last| last.decor().clone()).unwrap_or_default();
    let ending = text(decor.suffix()) + &text(Some(list.trailing()));
    let Some((comments, closing)) = ending.rsplit_once('\n') else { return list.push(entry) };
    let prefix = text(decor.prefix());
    let indent = prefix.rsplit_once('\n').map_or("    ", |(_, indent)| indent);
    if let Some(last) = list.iter_mut().last() {
        last.decor_mut().set_suffix("");
    }
    list.push_formatted(Value::from(entry).decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing_comma(true);
    list.set_trailing(format!("\n{closing}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(text: &str) -> String {
        with_additions(text, &[Addition { section: "s", key: "k", entries: vec!["new".into()] }]).unwrap()
    }

    #[test]
    fn an_edit_changes_nothing_but_the_list() {
        for (before, after) in [
            ("\u{feff}# A\r\n[s]\r\nk = ['a'] # B\r\n", "\u{feff}# A\r\n[s]\r\nk = ['a', \"new\"] # B\r\n"),
            ("[s]\nk = [\n  'a', # A\n]\n", "[s]\nk = [\n  'a', # A\n  \"new\",\n]\n"),
            ("[s]\nk = [\n  'a' # A\n]\n", "[s]\nk = [\n  'a', # A\n  \"new\",\n]\n"),
            ("[s]\nk = [\n    # A\n]\n", "[s]\nk = [\n    # A\n    \"new\",\n]\n"),
            ("s = { k = [] }\n", "s = { k = [\"new\"] }\n"),
            ("s.k = []\n", "s.k = [\"new\"]\n"),
            ("[s]\r\nk = ['new']\n", "[s]\r\nk = ['new']\n"),
        ] {
            assert_eq!(added(before), after);
        }
    }
}
