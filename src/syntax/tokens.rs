//! Splits text into whole simple commands, keywords and operators.

use std::rc::Rc;

use super::lexer::{Lexed, Lexer};
use super::{Connector, LoopHead, Node, Redirect, Span, Word, assemble, grammar};

pub(super) struct Token {
    pub(super) kind: Kind,
    pub(super) span: Span,
}

pub(super) enum Kind {
    Command(Node),
    Open(Box<Opener>, Option<Box<Prefix>>),
    /// `then`, `elif`, `else` or `do`.
    Middle(&'static str),
    /// `fi`, `done`, `esac`, `}` or `)`, with the redirections after it.
    Close(&'static str, Vec<Redirect>),
    Patterns(Vec<Word>),
    EndOfArm {
        falls_through: bool,
    },
    Pipe,
    Connector(Connector),
    Semicolon,
    Ampersand,
}

pub(super) enum Opener {
    If,
    While,
    For(LoopHead),
    CountingFor(Node),
    Case(Word),
    Group,
    Subshell,
}

/// Changes the meaning of the command that follows.
pub(super) enum Prefix {
    Function(String),
    Coprocess,
}

impl Prefix {
    pub(super) fn apply(prefix: Option<Box<Self>>, node: Node) -> Node {
        match prefix.map(|prefix| *prefix) {
            Some(Self::Function(name)) => Node::Function(name, Rc::new(node)),
            Some(Self::Coprocess) => Node::Background(Box::new(node)),
            None => node,
        }
    }
}

/// What earlier tokens mean for the next one. Bash's own lexer keeps the same.
#[derive(Default)]
struct Context {
    /// For each open compound command, whether it is a loop whose body is in braces.
    open: Vec<bool>,
    prefix: Option<Box<Prefix>>,
    wants_pattern: bool,
    follows_loop_head: bool,
}

const KEYWORDS: &[&str] = &[
    "if", "then", "elif", "else", "fi", "while", "until", "for", "select", "do", "done", "case", "esac", "{",
    "}", "[[", "function", "coproc", "time", "!",
];

impl Lexer<'_> {
    /// Reads commands to the end of the text or of the substitution.
    pub(super) fn script(&mut self) -> Lexed<Node> {
        let (mut tokens, mut context) = (Vec::<Token>::new(), Context::default());
        loop {
            let follows_command =
                matches!(tokens.last(), Some(Token { kind: Kind::Command(_) | Kind::Close(..), .. }));
            match follows_command && context.prefix.is_none() {
                true => self.skip_blanks(),
                false => self.skip_lines()?,
            }
            let is_closing = self.is_in_substitution && context.open.is_empty() && self.sees(")");
            if is_closing || self.peek().is_none() {
                break;
            }
            let start = self.at;
            self.count_piece()?;
            if let Some(kind) = self.token(&mut context)? {
                if context.prefix.is_some() {
                    return self.error("a function or coprocess has no body", start);
                }
                tokens.push(Token { kind, span: self.span_from(start) });
            }
        }
        if context.prefix.is_some() {
            return self.error("a function or coprocess has no body", self.at);
        }
        let end = self.span_from(self.at);
        let needs_grammar = tokens.iter().any(|token| matches!(token.kind, Kind::Open(..)));
        if needs_grammar {
            tokens = grammar::nest(tokens, self.budget)?;
        }
        assemble::script(tokens, end)
    }

    /// Moves past the line end that finishes the next command. False if the text ends before that.
    pub(super) fn skip_command(&mut self) -> Lexed<bool> {
        let (mut context, mut needs_operand) = (Context::default(), false);
        loop {
            self.skip_blanks();
            if self.eat("\n") {
                self.read_documents()?;
                if context.open.is_empty() && context.prefix.is_none() && !needs_operand {
                    return Ok(!self.has_open_document);
                }
            } else if self.peek().is_none() {
                return Ok(false);
            } else {
                self.count_piece()?;
                needs_operand = matches!(self.token(&mut context)?, Some(Kind::Pipe | Kind::Connector(_)));
            }
        }
    }

    /// Reads one token. `None` for a word such as `time` or `coproc`, which only affects what follows.
    fn token(&mut self, context: &mut Context) -> Lexed<Option<Kind>> {
        let start = self.at;
        if std::mem::take(&mut context.wants_pattern) {
            return match self.eat_word("esac") {
                true => self.close("esac", context).map(Some),
                false => Ok(Some(Kind::Patterns(self.case_patterns()?))),
            };
        }
        if let Some(operator) = self.operator()? {
            context.wants_pattern = matches!(operator, Kind::EndOfArm { .. });
            return Ok(Some(operator));
        }
        if let Some(expression) = self.double_parentheses()? {
            let node = Node::Arithmetic(expression, self.span_from(start));
            return self.self_contained(node, context).map(Some);
        }
        if self.eat("(") {
            return self.open(Opener::Subshell, context).map(Some);
        }
        if self.eat(")") {
            return self.close(")", context).map(Some);
        }
        if let Some(keyword) = self.keyword() {
            return self.after_keyword(keyword, start, context);
        }
        let simple = self.simple_command()?;
        if let ([name], [], []) = (&*simple.words, &*simple.assignments, &*simple.redirects)
            && let Some(name) = name.bare()
            && self.eat_empty_parentheses()
        {
            return self.set_prefix(Prefix::Function(name.into()), start, context);
        }
        if matches!(context.prefix.as_deref(), Some(Prefix::Function(_))) {
            return self.error("a function's body must be a compound command", start);
        }
        Ok(Some(Kind::Command(Prefix::apply(context.prefix.take(), Node::Simple(Box::new(simple))))))
    }

    fn operator(&mut self) -> Lexed<Option<Kind>> {
        Ok(Some(match self.peek() {
            Some(b'\n') => self.skip_lines().map(|()| Kind::Semicolon)?,
            Some(b';') if self.eat(";;&") || self.eat(";&") => Kind::EndOfArm { falls_through: true },
            Some(b';') if self.eat(";;") => Kind::EndOfArm { falls_through: false },
            Some(b';') if self.eat(";") => Kind::Semicolon,
            Some(b'&') if self.eat("&&") => Kind::Connector(Connector::And),
            Some(b'&') if !self.sees("&>") && self.eat("&") => Kind::Ampersand,
            Some(b'|') if self.eat("||") => Kind::Connector(Connector::Or),
            Some(b'|') if self.eat("|&") || self.eat("|") => Kind::Pipe,
            _ => return Ok(None),
        }))
    }

    fn keyword(&mut self) -> Option<&'static str> {
        let (first, start) = (self.peek()?, self.at);
        let keyword = *KEYWORDS.iter().find(|word| word.as_bytes()[0] == first && self.eat_word(word))?;
        if keyword == "time" {
            for option in ["-p", "--"] {
                self.skip_blanks();
                self.eat_word(option);
            }
            self.skip_blanks();
            // With other options, it can only be meant as the program of that name.
            if self.sees("-") {
                self.at = start;
                return None;
            }
        }
        Some(keyword)
    }

