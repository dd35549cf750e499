//! Redirections: where a command's input comes from and where its output goes.

use std::rc::Rc;

use crate::analysis::files::Writing;
use crate::analysis::value::{Text, Value};
use crate::analysis::walker::Walker;
use crate::syntax::{Redirect, Target, Word};

/// What a file descriptor is connected to.
#[derive(PartialEq)]
pub(super) enum Endpoint {
    /// Input that is at hand, such as a here-document.
    Data(Value),
    /// A file, at any of these paths.
    File(Vec<Text>),
    /// Wherever the enclosing command's stdout goes.
    Stdout,
    /// The caller, as through stderr.
    Terminal,
}

/// What a command's redirections did to stdin and stdout.
#[derive(Default)]
struct Streams {
    input: Option<Rc<Endpoint>>,
    output: Option<Rc<Endpoint>>,
    /// Whether stdout's file is emptied first, as by `>`.
    truncates: bool,
}

impl Walker<'_> {
    /// Runs `walk` with `redirects` in force, and then puts the descriptors back.
    pub(super) fn redirected(&mut self, redirects: &[Redirect], walk: impl FnOnce(&mut Self)) {
        if redirects.is_empty() && !self.state.descriptors.contains_key(&1) {
            return walk(self);
        }
        let (descriptors, stdin) = (Rc::clone(&self.state.descriptors), Rc::clone(&self.stdin));
        let streams = self.open_all(redirects);
        // What `walk` prints is gathered here, so its own commands must not write it too.
        let output = streams.output.or_else(|| descriptors.get(&1).cloned());
        self.set_descriptor(1, None);
        match output.as_deref() {
            Some(Endpoint::File(paths)) => {
                let span = self.span();
                let content = self.captured(walk);
                self.point_at(span);
                let writing = if streams.truncates { Writing::Replace } else { Writing::Append };
                paths.iter().for_each(|path| self.store(path, &content, writing));
            }
            Some(Endpoint::Terminal) => self.on_terminal(walk),
            _ => walk(self),
        }
        for descriptor in redirects.iter().map(|redirect| redirect.descriptor).chain([1]) {
            self.set_descriptor(descriptor, descriptors.get(&descriptor).cloned());
        }
        self.stdin = stdin;
    }

    /// Applies redirections to the shell itself, as `exec` with no command does.
    pub(super) fn redirect_shell(&mut self, redirects: &[Redirect]) {
        let streams = self.open_all(redirects);
        if let (Some(Endpoint::File(paths)), true) = (streams.output.as_deref(), streams.truncates) {
            paths.iter().for_each(|path| self.store(path, &Value::default(), Writing::Replace));
        }
    }

    fn open_all(&mut self, redirects: &[Redirect]) -> Streams {
        let mut streams = Streams::default();
        for redirect in redirects {
            let endpoint = self.open(&redirect.target);
            match redirect.descriptor {
                0 => streams.input = Some(Rc::clone(&endpoint)),
                1 => {
                    streams.output = Some(Rc::clone(&endpoint));
                    streams.truncates = matches!(redirect.target, Target::Write { appends: false, .. });
                }
                _ => {}
            }
            self.set_descriptor(redirect.descriptor, Some(endpoint));
        }
        if let Some(input) = &streams.input {
            self.stdin = Rc::new(self.read_endpoint(input));
        }
        streams
    }

    fn set_descriptor(&mut self, descriptor: u32, endpoint: Option<Rc<Endpoint>>) {
        if self.charge(64 * self.state.descriptors.len()) {
            let descriptors = Rc::make_mut(&mut self.state.descriptors);
            match endpoint {
                Some(endpoint) => descriptors.insert(descriptor, endpoint),
                None => descriptors.remove(&descriptor),
            };
        }
    }

    fn read_endpoint(&mut self, endpoint: &Endpoint) -> Value {
        match endpoint {
            Endpoint::Data(data) if self.charge(data.weight()) => data.clone(),
            Endpoint::File(paths) => Value::one_of(paths.iter().flat_map(|path| self.read(path).to_vec())),
            _ => Text::unknown(Default::default()).into(),
        }
    }

    /// Returns what can be read from a numbered descriptor, for `read -u` and paths below `/dev/fd`.
    pub(in crate::analysis) fn read_descriptor(&mut self, descriptor: &str) -> Value {
        let endpoint =
            descriptor.parse().ok().and_then(|number| self.state.descriptors.get(&number).cloned());
        self.read_endpoint(endpoint.as_deref().unwrap_or(&Endpoint::Terminal))
    }

    fn open(&mut self, target: &Target) -> Rc<Endpoint> {
        Rc::new(match target {
            Target::Read(word) => Endpoint::File(self.paths(word)),
            Target::Write { file, .. } | Target::ReadWrite(file) => {
                let paths = self.paths(file);
                self.opened_for_writing(paths)
            }
            Target::Duplicate(word) => {
                let paths = self.paths(word);
                let name = paths.first().map_or("", |name| name.trim_end_matches('-'));
                match name.parse::<u32>() {
                    Ok(0) => Endpoint::Data(self.read_stdin()),
                    Ok(number) if self.state.descriptors.contains_key(&number) => {
                        return Rc::clone(&self.state.descriptors[&number]);
                    }
                    Ok(1) => Endpoint::Stdout,
                    Err(_) if !name.is_empty() => self.opened_for_writing(paths),
                    _ => Endpoint::Terminal,
                }
            }
            Target::HereString(word) => {
                let mut data = self.expand_unsplit(word);
                data.append(&"\n".into());
                Endpoint::Data(data)
            }
            Target::HereDocument(body) => {
                Endpoint::Data(body.get().map(|body| self.expand_unsplit(body)).unwrap_or_default())
            }
        })
    }

    fn opened_for_writing(&mut self, paths: Vec<Text>) -> Endpoint {
        for path in &paths {
            self.modify(path);
            if path.starts_with("/dev/") {
                // Opening a connection already sends its host's name.
                self.store(path, &Value::default(), Writing::Append);
            }
        }
        Endpoint::File(paths)
    }

    fn paths(&mut self, word: &Word) -> Vec<Text> {
        self.expand_words(std::slice::from_ref(word)).into_iter().flatten().collect()
    }
}
