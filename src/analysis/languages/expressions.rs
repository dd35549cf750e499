//! Evaluates the expressions of inline code as far as it can, and hands each call to `calls.rs`.

use std::collections::BTreeMap;

use super::script::ScriptFacts;
use super::tokens::Token;
use super::{Language, WORK_PER_BYTE};
use crate::analysis::value::{NAME, Source, Taint, Text};
use crate::analysis::walker::Walker;

/// Brackets nested deeper than this are read as if they were not there.
const MAX_DEPTH: usize = 12;
const MAX_ORIGIN_BYTES: usize = 128;
const WORK_PER_ITEM: usize = 256;

/// The value of an expression in inline code: a string, a path or a list.
///
/// A value that cannot be worked out becomes [`NAME`], which no rule objects to, since most scripts compute
/// their paths.
#[derive(Clone, Default)]
pub(super) struct Item {
    /// The elements of a list, or else the one text.
    pub(super) parts: Vec<Text>,
    pub(super) is_list: bool,
    /// The dotted names that lead to it, such as `os.path`.
    pub(super) origin: String,
    /// The keyword, if it was passed as `keyword=value`.
    pub(super) keyword: String,
}

impl Item {
    pub(super) fn unknown(taint: Taint) -> Self {
        Text::new(NAME, taint).into()
    }

    pub(super) fn text(&self) -> Text {
        Text::join(&self.parts, " ")
    }
}

impl From<Text> for Item {
    fn from(text: Text) -> Self {
        Self { parts: vec![text], ..Self::default() }
    }
}

pub(super) fn taint_of(items: &[Item]) -> Taint {
    Taint::of(items.iter().flat_map(|item| &item.parts))
}

/// Goes once through a script's tokens, tracks its variables, and reports its calls to the walker.
pub(super) struct Evaluator<'r, 'w, 't> {
    pub(super) walker: &'r mut Walker<'w>,
    pub(super) language: Language,
    pub(super) facts: ScriptFacts,
    rest: &'t [Token<'t>],
    variables: BTreeMap<&'t str, Item>,
    depth: usize,
}

