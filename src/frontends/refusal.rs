//! Shows a verdict to a person or an agent.

use std::io::Write;
use std::os::fd::AsFd;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::policy::calls::Call;
use crate::policy::{Decision, Finding, Verdict};
pub(super) use crate::printable::printable;

/// On a terminal, with the command's offending part underlined.
pub(super) fn print(
    out: &mut crate::stdio::Blocking<impl AsFd>,
    call: &Call,
    verdict: &Verdict,
) -> std::io::Result<()> {
    if verdict.decision == Decision::Allow {
        writeln!(out, "{}", verdict.decision)?;
    }
    let is_quoted = !verdict.findings.is_empty() && out.is_terminal();
    let command = is_quoted.then(|| String::from_utf8(call.starred_command()).ok()).flatten();
    let command = command.as_deref();
    for (index, finding) in verdict.findings.iter().enumerate() {
        let [start, end] = finding.span;
        let reads_the_same = |earlier: &Finding| {
            (&earlier.rule, &earlier.message, &earlier.hint)
                == (&finding.rule, &finding.message, &finding.hint)
        };
        match command.filter(|text| text.get(start..end).is_some_and(|part| !part.is_empty())) {
            Some(command) => writeln!(out, "{}", underlined(command, finding))?,
            None if verdict.findings[..index].iter().any(reads_the_same) => {}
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

/// The line and column of a finding, from 1. `None` for one about the text as a whole.
pub(super) fn position(text: &[u8], finding: &Finding) -> Option<(usize, usize)> {
    let before = text.get(..finding.span[0]).filter(|_| finding.span != [0, 0])?;
    let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    let column = String::from_utf8_lossy(&before[start..]).chars().count() + 1;
    Some((memchr::memchr_iter(b'\n', before).count() + 1, column))
}

/// As compilers print it, so that editors and CI logs link to the line.
pub(super) fn in_file(name: &str, line: Option<usize>, title: &str, message: &str, hint: &str) -> String {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let hint = if hint.is_empty() { String::new() } else { format!("\n  hint: {}", printable(hint)) };
    format!("{}{line}: {}: {}{hint}", printable(name), printable(title), printable(message))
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