    fn after_keyword(
        &mut self,
        keyword: &'static str,
        start: usize,
        context: &mut Context,
    ) -> Lexed<Option<Kind>> {
        let follows_loop_head = std::mem::take(&mut context.follows_loop_head);
        let opener = match keyword {
            "if" => Opener::If,
            "while" | "until" => Opener::While,
            "for" | "select" => self.loop_opener(start, context)?,
            "case" => {
                context.wants_pattern = true;
                Opener::Case(self.case_subject(start)?)
            }
            "{" if follows_loop_head => {
                context.open.pop();
                context.open.push(true);
                return Ok(Some(Kind::Middle("do")));
            }
            "{" => Opener::Group,
            "then" | "elif" | "else" | "do" => return Ok(Some(Kind::Middle(keyword))),
            "[[" => {
                let test = self.test(start)?;
                return self.self_contained(test, context).map(Some);
            }
            "function" => {
                let name = self.required_word("a function needs a name")?;
                let Some(name) = name.bare() else {
                    return self.error("a function needs a plain name", start);
                };
                self.eat_empty_parentheses();
                return self.set_prefix(Prefix::Function(name.into()), start, context);
            }
            "coproc" => {
                self.skip_coprocess_name();
                return self.set_prefix(Prefix::Coprocess, start, context);
            }
            "time" | "!" => {
                self.skip_blanks();
                let stands_alone = matches!(self.peek(), None | Some(b'\n' | b';'));
                return Ok(stands_alone.then(|| Kind::Command(Node::Sequence(Vec::new()))));
            }
            _ => return self.close(keyword, context).map(Some),
        };
        self.open(opener, context).map(Some)
    }

    fn loop_opener(&mut self, start: usize, context: &mut Context) -> Lexed<Opener> {
        self.skip_blanks();
        let opener = match self.double_parentheses()? {
            Some(expression) => Opener::CountingFor(Node::Arithmetic(expression, self.span_from(start))),
            None => Opener::For(self.loop_head(start)?),
        };
        self.skip_blanks();
        self.eat(";");
        context.follows_loop_head = true;
        Ok(opener)
    }

    /// Skips the name after `coproc`. A word is one only if a compound command follows it.
    fn skip_coprocess_name(&mut self) {
        self.skip_blanks();
        let start = self.at;
        let name = self.take_name();
        self.skip_blanks();
        let end = self.at;
        let openers = ["{", "if", "while", "until", "for", "select", "case", "[["];
        let is_name = !KEYWORDS.contains(&name.as_str())
            && (self.sees("(") || openers.iter().any(|opener| self.eat_word(opener)));
        self.at = if is_name { end } else { start };
    }

    fn set_prefix(&mut self, prefix: Prefix, start: usize, context: &mut Context) -> Lexed<Option<Kind>> {
        match context.prefix.replace(Box::new(prefix)) {
            Some(_) => self.error("a function or coprocess has no body", start),
            None => Ok(None),
        }
    }

    fn open(&mut self, opener: Opener, context: &mut Context) -> Lexed<Kind> {
        self.descend()?;
        context.open.push(false);
        Ok(Kind::Open(Box::new(opener), context.prefix.take()))
    }

    fn close(&mut self, keyword: &'static str, context: &mut Context) -> Lexed<Kind> {
        let Some(is_braced_loop) = context.open.pop() else {
            return self.error("this closes nothing", self.at - 1);
        };
        self.budget.depth -= 1;
        let keyword = if is_braced_loop && keyword == "}" { "done" } else { keyword };
        Ok(Kind::Close(keyword, self.trailing_redirects()?))
    }

    /// Makes the token for `((..))` or `[[..]]`, which hold no commands, and reads the redirections after it.
    fn self_contained(&mut self, node: Node, context: &mut Context) -> Lexed<Kind> {
        let start = self.at;
        let node = assemble::redirected(node, self.trailing_redirects()?, self.span_from(start));
        Ok(Kind::Command(Prefix::apply(context.prefix.take(), node)))
    }

    fn trailing_redirects(&mut self) -> Lexed<Vec<Redirect>> {
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            self.skip_blanks();
        }
        Ok(redirects)
    }
}
