//! Analyses an inline script as a whole, for harm that no single call shows, such as a reverse shell.

use super::Language;
use super::expressions::Evaluator;
use super::tokens::Token;
use crate::analysis::effect::Harm;
use crate::analysis::walker::Walker;

/// What a script has done so far that changes the meaning of its other calls.
#[derive(Default)]
pub(super) struct ScriptFacts {
    /// The other end of the last connection made.
    pub(super) peer: Option<String>,
    pub(super) has_socket: bool,
    pub(super) starts_shell: bool,
    /// Whether it has opened a database that is not in memory or temporary.
    pub(super) has_database: bool,
}

/// Reports the effects of a script: those of each call, then those of the whole.
pub(super) fn analyse(walker: &mut Walker, language: Language, tokens: &[Token]) {
    let mut evaluator = Evaluator::new(walker, language, tokens);
    evaluator.read_all();
    let ScriptFacts { has_socket, starts_shell, .. } = evaluator.facts;
    let has_name = |names: &[&str]| {
        tokens.iter().any(|token| matches!(token, Token::Name(name) if names.contains(name)))
    };
    let has_socket = has_socket
        || tokens
            .iter()
            .any(|token| matches!(token, Token::Text { text, .. } if text.starts_with("/inet/tcp/")));
    if has_socket && (starts_shell || has_name(&["dup2", "getline"])) {
        walker.harm(Harm::ReverseShell, format!("{} joins a shell to a connection", language.name()));
    }
    if forks_for_ever(tokens) {
        walker.harm(Harm::ForkBomb, format!("{} forks in an endless loop", language.name()));
    }
    if language == Language::Awk {
        awk_redirections(walker, tokens);
    }
}

fn forks_for_ever(tokens: &[Token]) -> bool {
    let names: Vec<&str> = tokens
        .iter()
        .filter_map(|token| if let Token::Name(name) = token { Some(*name) } else { None })
        .collect();
    let names: Vec<&str> = names.into_iter().filter(|name| *name != "os").collect();
    names.windows(2).any(|pair| matches!(pair, ["loop", "fork"] | ["while", "fork"]))
        || names.windows(3).any(|three| {
            matches!(three, ["while", "True" | "true" | "1", "fork"] | ["fork", "while", "1" | "true"])
        })
}

/// Reports the effects of awk's `print > "file"`, `print | "command"` and `"command" | getline`.
fn awk_redirections(walker: &mut Walker, tokens: &[Token]) {
    for pair in tokens.windows(2) {
        match pair {
            [Token::Symbol('>'), Token::Text { text, .. }] if text.starts_with('/') => {
                walker.modify(&text.as_str().into())
            }
            [Token::Symbol('|'), Token::Text { text, .. }]
            | [Token::Text { text, .. }, Token::Symbol('|')] => {
                walker.embedded_command(&text.as_str().into());
            }
            _ => {}
        }
    }
}
