//! What is known of a string: its text, with holes for the unknown parts, and where it came from.

use std::ops::Deref;
use std::rc::Rc;

// Holes are Unicode noncharacters, so that text with holes can be joined, split and parsed like any
// other. A command that spells one out only makes that part of itself unknown.

/// Anything at all.
pub(super) const UNKNOWN: &str = "\u{fdd0}";
/// A variable that the command neither sets nor inherits: probably empty.
pub(crate) const UNSET: &str = "\u{fdd1}";
/// Some ordinary name or number: never empty, never `..`.
pub(super) const NAME: &str = "\u{fdd2}";
/// What a file held before the command started.
pub(super) const CONTENTS: &str = "\u{fdd3}";

/// How many possibilities are kept apart for one value or one command line.
pub(super) const MAX_CHOICES: usize = 32;
const MAX_SECRETS: usize = 8;

pub(crate) fn is_hole(character: char) -> bool {
    ('\u{fdd0}'..='\u{fdd3}').contains(&character)
}

pub(crate) fn has_hole(text: &str) -> bool {
    !text.is_ascii() && text.contains(is_hole)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Secret {
    pub(crate) source: Source,
    /// The path, the variable's name or the command.
    pub(crate) name: Rc<str>,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    File,
    Variable,
    Environment,
    Command,
    /// No credential, but not for others to have: the whole workspace, a dump, personal files.
    Bulk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Whole,
    /// Some lines or fields of it.
    Excerpt,
    /// Changed so that redaction would not know it.
    Encoded,
    /// It went into a program that may or may not pass it on.
    Derived,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Taint {
    pub(super) marks: u8,
    pub(super) secrets: Vec<Secret>,
}

impl Taint {
    pub(super) const DOWNLOADED: u8 = 1;
    pub(super) const DECODED: u8 = 2;
    /// Read from a raw connection.
    pub(super) const SOCKET: u8 = 4;
    /// Printed by a shell that takes its commands from stdin.
    pub(super) const SHELL: u8 = 8;
    /// Its `*`, `?` and `[` are patterns.
    pub(super) const GLOB: u8 = 16;
    /// The stdin that wardsh itself was given.
    pub(super) const INHERITED: u8 = 32;

    pub(super) fn marked(marks: u8) -> Self {
        Self { marks, secrets: Vec::new() }
    }

    pub(super) fn secret(source: Source, name: &str) -> Self {
        Self { marks: 0, secrets: vec![Secret { source, name: name.into(), form: Form::Whole }] }
    }

    pub(super) fn of<'a>(texts: impl IntoIterator<Item = &'a Text>) -> Self {
        let mut all = Self::default();
        texts.into_iter().for_each(|text| all.add(&text.taint));
        all
    }

    pub(super) fn without_secrets(&self) -> Self {
        Self::marked(self.marks)
    }

    pub(super) fn has(&self, marks: u8) -> bool {
        self.marks & marks != 0
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.marks |= other.marks;
        for secret in &other.secrets {
            if self.secrets.contains(secret) {
                continue;
            }
            if self.secrets.len() < MAX_SECRETS {
                self.secrets.push(secret.clone());
            } else if secret.source != Source::Variable {
                // Harmless tokens must not crowd out a key.
                self.secrets[0] = secret.clone();
            }
        }
    }

    pub(super) fn in_form(mut self, form: Form) -> Self {
        let changes = |secret: &&mut Secret| {
            form == Form::Derived || matches!(secret.form, Form::Whole | Form::Excerpt)
        };
        self.secrets.iter_mut().filter(changes).for_each(|secret| secret.form = form);
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Text {
    pub(super) text: String,
    pub(super) taint: Taint,
}

impl Text {
    pub(super) fn new(text: impl Into<String>, taint: Taint) -> Self {
        Self { text: text.into(), taint }
    }

    pub(super) fn unknown(mut taint: Taint) -> Self {
        taint.marks &= !(Taint::GLOB | Taint::INHERITED);
        Self::new(UNKNOWN, taint)
    }

    pub(super) fn glob(text: impl Into<String>) -> Self {
        Self::new(text, Taint::marked(Taint::GLOB))
    }

    /// Other text from the same source.
    pub(super) fn with(&self, text: impl Into<String>) -> Self {
        Self::new(text, self.taint.clone())
    }

    pub(super) fn after(&self, prefix: &str) -> Option<Self> {
        self.strip_prefix(prefix).map(|rest| self.with(rest))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn is_known(&self) -> bool {
        !has_hole(self)
    }

    pub(super) fn is_glob(&self) -> bool {
        self.taint.has(Taint::GLOB) && self.contains(['*', '?', '['])
    }

    pub(super) fn push(&mut self, other: &Self) {
        self.text.push_str(other);
        self.taint.add(&other.taint);
    }

    pub(super) fn join<'a>(texts: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let mut joined = Self::default();
        for (index, text) in texts.into_iter().enumerate() {
            joined.text.push_str(if index > 0 { separator } else { "" });
            joined.push(text);
        }
        joined
    }

    /// `self/name`.
    pub(super) fn child(&self, name: &Self) -> Self {
        Self::join([self, name], if self.ends_with('/') { "" } else { "/" })
    }

    /// What copying it costs.
    pub(super) fn weight(&self) -> usize {
        self.len() + size_of::<Self>() + self.taint.secrets.len() * size_of::<Secret>()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::new(text, Taint::default())
    }
}

/// One of several texts. There is always at least one.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Value(Vec<Text>);

impl Value {
    /// The empty string if there are no choices.
    pub(super) fn one_of(choices: impl IntoIterator<Item = Text>) -> Self {
        let mut choices = choices.into_iter();
        let mut value = Self::from(choices.next().unwrap_or_default());
        choices.for_each(|choice| value.add(choice));
        value
    }

    pub(super) fn add(&mut self, choice: Text) {
        if self.0.contains(&choice) {
            return;
        }
        self.0.push(choice);
        if self.0.len() > MAX_CHOICES {
            let rest = self.0.split_off(MAX_CHOICES - 1);
            self.0.push(Text::unknown(Taint::of(&rest)));
        }
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|choice| self.add(choice.clone()));
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.0 = combined(std::mem::take(&mut self.0), other, Text::push);
    }

    pub(super) fn map(&self, change: impl FnMut(&Text) -> Text) -> Self {
        Self::one_of(self.iter().map(change))
    }

    pub(super) fn taint(&self) -> Taint {
        Taint::of(self.iter())
    }

    pub(super) fn weight(&self) -> usize {
        self.iter().map(Text::weight).sum()
    }
}

impl Default for Value {
    fn default() -> Self {
        Text::default().into()
    }
}

impl Deref for Value {
    type Target = [Text];

    fn deref(&self) -> &[Text] {
        &self.0
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        Self(vec![text])
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Text::from(text).into()
    }
}

/// Each of `left` extended by each of `right`. When that is too many, each is used at least once.
pub(super) fn combined<L: Clone, R>(mut left: Vec<L>, right: &[R], extend: impl Fn(&mut L, &R)) -> Vec<L> {
    if let [only] = right {
        left.iter_mut().for_each(|item| extend(item, only));
        return left;
    }
    let all = left.len() * right.len();
    let (count, stride) =
        if all <= MAX_CHOICES { (all, left.len()) } else { (left.len().max(right.len()), 1) };
    let pair = |index: usize| {
        let mut item = left[index % left.len()].clone();
        extend(&mut item, &right[index / stride % right.len()]);
        item
    };
    (0..count).map(pair).collect()
}
