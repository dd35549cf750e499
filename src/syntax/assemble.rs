//! Builds tree nodes from a flat list of tokens, whose inner compound commands are already nodes. A token
//! left over is an error.

use std::iter::Peekable;
use std::vec::IntoIter;

use super::lexer::Lexed;
use super::tokens::{Kind, Opener, Prefix, Token};
use super::{Arm, Fault, Node, Problem, Redirect, Span};

struct Tokens {
    rest: Peekable<IntoIter<Token>>,
    /// What an error points at when no token is left.
    end: Span,
}

pub(super) fn script(tokens: Vec<Token>, end: Span) -> Lexed<Node> {
    let mut tokens = Tokens::new(tokens, end);
    let node = tokens.list()?;
    tokens.finish(node)
}

/// One compound command, from its opening token to its closing one.
pub(super) fn compound(tokens: Vec<Token>) -> Lexed<Token> {
    let mut tokens = Tokens::new(tokens, [0, 0]);
    let Some(Token { kind: Kind::Open(opener, prefix), span: [start, _] }) = tokens.rest.next() else {
        return tokens.error("a keyword is out of place");
    };
    let node = match *opener {
        Opener::If => tokens.conditional()?,
        Opener::While => Node::While(Box::new(tokens.body()?), tokens.loop_body()?),
        Opener::CountingFor(head) => Node::While(Box::new(head), tokens.loop_body()?),
        Opener::For(head) => Node::For(Box::new(head), tokens.loop_body()?),
        Opener::Case(subject) => Node::Case(subject, tokens.arms()?),
        Opener::Group => Node::Sequence(vec![tokens.body()?]),
        Opener::Subshell => Node::Subshell(Box::new(tokens.body()?)),
    };
    let Some(Token { kind: Kind::Close(_, redirects), span }) = tokens.rest.next() else {
        return tokens.error("a compound command is not closed properly");
    };
    let node = Prefix::apply(prefix, redirected(node, redirects, span));
    tokens.finish(Token { kind: Kind::Command(node), span: [start, span[1]] })
}

pub(super) fn redirected(node: Node, redirects: Vec<Redirect>, span: Span) -> Node {
    if redirects.is_empty() { node } else { Node::Redirected(Box::new(node), redirects, span) }
}

fn one_or(mut nodes: Vec<Node>, many: fn(Vec<Node>) -> Node) -> Node {
    if nodes.len() == 1 { nodes.remove(0) } else { many(nodes) }
}

impl Tokens {
    fn new(tokens: Vec<Token>, otherwise: Span) -> Self {
        Self { end: tokens.last().map_or(otherwise, |token| token.span), rest: tokens.into_iter().peekable() }
    }

    fn error<T>(&mut self, what: &'static str) -> Lexed<T> {
        Err(Fault {
            problem: Problem::Syntax(what),
            span: self.rest.peek().map_or(self.end, |token| token.span),
        })
    }

    fn finish<T>(mut self, result: T) -> Lexed<T> {
        if self.rest.peek().is_some() { self.error("this is out of place") } else { Ok(result) }
    }

    fn take(&mut self, wanted: impl Fn(&Kind) -> bool) -> Option<Kind> {
        self.rest.next_if(|token| wanted(&token.kind)).map(|token| token.kind)
    }

    fn eat(&mut self, keyword: &str) -> bool {
        self.take(|kind| matches!(kind, Kind::Middle(middle) if *middle == keyword)).is_some()
    }

    fn sees_command(&mut self) -> bool {
        matches!(self.rest.peek(), Some(Token { kind: Kind::Command(_), .. }))
    }

    fn list(&mut self) -> Lexed<Node> {
        let mut nodes = Vec::new();
        while self.sees_command() {
            let node = self.chain()?;
            let separator = self.take(|kind| matches!(kind, Kind::Semicolon | Kind::Ampersand));
            let is_background = matches!(separator, Some(Kind::Ampersand));
            nodes.push(if is_background { Node::Background(Box::new(node)) } else { node });
            if separator.is_none() {
                break;
            }
        }
        Ok(one_or(nodes, Node::Sequence))
    }

    fn chain(&mut self) -> Lexed<Node> {
        let (first, mut rest) = (self.pipeline()?, Vec::new());
        while let Some(Kind::Connector(connector)) = self.take(|kind| matches!(kind, Kind::Connector(_))) {
            rest.push((connector, self.pipeline()?));
        }
        Ok(if rest.is_empty() { first } else { Node::Chain(Box::new(first), rest) })
    }

    fn pipeline(&mut self) -> Lexed<Node> {
        let mut stages = Vec::new();
        loop {
            match self.take(|kind| matches!(kind, Kind::Command(_))) {
                Some(Kind::Command(node)) => stages.push(node),
                _ => return self.error("a command must follow the operator"),
            }
            if self.take(|kind| matches!(kind, Kind::Pipe)).is_none() {
                return Ok(one_or(stages, Node::Pipeline));
            }
        }
    }

    fn body(&mut self) -> Lexed<Node> {
        if self.sees_command() { self.list() } else { self.error("a command must come before this") }
    }

    fn body_after(&mut self, keyword: &str) -> Lexed<Node> {
        if self.eat(keyword) { self.body() } else { self.error("`then` or `do` must come before this") }
    }

    fn loop_body(&mut self) -> Lexed<Box<Node>> {
        self.body_after("do").map(Box::new)
    }

    fn conditional(&mut self) -> Lexed<Node> {
        let mut branches = vec![(self.body()?, self.body_after("then")?)];
        while self.eat("elif") {
            branches.push((self.body()?, self.body_after("then")?));
        }
        let otherwise = if self.eat("else") { Some(Box::new(self.body()?)) } else { None };
        Ok(Node::If(branches, otherwise))
    }

    fn arms(&mut self) -> Lexed<Vec<Arm>> {
        let mut arms = Vec::new();
        while let Some(Kind::Patterns(patterns)) = self.take(|kind| matches!(kind, Kind::Patterns(_))) {
            let body = self.list()?;
            let end = self.take(|kind| matches!(kind, Kind::EndOfArm { .. }));
            let falls_through = matches!(end, Some(Kind::EndOfArm { falls_through: true }));
            arms.push(Arm { patterns, body, falls_through });
        }
        Ok(arms)
    }
}
