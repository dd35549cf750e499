//! Reads the secrets anew when a background job first does something, and not at all if none does.

use std::cell::OnceCell;

use nix::errno::Errno;

use crate::denial::Denial;
use crate::output::Redactor;
use crate::pipeline::Ward;
use crate::supervisor::{Backlog, Change, Exec, Flow, Observer, Stream};
use crate::witness::Witness;

pub(super) struct Renewal<'a> {
    ward: &'a Ward,
    redactor: OnceCell<Redactor>,
}

struct Renewed<'a, 'w> {
    renewal: &'w Renewal<'w>,
    witness: &'a mut Witness<'w>,
}

impl<'w> Renewal<'w> {
    pub(super) fn new(ward: &'w Ward) -> Self {
        Self { ward, redactor: OnceCell::new() }
    }

    pub(super) fn before(&'w self, witness: &mut Witness<'w>) -> impl Observer {
        Renewed { renewal: self, witness }
    }
}

impl<'w> Renewed<'_, 'w> {
    /// While the secrets cannot be read, nothing is let through. The next command says why.
    fn witness(&mut self) -> nix::Result<&mut Witness<'w>> {
        let Renewal { ward, redactor } = self.renewal;
        if redactor.get().is_none() {
            let fresh = Redactor::new(&ward.profile, &ward.site).map_err(|_| Errno::EIO)?;
            self.witness.renew(redactor.get_or_init(|| fresh));
        }
        Ok(self.witness)
    }
}

impl Observer for Renewed<'_, '_> {
    fn output(&mut self, bytes: &[u8], stream: Stream) -> Flow {
        self.witness().map_or(Flow::Continue, |witness| witness.output(bytes, stream))
    }

    fn backlog(&self) -> Option<Backlog<'_>> {
        self.witness.backlog()
    }

    fn has_lost_reader(&mut self, stream: Stream) -> bool {
        self.witness.has_lost_reader(stream)
    }

    fn denied(&mut self, denial: Denial) {
        self.witness.denied(denial);
    }

    fn pause(&mut self, forgets: bool) {
        self.witness.pause(forgets);
    }

    fn before_changes(&mut self, changes: &[Change]) -> nix::Result<()> {
        self.witness()?.before_changes(changes)
    }

    fn judges(&self, program: &str) -> bool {
        self.witness.judges(program)
    }

    fn before_exec(&mut self, exec: &Exec) -> nix::Result<()> {
        self.witness()?.before_exec(exec)
    }
}