impl<'r, 'w, 't> Evaluator<'r, 'w, 't> {
    pub(super) fn new(walker: &'r mut Walker<'w>, language: Language, tokens: &'t [Token<'t>]) -> Self {
        Self {
            walker,
            language,
            facts: ScriptFacts::default(),
            rest: tokens,
            variables: BTreeMap::new(),
            depth: 0,
        }
    }

    pub(super) fn read_all(&mut self) {
        while !self.rest.is_empty() {
            self.sequence(None);
        }
    }

    /// Consumes the next token if it is `symbol`, and returns whether it was.
    fn eat(&mut self, symbol: char) -> bool {
        let is_there = self.rest.first() == Some(&Token::Symbol(symbol));
        self.rest = &self.rest[usize::from(is_there)..];
        is_there
    }

    /// Reads expressions up to `closer`. Statements, arguments and list elements are all read this way.
    fn sequence(&mut self, closer: Option<char>) -> Vec<Item> {
        let (mut items, start): (Vec<Item>, _) = (Vec::new(), self.rest);
        while !self.rest.is_empty() && !closer.is_some_and(|closer| self.eat(closer)) {
            match self.rest {
                [Token::Name(name), Token::Symbol('='), after @ ..]
                    if !matches!(after.first(), Some(Token::Symbol('=' | '>' | '~'))) =>
                {
                    self.rest = after;
                    let item = self.expression().unwrap_or_default();
                    if closer == Some(')') {
                        items.push(Item { keyword: (*name).to_owned(), ..item });
                    } else {
                        self.variables.insert(name, item);
                    }
                }

                [Token::Name("as"), Token::Name(name), after @ ..] => {
                    self.rest = after;
                    self.variables.insert(name, items.pop().unwrap_or_default());
                }
                [Token::Name("for"), Token::Name(name), Token::Name("in" | "of"), after @ ..] => {
                    self.rest = after;
                    let item = self.expression().unwrap_or_default();
                    // Of the listed paths, one that leaves the workspace matters most.
                    let chosen =
                        item.parts.iter().find(|part| part.starts_with(['/', '~'])).or(item.parts.first());
                    self.variables.insert(name, chosen.cloned().unwrap_or_else(|| NAME.into()).into());
                    // A comprehension uses its variable before it names it.
                    if closer.is_some() && self.walker.charge(WORK_PER_BYTE * (start.len() - self.rest.len()))
                    {
                        let after = std::mem::replace(&mut self.rest, start);
                        items = Vec::from_iter(self.expression());
                        self.rest = after;
                    }
                }
                [Token::Name("def" | "function" | "sub" | "class"), Token::Name(_), after @ ..] => {
                    self.rest = after
                }
                [_, after @ ..] => match self.expression() {
                    Some(item) if closer.is_none() => items = vec![item],
                    Some(item) if self.walker.charge(WORK_PER_ITEM) => items.push(item),
                    Some(_) => {}
                    None => self.rest = after,
                },
                [] => {}
            }
        }
        items
    }

    fn bracketed(&mut self, closer: char) -> Vec<Item> {
        self.nested(|evaluator| evaluator.sequence(Some(closer))).unwrap_or_default()
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Vec<Item>) -> Option<Vec<Item>> {
        if self.depth == MAX_DEPTH || !self.walker.descend() {
            return None;
        }
        self.depth += 1;
        let items = read(self);
        self.depth -= 1;
        self.walker.ascend();
        Some(items)
    }

    /// Reads terms joined by concatenation, `/` or `%`. If no expression starts here, consumes nothing and
    /// returns `None`.
    fn expression(&mut self) -> Option<Item> {
        let mut item = self.term()?;
        let joiner = if matches!(self.language, Language::Perl | Language::Php) { '.' } else { '+' };
        while let [Token::Symbol(operator), after @ ..] = self.rest
            && [joiner, '/', '%'].contains(operator)
        {
            self.rest = after;
            let Some(right) = self.term() else { break };
            if !self.walker.charge(item.parts.iter().chain(&right.parts).map(Text::weight).sum()) {
                break;
            }
            match operator {
                '/' => item = item.text().child(&right.text()).into(),
                '%' => {
                    item = Text::new(item.text().replacen("%s", &right.text(), 1), taint_of(&[item, right]))
                        .into()
                }
                _ if item.is_list => item.parts.extend(right.parts),
                _ => item = Text::join([&item.text(), &right.text()], "").into(),
            }
        }
        Some(item)
    }

    fn term(&mut self) -> Option<Item> {
        let (first, after) = self.rest.split_first()?;
        if matches!(first, Token::Symbol(symbol) if !"([{".contains(*symbol)) {
            return None;
        }
        self.rest = after;
        let item = match first {
            Token::Text { text, interpolates: true } => self.interpolated(text).into(),
            Token::Text { text, interpolates: false } => Text::from(text.as_str()).into(),
            Token::Command(command) => {
                let command = self.interpolated(command);
                self.spawn(&[command.into()])
            }
            Token::Name("await" | "new") if starts_with_variable(after) => {
                return self.term();
            }
            Token::Name(name) => self.variable(name),
            Token::Symbol('(') => {
                let mut items = self.bracketed(')');
                if items.len() == 1 { items.remove(0) } else { list(items) }
            }
            Token::Symbol(opener) => list(self.bracketed(if *opener == '[' { ']' } else { '}' })),
        };
        Some(self.postfixes(item, if let Token::Name(name) = first { name } else { "" }))
    }

    fn variable(&mut self, name: &str) -> Item {
        let known = self
            .variables
            .get(name)
            .filter(|item| self.walker.charge(item.parts.iter().map(Text::weight).sum()));
        let item = known.cloned().unwrap_or_else(|| Item::unknown(Taint::default()));
        let origin = if item.origin.is_empty() { name.to_owned() } else { item.origin.clone() };
        self.member(Item { origin, ..item }, name)
    }

    /// Evaluates a name with a known meaning, such as `environ`, `stdin` or `parent`. For any other,
    /// returns `owner` unchanged.
    fn member(&mut self, owner: Item, name: &str) -> Item {
        let origin = owner.origin.clone();
        let item = match name {
            "environ" | "ENV" | "$ENV" | "$_ENV" | "ENVIRON" => {
                Item::unknown(Taint::secret(Source::Environment, name))
            }
            "env" if matches!(&*origin, "process.env" | "Deno.env" | "Bun.env") => {
                Item::unknown(Taint::secret(Source::Environment, name))
            }
            "home" if origin == "Dir.home" => self.environment_variable("HOME"),
            "stdin" | "STDIN" => Item::unknown(self.walker.read_stdin().taint()),
            "parent" if self.walker.charge(owner.parts.iter().map(Text::weight).sum()) => {
                owner.text().child(&"..".into()).into()
            }
            _ if origin.strip_suffix(name) == Some("process.env.") => self.environment_variable(name),
            _ => return owner,
        };
        Item { origin, ..item }
    }

    pub(super) fn environment_variable(&mut self, name: &str) -> Item {
        let value = self.walker.scalar(name)[0].clone();
        if value.is_known() { value.into() } else { Item::unknown(value.taint) }
    }

    /// Applies the member accesses, subscripts and calls that follow `item`, whose last name is `name`.
    fn postfixes(&mut self, mut item: Item, mut name: &'t str) -> Item {
        loop {
            let is_environment = matches!(name, "environ" | "env" | "ENV" | "$ENV" | "$_ENV" | "ENVIRON");
            let has_dots = !matches!(self.language, Language::Perl | Language::Php);
            match self.rest {
                [Token::Symbol('.'), Token::Name(member), after @ ..] if has_dots => {
                    (name, self.rest) = (member, after)
                }
                [Token::Symbol(':'), Token::Symbol(':'), Token::Name(member), after @ ..]
                | [Token::Symbol('-'), Token::Symbol('>'), Token::Name(member), after @ ..] => {
                    (name, self.rest) = (member, after)
                }
                [Token::Symbol('[' | '{'), key, Token::Symbol(']' | '}'), after @ ..] if is_environment => {
                    self.rest = after;
                    item = self.environment_variable(match key {
                        Token::Text { text, .. } => text,
                        Token::Name(name) => name,
                        _ => "",
                    });
                    name = "";
                    continue;
                }
                [Token::Symbol('['), after @ ..] => {
                    self.rest = after;
                    self.bracketed(']');
                    (item, name) = (Item::unknown(taint_of(&[item])), "");
                    continue;
                }
                _ => match self.arguments(name) {
                    Some(arguments) => {
                        // After `import rmtree as r`, the origin has the real name.
                        let real =
                            if name.is_empty() { "" } else { item.origin.rsplit('.').next().unwrap_or(name) };
                        let real = if item.origin.len() < MAX_ORIGIN_BYTES { real } else { name }.to_owned();
                        (item, name) = (self.call(item, &real, &arguments), "");
                        continue;
                    }
                    None => return item,
                },
            }
            if item.origin.len() < MAX_ORIGIN_BYTES {
                item.origin.extend([".", name]);
            }
            item = self.member(item, name);
        }
    }

    /// Reads the arguments of a call to `name`, if a call follows.
    fn arguments(&mut self, name: &str) -> Option<Vec<Item>> {
        if self.eat('(') {
            return Some(self.bracketed(')'));
        }
        // Perl and Ruby need no parentheses.
        let is_bare_call = matches!(self.language, Language::Perl | Language::Ruby)
            && !name.is_empty()
            && match self.rest.first() {
                Some(Token::Name(_)) => matches!(
                    name,
                    "exec" | "system" | "eval" | "unlink" | "rmtree" | "rm_rf" | "rm_r" | "puts" | "print"
                ),
                next => matches!(next, Some(Token::Text { .. })),
            };
        if !is_bare_call {
            return None;
        }
        self.nested(|evaluator| {
            let mut arguments = Vec::from_iter(evaluator.expression());
            while evaluator.eat(',') {
                arguments.extend(evaluator.expression());
            }
            arguments
        })
    }

    /// Replaces each `{name}`, `${name}` or `#{name}` in a string by the variable's value.
    fn interpolated(&mut self, text: &str) -> Text {
        let (mut result, mut rest) = (Text::default(), text);
        while let Some((before, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            let is_environment = before.ends_with("$ENV") || name.contains("env") || name.starts_with("ENV[");
            let key = name
                .trim_end_matches([']', ')', '\'', '"'])
                .rsplit(['.', '\'', '"'])
                .next()
                .unwrap_or_default();
            let value = match name {
                _ if is_environment => self.environment_variable(key),
                _ if name.contains("home") && !self.variables.contains_key(name) => {
                    self.environment_variable("HOME")
                }
                _ => self.variable(name),
            };
            result.text.push_str(before.trim_end_matches("$ENV").trim_end_matches(['$', '#']));
            result.push(&value.text());
            rest = after;
        }
        result.text.push_str(rest);
        result
    }
}

fn list(items: Vec<Item>) -> Item {
    Item { parts: items.into_iter().flat_map(|item| item.parts).collect(), is_list: true, ..Item::default() }
}

fn starts_with_variable(tokens: &[Token]) -> bool {
    matches!(tokens.first(), Some(Token::Name(name)) if !matches!(*name, "await" | "new"))
}
