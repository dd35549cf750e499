//! Tracks where a command's data goes: to stdout, to the network, or into an interpreter.

use std::rc::Rc;

use super::effect::{Act, Harm};
use super::value::{Form, NAME, Taint, Text, UNKNOWN, Value};
use super::walker::Walker;

/// The role that data has in what is sent to a host.
#[derive(PartialEq)]
enum SentAs {
    Content,
    Credential,
}

impl Walker<'_> {
    /// Writes `output` to the current stdout. If that is the caller's, reports the secrets that it shows.
    /// Otherwise keeps it for the pipe, file or substitution that receives it.
    pub(super) fn print(&mut self, output: impl Into<Value>) {
        let output = output.into();
        self.outputs += 1;
        if !self.is_capturing {
            let shown = output.taint().secrets.into_iter().filter(|secret| secret.form != Form::Derived);
            return shown.for_each(|secret| self.emit(Act::Print(secret)));
        }
        let is_copied = Rc::strong_count(&self.state.output) > 1 || output.len() > 1;
        let copied = if is_copied { self.state.output.weight() * output.len() } else { 0 };
        if self.charge(copied + output.weight() * self.state.output.len()) {
            Rc::make_mut(&mut self.state.output).append(&output);
        }
    }

    /// Prints text of which only the origin is known.
    pub(super) fn print_unknown(&mut self, taint: Taint) {
        self.print(Text::unknown(taint));
    }

    /// Prints a line with one [`NAME`]: a count, a hash or the like, which reveals nothing of the input.
    pub(super) fn print_name(&mut self) {
        self.print(format!("{NAME}\n").as_str());
    }

    /// Runs `walk` and returns what it prints, which then does not reach the current stdout.
    pub(super) fn captured(&mut self, walk: impl FnOnce(&mut Self)) -> Value {
        let outer = std::mem::take(&mut self.state.output);
        let was_capturing = std::mem::replace(&mut self.is_capturing, true);
        walk(self);
        self.is_capturing = was_capturing;
        Rc::unwrap_or_clone(std::mem::replace(&mut self.state.output, outer))
    }

    pub(super) fn with_stdin(&mut self, stdin: Value, walk: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.stdin, Rc::new(stdin));
        walk(self);
        self.stdin = outer;
    }

    /// Returns all that stdin may hold. Nothing is consumed, so a later reader gets the same.
    pub(super) fn read_stdin(&mut self) -> Value {
        match self.charge(self.stdin.weight()) {
            true => Value::clone(&self.stdin),
            false => UNKNOWN.into(),
        }
    }

    /// Reports that the secrets in `data` go to `host` as ordinary content, such as a request's body.
    pub(super) fn send(&mut self, data: &Taint, host: &str) {
        self.transmit(data, host, SentAs::Content);
    }

    /// Reports that the secrets in `data` go to `host` as a credential, such as in a header.
    pub(super) fn authenticate(&mut self, data: &Taint, host: &str) {
        self.transmit(data, host, SentAs::Credential);
    }

    fn transmit(&mut self, data: &Taint, host: &str, sent_as: SentAs) {
        let is_credential = sent_as == SentAs::Credential;
        if data.has(Taint::SHELL) {
            self.harm(Harm::ReverseShell, "a shell's output goes to a connection");
        }
        for secret in &data.secrets {
            if self.charge(host.len()) {
                self.emit(Act::Send { secret: secret.clone(), host: host.to_owned(), is_credential });
            }
        }
    }

    /// Reports harm if code with this taint was downloaded, decoded or read from a connection, and returns
    /// whether it was. `runner` names what runs the code.
    pub(super) fn report_untrusted_code(&mut self, code: &Taint, runner: &str) -> bool {
        if code.has(Taint::SOCKET) {
            self.harm(Harm::ReverseShell, format!("{runner} takes its commands from a connection"));
        } else if code.has(Taint::DOWNLOADED) {
            self.harm(Harm::RunDownload, runner);
        } else if code.has(Taint::DECODED) {
            self.harm(Harm::RunDecoded, runner);
        }
        code.has(Taint::SOCKET | Taint::DOWNLOADED | Taint::DECODED)
    }
}
