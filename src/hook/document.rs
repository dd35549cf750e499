//! Edits a JSON file that may have comments, and leaves every other byte as it was.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};

const WHITESPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub(super) struct Document {
    pub(super) text: String,
    pub(super) value: Value,
    /// `text` with comments and any byte order mark replaced by spaces, so offsets are the same.
    stripped: Vec<u8>,
}

/// A member of an object or an item of a list.
struct Child {
    /// Its key, or its index.
    name: String,
    span: Range<usize>,
    value_start: usize,
}

impl Document {
    pub(super) fn parse(text: String) -> Result<Self> {
        let stripped = without_comments(&text);
        Ok(Self { value: serde_json::from_slice(&stripped).doing("read it as JSON")?, text, stripped })
    }

    /// Adds an item to the list at `path`, and makes whatever is missing on the way there.
    pub(super) fn push(&self, path: &[&str], item: &Value) -> Result<Self> {
        match path.iter().try_fold(&self.value, |value, key| value.get(key)) {
            None => self.insert(path, &json!([item])),
            Some(Value::Array(_)) => self.append(self.locate(path)?, path.len(), &format!("{item:#}")),
            Some(_) => Err(Error::new(format!("`{}` is no list", path.join(".")))),
        }
    }

    /// Adds a member at `path`, and makes the objects that are missing on the way there.
    pub(super) fn insert(&self, path: &[&str], member: &Value) -> Result<Self> {
        let mut value = &self.value;
        for (depth, key) in path.iter().enumerate() {
            if !value.is_object() {
                return Err(Error::new(format!("`{key}` would have to go into something that is no object")));
            }
            let Some(inner) = value.get(key) else {
                let nested =
                    path[depth + 1..].iter().rfold(member.clone(), |inner, key| json!({*key: inner}));
                return self.append(
                    self.locate(&path[..depth])?,
                    depth,
                    &format!("{}: {nested:#}", json!(key)),
                );
            };
            value = inner;
        }
        Err(Error::new(format!("`{}` is set already", path.join("."))))
    }

    /// Removes the container at `path` if it is empty, and then likewise each one around it.
    pub(super) fn without_empty(mut self, mut path: &[String]) -> Result<Self> {
        while !path.is_empty() && self.is_empty_at(path) {
            self = self.remove(path)?;
            path = &path[..path.len() - 1];
        }
        Ok(self)
    }

    /// Removes the value at `path`, with its comma and the line break before it.
    pub(super) fn remove(&self, path: &[String]) -> Result<Self> {
        let (mut parent, mut start, mut span) = (0, self.next_token(0), 0..0);
        for name in path {
            let child = self.child(start, name)?.ok_or_else(|| Error::new(format!("`{name}` is missing")))?;
            (parent, start, span) = (start, child.value_start, child.span);
        }
        let is_comma = |offset: &usize| self.stripped[*offset] == b',';
        let comma = (Some(self.next_token(span.end)).filter(is_comma))
            .or(Some(self.stripped[..span.start].trim_ascii_end().len() - 1).filter(is_comma));
        let cut = |span: Range<usize>| {
            let mut cuts = [span, comma.map_or(0..0, |comma| comma..comma + 1)];
            cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
            let mut text = self.text.clone();
            cuts.into_iter().for_each(|cut| text.replace_range(cut, ""));
            Self::parse(text)
        };
        let mut wide = self.text[..span.start].trim_end_matches(WHITESPACE).len()..span.end;
        if wide.start == parent + 1 && comma.is_none() {
            wide.end = self.text.len() - self.text[span.end..].trim_start_matches(WHITESPACE).len();
        }
        // Keep the line break if it ends a `//` comment.
        let narrow = cut(span)?;
        Ok(cut(wide).ok().filter(|wide| wide.value == narrow.value).unwrap_or(narrow))
    }

    /// Whether the object or list at `path` holds nothing, not even a comment.
    pub(super) fn is_empty_at(&self, path: &[String]) -> bool {
        self.locate(path).is_ok_and(|start| self.text[start + 1..].trim_start().starts_with(['}', ']']))
    }

