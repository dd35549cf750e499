//! Uses tree-sitter to find how compound commands nest.

use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::lexer::{Budget, Lexed};
use super::tokens::{Kind, Opener, Token};
use super::{Fault, Problem, assemble};

/// The budget charged for each progress report of tree-sitter. Its hundred steps take as long as rereading
/// this many bytes.
const WORK_PER_REPORT: usize = 2048;
const WORK_PER_SKELETON_BYTE: usize = 32;

const COMPOUNDS: &[&str] =
    &["if_statement", "while_statement", "for_statement", "case_statement", "compound_statement", "subshell"];

/// Replaces each compound command's tokens with one [`Kind::Command`].
pub(super) fn nest(tokens: Vec<Token>, budget: &mut Budget) -> Lexed<Vec<Token>> {
    let (text, offsets) = skeleton(&tokens);
    let spans: Vec<_> = tokens.iter().map(|token| token.span).collect();
    let fault = |problem, offset: usize| {
        let index = offsets.partition_point(|&start| start <= offset).saturating_sub(1);
        Fault { problem, span: spans[index] }
    };
    let tree = parse(&text, budget).map_err(|(problem, offset)| fault(problem, offset))?;
    let mut tokens = offsets.iter().copied().zip(tokens).peekable();
    let (mut current, mut outer) = (Vec::new(), Vec::new());
    let mut cursor = tree.walk();
    loop {
        let node = cursor.node();
        if node.is_error() || node.is_missing() {
            return Err(fault(MISPLACED, node.start_byte()));
        }
        if COMPOUNDS.contains(&node.kind()) {
            outer.push(std::mem::take(&mut current));
        }
        if cursor.goto_first_child() {
            continue;
        }
        while let Some((offset, token)) = tokens.next_if(|(offset, _)| *offset == node.start_byte()) {
            let is_keyword = matches!(token.kind, Kind::Open(..) | Kind::Middle(_) | Kind::Close(..));
            if is_keyword && node.is_named() {
                return Err(fault(MISPLACED, offset));
            }
            current.push(token);
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return match tokens.next() {
                    Some((offset, _)) => Err(fault(MISPLACED, offset)),
                    None if tree.root_node().has_error() => Err(fault(MISPLACED, 0)),
                    None => Ok(current),
                };
            }
            if COMPOUNDS.contains(&cursor.node().kind()) {
                let inside = std::mem::replace(&mut current, outer.pop().unwrap_or_default());
                current.push(assemble::compound(inside)?);
            }
        }
    }
}

const MISPLACED: Problem = Problem::Syntax("a compound command is incomplete, or a keyword is out of place");

/// Parses the skeleton, within the budget. An error comes with its offset in the skeleton.
fn parse(text: &str, budget: &mut Budget) -> Result<Tree, (Problem, usize)> {
    if !budget.charge(WORK_PER_SKELETON_BYTE * text.len()) {
        return Err((Problem::TooMuchWork, 0));
    }
    let mut parser = budget.parser.take().unwrap_or_else(|| {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar is linked in");
        parser
    });
    let mut failure = (Problem::TooMuchWork, 0);
    // Recovering from an error is what makes the grammar slow, and we have no use for the result.
    let mut on_progress = |state: &ParseState| {
        if state.has_error() {
            failure = (MISPLACED, state.current_byte_offset());
        } else if budget.charge(WORK_PER_REPORT) {
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(())
    };
    let options = ParseOptions::new().progress_callback(&mut on_progress);
    let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options));
    parser.reset();
    budget.parser = Some(parser);
    tree.ok_or(failure)
}

/// The text for the grammar, and where each token is in it. A run of simple commands with the
/// operators between them is one placeholder, so all its tokens have the same offset.
fn skeleton(tokens: &[Token]) -> (String, Vec<usize>) {
    let (mut text, mut offsets) = (String::new(), Vec::with_capacity(tokens.len()));
    let is_command = |index: usize| matches!(tokens.get(index), Some(Token { kind: Kind::Command(_), .. }));
    let joins_commands = |index: usize| {
        let is_operator =
            matches!(tokens[index].kind, Kind::Pipe | Kind::Connector(_) | Kind::Semicolon | Kind::Ampersand);
        is_operator && index > 0 && is_command(index - 1) && is_command(index + 1)
    };
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && (joins_commands(index) || joins_commands(index - 1)) {
            offsets.push(offsets[index - 1]);
            continue;
        }
        // Bash needs no separator between the end of a compound command and a keyword.
        let follows_command =
            index > 0 && matches!(tokens[index - 1].kind, Kind::Command(_) | Kind::Close(..));
        if follows_command && matches!(token.kind, Kind::Middle(_) | Kind::Close(..)) {
            text.push_str("; ");
        }
        offsets.push(text.len());
        text.extend([placeholder(&token.kind), " "]);
    }
    (text, offsets)
}

fn placeholder(kind: &Kind) -> &'static str {
    match kind {
        Kind::Command(_) => "c",
        Kind::Open(opener, _) => match **opener {
            Opener::If => "if",
            Opener::While => "while",
            Opener::For(_) | Opener::CountingFor(_) => "for v in w ;",
            Opener::Case(_) => "case w in",
            Opener::Group => "{",
            Opener::Subshell => "(",
        },
        Kind::Middle(keyword) | Kind::Close(keyword, _) => keyword,
        Kind::Patterns(_) => "'p')",
        Kind::EndOfArm { .. } => ";;",
        // The grammar's pipelines are ambiguous, which costs it quadratic time. `&&` is valid in
        // the same places, and `assemble` sees the real operator.
        Kind::Pipe | Kind::Connector(_) => "&&",
        Kind::Semicolon | Kind::Ampersand => ";",
    }
}
