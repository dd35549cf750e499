//! Shows a verdict to a person or an agent.

use std::io::{IsTerminal, Write};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::policy::{Decision, Finding, Verdict};

/// On a terminal, with the command's offending part underlined.
pub(super) fn print(
    out: &mut (impl Write + IsTerminal),
    command: &[u8],
    verdict: &Verdict,
) -> std::io::Result<()> {
    if verdict.findings.is_empty() {
        return writeln!(out, "{}", verdict.decision);
    }
    let command = str::from_utf8(command).ok().filter(|_| out.is_terminal());
    for finding in &verdict.findings {
        let [start, end] = finding.span;
        match command.filter(|text| text.get(start..end).is_some_and(|part| !part.is_empty())) {
            Some(command) => writeln!(out, "{}", underlined(command, finding))?,
            None => writeln!(
                out,
                "wardsh: {} [{}]: {}\n  hint: {}",
                finding.decision,
                finding.rule,
                printable(&finding.message),
                printable(&finding.hint)
            )?,
        }
    }
    Ok(())
}

fn underlined(command: &str, finding: &Finding) -> String {
    let level = match finding.decision {
        Decision::Block => Level::ERROR,
        Decision::Review | Decision::Allow => Level::WARNING,
    };
    let [start, end] = finding.span;
    let report = level
        .with_name(finding.decision.to_string())
        .primary_title(printable(&finding.message))
        .id(&finding.rule)
        .element(Snippet::source(command).annotation(AnnotationKind::Primary.span(start..end)))
        .element(Level::HELP.with_name("hint").message(printable(&finding.hint)));
    let renderer = match std::env::var_os("NO_COLOR") {
        Some(_) => Renderer::plain(),
        None => Renderer::styled(),
    };
    renderer.render(&[report])
}

/// Messages quote the command, whose control characters must not act on the terminal.
pub(super) fn printable(text: &str) -> String {
    let is_bidirectional = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() || is_bidirectional(c) {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}
