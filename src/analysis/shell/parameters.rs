//! Parameter expansion: `$name`, and `${name}` with its subscripts and operators.

use super::state::{Lists, add_choice, weight};
use super::variables::reference_marker;
use crate::analysis::paths::glob_matches;
use crate::analysis::value::{Form, NAME, Taint, Text, UNKNOWN, UNSET, Value, combined, is_hole};
use crate::analysis::walker::Walker;
use crate::syntax::{Operation, Parameter, Word};

/// The longest value that is trimmed by a glob, which takes quadratic time. A longer one becomes unknown.
const MAX_MATCHED_BYTES: usize = 256;

impl Walker<'_> {
    /// Returns each list of words that `parameter` may expand to.
    pub(super) fn parameter(&mut self, parameter: &Parameter, is_quoted: bool) -> Lists {
        let subscript = parameter.subscript.as_ref().map(|word| self.expand_unsplit(word));
        let selector = subscript.as_ref().map_or(parameter.name.as_str(), |value| value[0].as_str());
        let is_list = matches!(selector, "@" | "*");
        let mut lists = self.elements(&parameter.name, subscript.as_ref(), is_list);
        let is_reference = self.is_assigned(&reference_marker(&parameter.name));
        if parameter.is_indirect || is_reference {
            lists = if is_list { vec![vec![NAME.into()]] } else { self.indirect(&lists) };
        }
        let lists = match &parameter.operation {
            Operation::Plain => lists,
            Operation::Length => vec![vec![NAME.into()]],
            Operation::Fallback { operator, has_colon, word } => {
                self.fallback(&parameter.name, lists, *operator, *has_colon, word)
            }
            Operation::Trim { from_end, longest, pattern } => {
                let patterns = self.expand_unsplit(pattern);
                let matching =
                    |text: &Text| text.len().min(MAX_MATCHED_BYTES).pow(2) * patterns.weight() / 16;
                self.charge(lists.iter().flatten().map(matching).sum());
                self.edited(lists, &patterns, |text, pattern| trimmed(text, pattern, *from_end, *longest))
            }
            Operation::Replace { everywhere, pattern, with } => {
                self.replaced(lists, pattern, with, *everywhere)
            }
            Operation::Slice(bounds) => self.sliced(lists, bounds, &parameter.name, is_list),
            Operation::Other(form) => self.transformed(lists, form),
        };
        match selector == "*" && is_quoted {
            true => {
                let separator: String = self.separators().chars().take(1).collect();
                lists.iter().map(|list| vec![Text::join(list, &separator)]).collect()
            }
            false => lists,
        }
    }

    /// Looks up a variable or a positional parameter, and picks the elements that `subscript` may select.
    fn elements(&mut self, name: &str, subscript: Option<&Value>, is_list: bool) -> Lists {
        let position = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let lists = self.variable(if position.is_some() || name == "*" { "@" } else { name });
        if is_list {
            return lists;
        }
        if let Some(subscript) = subscript {
            subscript.iter().for_each(|text| self.arithmetic(text));
        }
        let index = match subscript.map(|value| &value[..]) {
            None => Some(position.unwrap_or(0)),
            Some([only]) => only.parse().ok(),
            Some(_) => None,
        };
        let mut picked = Vec::new();
        for list in lists {
            // A hole at the end may stand for any number of words.
            let beyond = || list.last().filter(|last| last.starts_with(is_hole) && !last.starts_with(NAME));
            match index.filter(|_| !list.is_empty()).or(list.is_empty().then_some(0)) {
                Some(index) => add_choice(
                    &mut picked,
                    vec![list.get(index).or_else(beyond).cloned().unwrap_or_default()],
                ),
                None => list.into_iter().for_each(|element| add_choice(&mut picked, vec![element])),
            }
        }
        picked
    }

    /// Looks up the variables that `names` name, for `${!x}` and namerefs.
    fn indirect(&mut self, names: &Lists) -> Lists {
        let mut lists = Vec::new();
        for name in names.iter().flatten() {
            self.subscripts_in(name);
            let found = if name.is_known() { self.variable(name) } else { vec![vec![UNKNOWN.into()]] };
            found.into_iter().for_each(|list| add_choice(&mut lists, list));
        }
        if lists.is_empty() { vec![Vec::new()] } else { lists }
    }

    /// Expands `${name-word}` and its forms with `=`, `+` and `?`. `lists` are the variable's possible
    /// values.
    fn fallback(&mut self, name: &str, lists: Lists, operator: u8, has_colon: bool, word: &Word) -> Lists {
        let other = self.expand_unsplit(word);
        let mut results = Vec::new();
        for list in lists {
            let value = Text::join(&list, " ");
            let is_unset = value.as_str() == UNSET;
            let is_missing = is_unset || value.is_empty() && has_colon;
            let may_be_missing = value.is_empty() || value.as_str() == UNKNOWN;
            let (keeps, takes_other) = match operator {
                b'+' => (false, is_unset || !is_missing),
                b'?' => (!is_missing, false),
                _ => (!is_missing, is_missing || may_be_missing),
            };
            if keeps {
                add_choice(&mut results, list);
            }
            for text in other.iter().filter(|_| takes_other) {
                // An unset secret is still a secret wherever it is set.
                let taint = if is_unset && operator != b'+' { value.taint.clone() } else { Taint::default() };
                add_choice(&mut results, vec![Text::join([text, &Text::new("", taint)], "")]);
            }
            match operator {
                b'+' if is_missing || may_be_missing => add_choice(&mut results, vec![Text::default()]),
                // The command stops here unless someone has given the variable a value.
                b'?' if is_missing => add_choice(&mut results, vec![value.with(NAME)]),
                _ => {}
            }
            self.charge(other.weight());
        }
        if matches!(operator, b'=' | b'?')
            && name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        {
            self.assign_lists(name, results.clone());
        }
        results
    }

    /// Applies `edit` to each element, once for each possible operand. Where it returns `None`, the element
    /// becomes unknown.
    fn edited(
        &mut self,
        lists: Lists,
        operands: &[Text],
        edit: impl Fn(&str, &str) -> Option<String>,
    ) -> Lists {
        if !self.charge(weight(&lists).saturating_mul(operands.iter().map(Text::weight).sum())) {
            return lists;
        }
        combined(lists, operands, |list, operand| {
            for text in list {
                *text = match edit(text, operand).filter(|_| operand.is_known()) {
                    // What is left of `*.txt` without `.txt` is some name, and not every name.
                    Some(new)
                        if text.is_glob() && new.trim_end_matches('/') != text.trim_end_matches('/') =>
                    {
                        text.with(new.replace('*', NAME))
                    }
                    Some(new) => text.with(new),
                    None => Text::unknown(text.taint.clone().in_form(Form::Excerpt)),
                };
            }
        })
    }

    fn replaced(&mut self, lists: Lists, pattern: &Word, with: &Word, everywhere: bool) -> Lists {
        let (patterns, with) = (self.expand_unsplit(pattern), self.expand_unsplit(with));
        self.charge(weight(&lists).saturating_mul(with.weight()) / size_of::<Text>());
        let mut lists = self.edited(lists, &patterns, |text, pattern| match &with[..] {
            [with] if !pattern.contains(['*', '?', '[']) && !pattern.starts_with(['#', '%']) => {
                let count = if pattern.is_empty() {
                    0
                } else if everywhere {
                    usize::MAX
                } else {
                    1
                };
                Some(text.replacen(pattern, with, count))
            }
            _ => None,
        });
        lists.iter_mut().flatten().for_each(|text| text.taint.add(&with.taint()));
        lists
    }

    fn sliced(&mut self, lists: Lists, bounds: &Word, name: &str, is_list: bool) -> Lists {
        let bounds = self.expand_unsplit(bounds);
        bounds.iter().for_each(|text| self.arithmetic(text));
        let parse = |bounds: &str| -> Option<(usize, usize)> {
            let (offset, length) = bounds.split_once(':').unwrap_or((bounds, "4294967295"));
            Some((offset.trim().parse().ok()?, length.trim().parse().ok()?))
        };
        if !is_list {
            return self.edited(lists, &bounds, |text, bounds| {
                let (offset, length) = parse(bounds).filter(|_| !text.contains(is_hole))?;
                Some(text.chars().skip(offset).take(length).collect())
            });
        }
        combined(lists, &bounds, |list, bounds| {
            match parse(bounds).filter(|_| list.iter().all(Text::is_known)) {
                Some((offset, length)) => {
                    let offset = offset.saturating_sub(usize::from(matches!(name, "@" | "*")));
                    *list = list.drain(..).skip(offset).take(length).collect();
                }
                None => *list = vec![Text::unknown(Taint::of(list.iter()))],
            }
        })
    }

    /// Expands the remaining operators, such as `${x^^}` and `${x@Q}`. Most give an unknown value.
    fn transformed(&mut self, lists: Lists, form: &Word) -> Lists {
        let forms = self.expand_unsplit(form);
        if forms.iter().any(|form| form.as_str() == "@P") {
            lists.iter().flatten().for_each(|prompt| self.expand_again(prompt));
        }
        self.edited(lists, &forms, |text, form| match form {
            "^^" | "@U" => Some(text.to_uppercase()),
            ",," | "@L" => Some(text.to_lowercase()),
            "@Q" => Some(shell_words::quote(text).into_owned()),
            _ => None,
        })
    }
}

/// Removes a prefix or a suffix, as `${x#pattern}` and `${x%pattern}` do. `None` if the text is too long to
/// match.
fn trimmed(text: &str, pattern: &str, from_end: bool, longest: bool) -> Option<String> {
    if !pattern.contains(['*', '?', '[']) {
        let rest = if from_end { text.strip_suffix(pattern) } else { text.strip_prefix(pattern) };
        return Some(rest.unwrap_or(text).to_owned());
    }
    if text.len() > MAX_MATCHED_BYTES {
        return None;
    }
    let cuts = (0..=text.len()).filter(|&at| text.is_char_boundary(at)).map(|at| text.split_at(at));
    let mut kept = cuts.filter_map(|(start, end)| match from_end {
        true => glob_matches(pattern, end).then_some(start),
        false => glob_matches(pattern, start).then_some(end),
    });
    Some(if from_end == longest { kept.next() } else { kept.next_back() }.unwrap_or(text).to_owned())
}
