//! Which of git's settings can run a program, or hand its credentials to someone else.

use crate::git::config::Setting;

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

impl Setting {
    pub(super) fn is_risky(&self) -> bool {
        let value = self.value.as_deref().unwrap_or_default().trim_ascii();
        let is_remote_helper =
            |text: &[u8]| memchr::memmem::find(text, b"::").is_some_and(|at| !text[..at].contains(&b'['));
        match (self.section.as_str(), self.key.as_str()) {
            // `!` is a shell command, and an option can set any of the keys below.
            ("alias", _) => value.starts_with(b"!") || !is_plain_alias(value),
            ("submodule", "update") => value.starts_with(b"!"),
            ("remote" | "submodule", "url" | "pushurl") => is_remote_helper(value),
            ("url", _) => self.subsection.as_deref().is_some_and(is_remote_helper),
            ("http" | "remote", key) if key.contains("proxy") => true,
            ("http", key) => key.starts_with("ssl") || ["curloptresolve", "cookiefile"].contains(&key),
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
    // Git takes quotes out before it reads the options.
    let unquoted: Vec<u8> = value.iter().copied().filter(|byte| !b"\"'\\".contains(byte)).collect();
    PLAIN.iter().any(|plain| plain.as_bytes() == command)
        && memchr::memmem::find(&unquoted, b"--out").is_none()
}

#[cfg(test)]
mod tests {
    use crate::git::config::parse;

    #[test]
    fn settings_that_run_programs_are_told_from_ordinary_ones() {
        let can_run = |text: &str| parse(text.as_bytes()).unwrap()[0].is_risky();
        for text in [
            "[core]fsmonitor=./x",
            "[CORE]HooksPath=h",
            "[core]sshCommand=x",
            "[alias]st=!x",
            "[alias]r=rebase -x y",
            "[alias]st=log --ou''tput=x",
            "[http]proxy=x",
            "[http \"https://a.example\"]sslVerify=false",
            "[remote \"o\"]proxy=x",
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
            "[alias]l=log --format='%h %s'",
            "[http]postBuffer=1",
            "[pull]rebase=true",
            "[submodule \"s\"]active=true",
            "[commit]gpgsign=false",
        ] {
            assert!(!can_run(text), "{text}");
        }
    }
}
