//! The detectors that a profile turns on, each with its kind and mode.

use std::borrow::Cow;

use super::Class;
use super::detect::formats::Format;
use super::detect::pattern::{Pattern, Walker};
use super::detect::personal::{self, Datum};
use super::detect::{assignment, custom, http, private_key, providers};
use super::index::{Fit, Index};
use super::known::Needle;
use super::text::{Read, Seen, Text};
use crate::profile::output::{Mode, Output, Wanted};

pub(super) struct Catalogue {
    /// Of two matches that start together, the earlier entry names the marker.
    pub(super) entries: Vec<Entry>,
    pub(super) index: Index,
}

pub(super) struct Entry {
    pub(super) kind: Cow<'static, str>,
    pub(super) class: Class,
    pub(super) mode: Mode,
    detector: Detector,
}

type Look = fn(Text, usize, &str) -> Read<Seen>;

enum Detector {
    Value(Box<Needle>),
    Format(&'static Format, Pattern),
    Personal(&'static Datum, Pattern),
    Custom(custom::Rule),
    /// Reads on from a keyword.
    Keyword(&'static str, Look),
    /// Reads an assignment to a name with this word in it.
    Name(&'static str),
}

impl Entry {
    pub(super) fn look(&self, text: Text, at: usize, walker: &mut Walker) -> Read<Seen> {
        match &self.detector {
            Detector::Value(needle) => needle.look(text.holding(at), at),
            Detector::Format(format, pattern) => format.look(text, at, pattern, walker),
            Detector::Personal(datum, pattern) => datum.look(text.holding(at), at, pattern, walker),
            Detector::Custom(rule) => rule.look(text.holding(at), at, walker),
            Detector::Keyword(keyword, look) => look(text, at, keyword),
            Detector::Name(word) => assignment::look(text, at, word),
        }
    }
}

impl Catalogue {
    pub(super) fn new(settings: &Output, known: &[String]) -> Self {
        let mut all = Self { entries: Vec::with_capacity(160 + 5 * known.len()), index: Index::new() };
        for canary in &settings.canaries {
            all.add_custom("canary".into(), Class::Canary, Mode::Block, &Wanted::Text(canary.0.clone()));
            all.add_value("canary", Class::Canary, Mode::Block, &canary.0);
        }
        if settings.secrets != Mode::Off {
            all.add_secrets(settings, known);
        }
        for rule in settings.rules.iter().filter(|rule| rule.mode != Mode::Off) {
            all.add_custom(rule.kind.clone().into(), Class::Custom, rule.mode, &rule.wanted);
        }
        for (datum, mode) in personal::chosen(&settings.personal) {
            let detector = Detector::Personal(datum, Pattern::new(datum.pattern));
            all.add(Entry { kind: datum.kind.into(), class: Class::Personal, mode, detector }, [""]);
        }
        all
    }

    pub(super) fn of_values(values: &[String]) -> Self {
        let mut all = Self { entries: Vec::new(), index: Index::new() };
        values.iter().for_each(|value| all.add_value("known-secret", Class::Secret, Mode::Redact, value));
        all
    }

    fn add_secrets(&mut self, settings: &Output, known: &[String]) {
        let mode = settings.secrets;
        let secret =
            |kind: &'static str, detector| Entry { kind: kind.into(), class: Class::Secret, mode, detector };
        // A key's marker is written before the key has been read, so it can say nothing about it.
        let key_mode = if mode == Mode::Block { mode } else { Mode::Redact };
        let key = secret("private-key", Detector::Keyword(private_key::BEGIN, private_key::start));
        self.add(Entry { mode: key_mode, ..key }, [private_key::BEGIN]);
        for format in providers::FORMATS {
            let detector = Detector::Format(format, Pattern::new(format.pattern));
            self.add(secret(format.kind, detector), format.keywords);
        }
        for value in known {
            self.add_value("known-secret", Class::Secret, mode, value);
        }
        let credentials: [(_, _, Look); _] = [
            ("url-password", "://", http::url_password),
            ("authorization", "authorization", http::authorization),
            ("authorization", "bearer ", http::bearer),
        ];
        for (kind, keyword, look) in credentials {
            self.add(secret(kind, Detector::Keyword(keyword, look)), [keyword]);
        }
        for word in assignment::KEYWORDS.iter().filter(|_| settings.assignments) {
            self.add(secret("secret-assignment", Detector::Name(word)), [word]);
        }
    }

    fn add_value(&mut self, kind: &'static str, class: Class, mode: Mode, value: &str) {
        for needle in Needle::all_for(value) {
            let starts = needle.starts();
            self.add(
                Entry { kind: kind.into(), class, mode, detector: Detector::Value(needle.into()) },
                starts,
            );
        }
    }

    fn add_custom(&mut self, kind: Cow<'static, str>, class: Class, mode: Mode, wanted: &Wanted) {
        let rule = custom::Rule::new(wanted);
        let start = rule.start.clone();
        self.add(Entry { kind, class, mode, detector: Detector::Custom(rule) }, [start]);
    }

    fn add(&mut self, entry: Entry, starts: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let fit = match &entry.detector {
            Detector::Format(..) => Fit::Exact,
            Detector::Value(needle) => needle.fit(),
            Detector::Name(_) => Fit::WordEnd,
            _ => Fit::AnyCase,
        };
        for start in starts {
            self.index.add(start.as_ref(), fit, self.entries.len());
        }
        self.entries.push(entry);
    }
}
