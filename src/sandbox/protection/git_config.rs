//! Reads git's config format as git does, and knows which settings can run a program.

use std::ffi::OsStr;
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Sections in which nearly every key names a program, a file of settings or a transport.
const RISKY_SECTIONS: &[&str] = &[
    "browser",
    "credential",
    "difftool",
    "filter",
    "guitool",
    "hook",
    "imap",
    "include",
    "includeif",
    "instaweb",
    "man",
    "mergetool",
    "pager",
    "protocol",
    "sendemail",
    "tar",
    "trace2",
    "uploadpack",
    "web",
];

/// In any other section, a key that contains one of these is taken to name a program.
const RISKY_WORDS: &[&str] = &[
    "askpass",
    "browser",
    "cmd",
    "command",
    "difffilter",
    "driver",
    "editor",
    "external",
    "fsmonitor",
    "gitproxy",
    "helper",
    "hook",
    "pager",
    "program",
    "receivepack",
    "smudge",
    "templatedir",
    "textconv",
    "tool",
    "uploadpack",
    "vcs",
    "viewer",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Setting {
    /// In lower case, as is the key.
    section: String,
    subsection: Option<Vec<u8>>,
    key: String,
    value: Option<Vec<u8>>,
}

impl Setting {
    pub(super) fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }

    pub(super) fn name(&self) -> String {
        let middle = self.subsection.as_deref().map(|name| format!("{}.", name.escape_ascii()));
        format!("{}.{}{}", self.section, middle.unwrap_or_default(), self.key)
    }

    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.value.as_deref().unwrap_or_default()))
    }

    pub(super) fn can_run_program(&self) -> bool {
        let value = self.value.as_deref().unwrap_or_default().trim_ascii();
        let is_remote_helper =
            |text: &[u8]| memchr::memmem::find(text, b"::").is_some_and(|at| !text[..at].contains(&b'['));
        match (self.section.as_str(), self.key.as_str()) {
            // `!` is a shell command, and an option can set any of the keys below.
            ("alias", _) => value.starts_with(b"!") || !is_plain_alias(value),
            ("submodule", "update") => value.starts_with(b"!"),
            ("remote" | "submodule", "url" | "pushurl") => is_remote_helper(value),
            ("url", _) => self.subsection.as_deref().is_some_and(is_remote_helper),
            ("core", "worktree") => true,
            ("core", "fsmonitor") => ![&b"true"[..], b"false"].contains(&value),
            ("core", "hookspath") => value != b"/dev/null",
            ("lfs", key) => self.subsection.is_some() && ["path", "args", "clean", "smudge"].contains(&key),
            (section, key) => {
                RISKY_SECTIONS.contains(&section) || RISKY_WORDS.iter().any(|word| key.contains(word))
            }
        }
    }
}

/// One of git's commands that cannot be told to start another program.
fn is_plain_alias(value: &[u8]) -> bool {
    const PLAIN: &[&str] = &[
        "add", "branch", "checkout", "commit", "diff", "log", "reset", "restore", "show", "stash", "status",
        "switch", "tag",
    ];
    let command = value.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    PLAIN.iter().any(|plain| plain.as_bytes() == command) && memchr::memmem::find(value, b"--out").is_none()
}

/// `None` for text that git would reject, or that we might read differently.
pub(super) fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    if text.contains(&0) {
        return None;
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let is_before_newline = |at: usize| text[at] == b'\r' && text.get(at + 1) == Some(&b'\n');
    let mut bytes = (0..text.len()).filter(|at| !is_before_newline(*at)).map(|at| text[at]).peekable();
    let (mut settings, mut header) = (Vec::new(), None);
    while let Some(byte) = bytes.peek().copied() {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => drop(bytes.next()),
            b'#' | b';' => drop(bytes.find(|byte| *byte == b'\n')),
            b'[' => header = Some(parse_header(&mut bytes)?),
            _ if byte.is_ascii_alphabetic() => {
                let (section, subsection) = header.clone()?;
                let key = parse_name(&mut bytes);
                while bytes.next_if(|byte| b" \t".contains(byte)).is_some() {}
                let value = match bytes.next() {
                    None | Some(b'\n') => None,
                    Some(b'=') => Some(parse_value(&mut bytes)?),
                    Some(_) => return None,
                };
                settings.push(Setting { section, subsection, key, value });
            }
            _ => return None,
        }
    }
    Some(settings)
}

