//! Finds the effects of a sed script: `e` runs a shell command, and `w` writes a file.

use crate::analysis::effect::Harm;
use crate::analysis::value::Text;
use crate::analysis::walker::Walker;

/// Splits `script` at the first unescaped `delimiter`.
fn delimited(script: &str, delimiter: char) -> (&str, &str) {
    let mut is_escaped = false;
    let closes = |character| {
        !std::mem::replace(&mut is_escaped, false) && {
            is_escaped = character == '\\';
            character == delimiter
        }
    };
    script.split_once(closes).unwrap_or((script, ""))
}

impl Walker<'_> {
    pub(in crate::analysis) fn sed_script(&mut self, script: &Text) {
        let mut characters = script.chars();
        while let Some(command) = characters.next() {
            let rest = match command {
                '/' => delimited(characters.as_str(), '/').1,
                '\\' => characters.next().map_or("", |delimiter| delimited(characters.as_str(), delimiter).1),
                's' | 'y' => {
                    let Some(delimiter) = characters.next() else { return };
                    let (replacement, rest) =
                        delimited(delimited(characters.as_str(), delimiter).1, delimiter);
                    let after_flags = rest
                        .trim_start_matches(|flag: char| "gpiImMe".contains(flag) || flag.is_ascii_digit());
                    if rest[..rest.len() - after_flags.len()].contains('e') {
                        self.harm(Harm::ComputedCode, "the code that sed runs");
                        self.embedded_command(&script.with(replacement));
                    }
                    after_flags
                }
                'e' | 'w' | 'W' | 'a' | 'i' | 'c' | 'r' | 'R' | '#' => {
                    let (argument, rest) = delimited(characters.as_str(), '\n');
                    match command {
                        'e' if argument.trim().is_empty() => {
                            self.harm(Harm::ComputedCode, "the code that sed runs")
                        }
                        'e' => self.embedded_command(&script.with(argument)),
                        'w' | 'W' => self.modify(&script.with(argument.trim())),
                        _ => {}
                    }
                    rest
                }
                ':' | 'b' | 't' | 'T' => {
                    characters.as_str().split_once([';', '\n']).map_or("", |(_, rest)| rest)
                }
                _ if command.is_ascii_digit() || " \t\n;,$!~+{}=IMdDgGhHlnNpPqQxzF".contains(command) => {
                    continue;
                }
                // sed would refuse the script, or part of it is unknown.
                _ => return,
            };
            characters = rest.chars();
        }
    }
}
