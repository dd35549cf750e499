//! Hands each change that a command is about to make to the protection of paths, and to undo.

use std::rc::Rc;

use crate::denial::Denial;
use crate::error::{Doing, Result};
use crate::outcome::Outcome;
use crate::paths::through;
use crate::sandbox::{Plan, Sandbox, Watch};
use crate::supervisor::{Change, ChangeKind};
use crate::undo::{History, Recorder};

const MOST_LISTED: usize = 1000;

pub(super) struct Changes<'a> {
    sandbox: Rc<Sandbox<'a>>,
    plan: Rc<Plan>,
    /// With a broker this starts at the first change, so a command that only reads pays nothing.
    watch: Option<Watch<'a>>,
    recorder: Option<Recorder<'a>>,
}

impl<'a> Changes<'a> {
    pub(super) fn new(sandbox: &Rc<Sandbox<'a>>, plan: &Rc<Plan>) -> Result<Self> {
        let (limits, is_brokered) = (&sandbox.profile.settings.undo, plan.mode.is_brokered);
        let history = || History::new(&sandbox.workspace.root, &sandbox.directories.records);
        Ok(Self {
            sandbox: Rc::clone(sandbox),
            plan: Rc::clone(plan),
            watch: (!is_brokered).then(|| Watch::begin(sandbox, plan)).transpose()?,
            recorder: (is_brokered && limits.enabled)
                .then(|| Recorder::new(history(), limits, sandbox.hidden().to_vec())),
        })
    }

    pub(super) fn note(&mut self, changes: &[Change]) -> Result<()> {
        let watch = match &mut self.watch {
            Some(watch) => watch,
            None => self.watch.insert(Watch::begin(&self.sandbox, &self.plan)?),
        };
        for Change { path, kind } in changes {
            let mut recorder = self.recorder.as_mut().filter(|_| !self.plan.mode.is_read_only);
            if let ChangeKind::Move { from, seen } = kind {
                let source = seen.as_ref().map(|(parent, name)| through(parent).join(name));
                source
                    .iter()
                    .try_for_each(|source| watch.before_move(from, source, path))
                    .doing("record a nested repository")?;
                recorder.iter_mut().for_each(|recorder| recorder.before_move(from, source.as_deref(), path));
            }
            watch.before_change(path).doing("record a nested repository")?;
            recorder.iter_mut().for_each(|recorder| recorder.before_change(path));
        }
        Ok(())
    }

    /// Returns what was put back. That comes first, so that undo does not count it as a change.
    pub(super) fn finish(
        self,
        command: impl FnOnce() -> String,
        outcome: &mut Outcome,
    ) -> Result<Vec<Denial>> {
        let restored = self.watch.map_or(Ok(Vec::new()), Watch::finish);
        let (record, is_complete) = self.recorder.map_or((None, false), |recorder| recorder.finish(command));
        outcome.fully_recorded = is_complete;
        if let Some(record) = record {
            (outcome.undo_id, outcome.changes) =
                (Some(record.id.to_string()), record.changes().take(MOST_LISTED).collect());
        }
        restored
    }
}