fn parse_name(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> String {
    let letters =
        std::iter::from_fn(|| bytes.next_if(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(byte)));
    letters.map(|byte| byte.to_ascii_lowercase() as char).collect()
}

fn parse_header(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Option<(String, Option<Vec<u8>>)> {
    bytes.next();
    let name = parse_name(bytes);
    if bytes.next_if_eq(&b']').is_some() {
        return Some(match name.split_once('.') {
            Some((section, subsection)) => (section.to_owned(), Some(subsection.into())),
            None => (name, None),
        });
    }
    if name.contains('.') || bytes.find(|byte| !b" \t".contains(byte))? != b'"' {
        return None;
    }
    let mut subsection = Vec::new();
    loop {
        match bytes.next().filter(|byte| *byte != b'\n')? {
            b'"' => return bytes.next_if_eq(&b']').map(|_| (name, Some(subsection))),
            b'\\' => subsection.push(bytes.next().filter(|byte| *byte != b'\n')?),
            byte => subsection.push(byte),
        }
    }
}

fn parse_value(bytes: &mut impl Iterator<Item = u8>) -> Option<Vec<u8>> {
    let (mut value, mut length, mut is_quoted) = (Vec::new(), 0, false);
    loop {
        match bytes.next().unwrap_or(b'\n') {
            b'\n' if is_quoted => return None,
            b'\n' => break,
            b'#' | b';' if !is_quoted => {
                bytes.find(|byte| *byte == b'\n');
                break;
            }
            blank @ (b' ' | b'\t' | b'\r') if !is_quoted => {
                value.extend((!value.is_empty()).then_some(blank));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => match bytes.next().unwrap_or(b'\n') {
                b'\n' => {}
                b'n' => value.push(b'\n'),
                b't' => value.push(b'\t'),
                b'b' => value.push(8),
                literal @ (b'"' | b'\\') => value.push(literal),
                _ => return None,
            },
            byte => value.push(byte),
        }
        length = value.len();
    }
    value.truncate(length);
    Some(value)
}

pub(super) fn render(settings: &[Setting]) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|byte| match byte {
            b'"' | b'\\' => vec![b'\\', *byte],
            b'\n' => b"\\n".to_vec(),
            _ => vec![*byte],
        });
        [b'"'].into_iter().chain(escaped).chain([b'"']).collect::<Vec<u8>>()
    };
    let (mut text, mut header) = (Vec::new(), None);
    for Setting { section, subsection, key, value } in settings {
        if header.replace((section, subsection)) != Some((section, subsection)) {
            text.extend(format!("[{section}").bytes());
            text.extend(subsection.iter().flat_map(|name| [vec![b' '], quoted(name)].concat()));
            text.extend(b"]\n");
        }
        text.extend(format!("\t{key}").bytes());
        text.extend(value.iter().flat_map(|value| [b" = ".to_vec(), quoted(value)].concat()));
        text.push(b'\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What git itself reads, as `name=value` lines, or `None` if it rejects the text.
    fn read_by_git(text: &[u8]) -> Option<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let output = git.args(["config", "--list", "-z", "--file"]).arg(file.path()).output().unwrap();
        let names = output.stdout.split(|byte| *byte == 0).filter(|entry| !entry.is_empty());
        let names =
            names.map(|entry| entry.split(|byte| *byte == b'\n').next().unwrap().escape_ascii().to_string());
        output.status.success().then(|| names.collect())
    }

    #[test]
    fn no_setting_that_git_reads_is_missed() {
        let pieces = [
            "[core]",
            "[Core] ",
            "[a.b]",
            "[a \"b\\\"]\"]",
            "\n",
            "\n",
            "\n",
            "\r\n",
            "pager",
            "x = ",
            "Editor=",
            "\"",
            "\\\n",
            "\\\\",
            " # ",
            ";",
            " ",
            "\r",
            "v",
        ];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..1500 {
            let body: String =
                (0..random.usize(1..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = format!("[user]\n{body}").into_bytes();
            let Some(settings) = parse(&text).filter(|settings| !settings.is_empty()) else { continue };
            let names: Vec<String> = settings.iter().map(Setting::name).collect();
            assert!(read_by_git(&text).is_none_or(|read| read == names), "{body:?}");
            assert_eq!(parse(&render(&settings)), Some(settings), "{body:?}");
            compared += 1;
        }
        assert!(compared > 100, "only {compared} texts were valid");
    }

    #[test]
    fn settings_that_run_programs_are_told_from_ordinary_ones() {
        let can_run = |text: &str| parse(text.as_bytes()).unwrap()[0].can_run_program();
        for text in [
            "[core]fsmonitor=./x",
            "[CORE]HooksPath=h",
            "[core]sshCommand=x",
            "[alias]st=!x",
            "[alias]r=rebase -x y",
            "[include]path=x",
            "[filter \"a\"]clean=x",
            "[diff \"a\"]textconv=x",
            "[merge.a]driver=x",
            "[gpg \"ssh\"]program=x",
            "[remote \"o\"]url=ext::sh",
            "[remote \"o\"]uploadpack=x",
            "[submodule \"s\"]update=!x",
            "[sequence]editor=x",
        ] {
            assert!(can_run(text), "{text}");
        }
        for text in [
            "[user]name=A",
            "[core]bare=false",
            "[core]fsmonitor=true",
            "[remote \"o\"]url=ssh://[::1]/r",
            "[alias]st=status -s",
            "[branch \"m\"]merge=refs/heads/m",
            "[pull]rebase=true",
            "[submodule \"s\"]active=true",
            "[commit]gpgsign=false",
        ] {
            assert!(!can_run(text), "{text}");
        }
    }
}
