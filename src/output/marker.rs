//! Writes and finds the markers that replace matches: `[REDACTED:kind]` or `[REDACTED:kind:detail]`.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::{Class, Hit, known};
use crate::error::{Doing, Error, Result};
use crate::profile::Workspace;
use crate::profile::output::{Mode, Output};

const OPENING: &str = "[REDACTED:";
const LONGEST: usize = 80;
const SHORTEST_KEY: usize = 32;
const HASH_BYTES: usize = 8;

/// Writes markers. It holds the key for the mode `hash`, if the profile uses that mode.
#[derive(Default)]
pub(super) struct Marker {
    keyed: Option<Hmac<Sha256>>,
}

impl Marker {
    pub(super) fn new(settings: &Output, workspace: &Workspace) -> Result<Self> {
        let personal = super::detect::personal::chosen(&settings.personal).map(|(_, mode)| mode);
        let mut modes = personal.chain(settings.rules.iter().map(|rule| rule.mode)).chain([settings.secrets]);
        if !modes.any(|mode| mode == Mode::Hash) {
            return Ok(Self::default());
        }
        let path = workspace.resolve(settings.hash_key_file.as_deref().ok_or_else(|| {
            Error::new("the mode \"hash\" needs a key; name a file as `hash_key_file` under [output]")
        })?);
        let key = known::read_whole(&path).doing(format_args!("read the hash key {path:?}"))?;
        if key.len() < SHORTEST_KEY {
            return Err(Error::new(format!(
                "the hash key {path:?} is shorter than {SHORTEST_KEY} bytes; \
                 make one with `head -c {SHORTEST_KEY} /dev/urandom`"
            )));
        }
        Ok(Self { keyed: Some(Hmac::new_from_slice(&key).doing("use the hash key")?) })
    }

    /// Appends the marker for `matched` to `out`.
    pub(super) fn write(&self, kind: &str, mode: Mode, matched: &[u8], out: &mut Vec<u8>) {
        let detail = match (mode, &self.keyed) {
            (Mode::Mask, _) => format!(":{}", masked(&String::from_utf8_lossy(matched))),
            (Mode::Hash, Some(keyed)) => {
                let hash = keyed.clone().chain_update(matched).finalize().into_bytes();
                format!(":{}", known::hex(&hash[..HASH_BYTES]))
            }
            _ => String::new(),
        };
        for part in [OPENING, kind, &detail, "]"] {
            out.extend_from_slice(part.as_bytes());
        }
    }
}

/// Hides all but four characters of `value`, and all of a short one.
fn masked(value: &str) -> String {
    let shown = |c: char| if c.is_alphanumeric() || "+-_.@".contains(c) { c } else { '*' };
    let characters: Vec<char> = value.chars().map(shown).collect();
    let is_number = !value.contains(char::is_alphabetic);
    match characters[..] {
        _ if characters.len() <= 8 => "****".into(),
        [.., a, b, c, d] if is_number => format!("****{a}{b}{c}{d}"),
        [a, b, .., y, z] => format!("{a}{b}****{y}{z}"),
        _ => "****".into(),
    }
}

/// Finds the markers that a text already contains.
pub(super) fn find_all(text: &[u8]) -> impl Iterator<Item = Hit> {
    memchr::memmem::find_iter(text, OPENING).filter_map(|start| {
        let inside = &text[start + OPENING.len()..text.len().min(start + LONGEST)];
        let length = memchr::memchr(b']', inside)?;
        let kind = inside[..length].split(|&byte| byte == b':').next()?;
        let is_kind = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        (!kind.is_empty() && kind.iter().all(is_kind)).then(|| Hit {
            kind: String::from_utf8_lossy(kind).into_owned(),
            class: Class::Marker,
            span: [start, start + OPENING.len() + length + 1],
        })
    })
}
