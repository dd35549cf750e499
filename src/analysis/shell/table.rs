//! A shell's variables, in shards, so that a branch copies and joins only those near what it changed.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::state::Variable;

const SHARDS: usize = 32;
const COPYING_WORK: usize = 64;
const COMPARING_WORK: usize = 24;

type Shard = BTreeMap<Rc<str>, Rc<Variable>>;

/// Cheap to clone. The methods that change it return the work done.
#[derive(Clone, PartialEq)]
pub(super) struct Table(Rc<[Rc<Shard>; SHARDS]>);

impl Default for Table {
    fn default() -> Self {
        let empty = Rc::default();
        Self(Rc::new(std::array::from_fn(|_| Rc::clone(&empty))))
    }
}

impl Table {
    pub(super) fn get(&self, name: &str) -> Option<&Rc<Variable>> {
        self.0[shard_of(name)].get(name)
    }

    pub(super) fn set(&mut self, name: &str, variable: Option<Rc<Variable>>) -> usize {
        let (shard, work) = self.own(shard_of(name));
        match variable {
            Some(variable) => shard.insert(name.into(), variable),
            None => shard.remove(name),
        };
        work
    }

    pub(super) fn keep_only_exported(&mut self) -> usize {
        let mut work = 0;
        for index in 0..SHARDS {
            work += COMPARING_WORK * self.0[index].len();
            if self.0[index].values().any(|variable| !variable.is_exported) {
                let exported = self.0[index].iter().filter(|(_, variable)| variable.is_exported);
                let kept: Shard = exported.map(|(name, kept)| (Rc::clone(name), Rc::clone(kept))).collect();
                work += COPYING_WORK * (1 + kept.len());
                Rc::make_mut(&mut self.0)[index] = Rc::new(kept);
            }
        }
        work
    }

    /// Calls `merge` for each name that may differ: with ours and theirs, or with the only one there is.
    pub(super) fn join(
        &mut self,
        other: &Self,
        mut merge: impl FnMut(&str, &mut Rc<Variable>, Option<&Variable>) -> usize,
    ) -> usize {
        let mut work = 0;
        for (index, theirs) in other.0.iter().enumerate() {
            if Rc::ptr_eq(&self.0[index], theirs) {
                continue;
            }
            let (ours, copying) = self.own(index);
            work += copying + COMPARING_WORK * (ours.len() + theirs.len());
            for (name, variable) in ours.iter_mut() {
                match theirs.get(name) {
                    Some(same) if Rc::ptr_eq(variable, same) => {}
                    other => work += merge(name, variable, other.map(Rc::as_ref)),
                }
            }
            for (name, variable) in theirs.iter() {
                if !ours.contains_key(name) {
                    work += merge(name, ours.entry(Rc::clone(name)).or_insert(Rc::clone(variable)), None);
                }
            }
        }
        work
    }

    /// A shard that no other table shares, and the work of making it so.
    fn own(&mut self, index: usize) -> (&mut Shard, usize) {
        let shard = &mut Rc::make_mut(&mut self.0)[index];
        let work = if Rc::strong_count(shard) > 1 { 8 * SHARDS + COPYING_WORK * shard.len() } else { 0 };
        (Rc::make_mut(shard), work)
    }
}

/// The same on every machine, as verdicts must be. Names that are made to collide only spend the budget.
fn shard_of(name: &str) -> usize {
    let ends = name.bytes().take(16).chain(name.bytes().rev().take(16));
    ends.fold(0_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619).rotate_left(5)) as usize
        % SHARDS
}