    /// The offset at which the value at `path` starts.
    fn locate(&self, path: &[impl AsRef<str>]) -> Result<usize> {
        path.iter().map(AsRef::as_ref).try_fold(self.next_token(0), |start, name| {
            let child = self.child(start, name)?.ok_or_else(|| Error::new(format!("`{name}` is missing")))?;
            Ok(child.value_start)
        })
    }

    /// Adds `child` at the end of a container, converting its two-space indent and its line endings
    /// to the file's own.
    fn append(&self, container: usize, depth: usize, child: &str) -> Result<Self> {
        let ending = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let indents = self.text.lines().filter_map(|line| Some(&line[..line.find('"')?]));
        let unit = indents.take(1).find(|unit| !unit.is_empty() && unit.trim().is_empty()).unwrap_or("  ");
        let mut added = String::new();
        for line in child.lines() {
            let level = depth + 1 + (line.len() - line.trim_start().len()) / 2;
            added.extend([ending, &unit.repeat(level), line.trim_start()]);
        }
        let last_end = self.children(container)?.last().map(|last| last.span.end);
        let close = self.next_token(last_end.unwrap_or(container + 1));
        if close == container + 1 {
            added.extend([ending, &unit.repeat(depth)]);
        }
        let mut text = self.text.clone();
        text.insert_str(self.text[..close].trim_end_matches(WHITESPACE).len(), &added);
        if let Some(end) = last_end {
            text.insert(end, ',');
        }
        Self::parse(text)
    }

    /// Finds a child by key or index. Of duplicate keys the last counts, as it does for the agents.
    fn child(&self, container: usize, name: &str) -> Result<Option<Child>> {
        Ok(self.children(container)?.into_iter().rfind(|child| child.name == name))
    }

    fn children(&self, container: usize) -> Result<Vec<Child>> {
        let (mut children, mut start) = (Vec::new(), self.next_token(container + 1));
        while !matches!(self.stripped[start], b'}' | b']') {
            let (name, value_start) = if self.stripped[container] == b'{' {
                let (key, end) = self.read::<String>(start)?;
                (key, self.next_token(self.next_token(end) + 1))
            } else {
                (children.len().to_string(), start)
            };
            let (_, end) = self.read::<IgnoredAny>(value_start)?;
            children.push(Child { name, span: start..end, value_start });
            let next = self.next_token(end);
            start = if self.stripped[next] == b',' { self.next_token(next + 1) } else { next };
        }
        Ok(children)
    }

    /// The value that begins at `start`, and where it ends.
    fn read<T: DeserializeOwned>(&self, start: usize) -> Result<(T, usize)> {
        let mut values = serde_json::Deserializer::from_slice(&self.stripped[start..]).into_iter();
        let value = values.next().ok_or_else(|| Error::new("it ends early"))?.doing("read it as JSON")?;
        Ok((value, start + values.byte_offset()))
    }

    fn next_token(&self, from: usize) -> usize {
        self.stripped.len() - self.stripped[from..].trim_ascii_start().len()
    }
}

fn without_comments(text: &str) -> Vec<u8> {
    let (mut stripped, mut offset, mut is_in_string) = (text.as_bytes().to_vec(), 0, false);
    while offset < stripped.len() {
        let rest = &stripped[offset..];
        let skipped = match rest {
            [b'\\', ..] if is_in_string => {
                offset += 1;
                None
            }
            [b'"', ..] => {
                is_in_string = !is_in_string;
                None
            }
            _ if is_in_string => None,
            [0xef, 0xbb, 0xbf, ..] if offset == 0 => Some(3),
            [b'/', b'/', ..] => Some(memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
            [b'/', b'*', inside @ ..] => memchr::memmem::find(inside, b"*/").map(|length| length + 4),
            _ => None,
        };
        // Line breaks stay, so that an error names the right line.
        let comment = &mut stripped[offset.min(text.len())..][..skipped.unwrap_or(0)];
        comment.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        offset += skipped.unwrap_or(1);
    }
    stripped
}
