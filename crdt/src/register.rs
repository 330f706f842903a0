//! One value, of which the last write wins.

use std::collections::{BTreeMap, BTreeSet};

use crate::causal::Context;
use crate::causal::ops::{Change, Op, delta_of_ops, read_element};
use crate::encoding::{Format, Reader, Writer};
use crate::id::Id;
use crate::{ApplyError, Crdt, DecodeError, EditError, Element, PeerId, Stamp};

/// A last-writer-wins register.
///
/// A write supersedes the writes that it saw, whatever their stamps. Stamps only choose among
/// concurrent writes, so one from the future cannot lock the register.
///
/// ```
/// use syncline_crdt::{HybridClock, LwwRegister, PeerId};
///
/// let (ada, bob) = (PeerId::new(1), PeerId::new(2));
/// let (mut at_ada, mut at_bob) = (LwwRegister::new(ada), LwwRegister::new(bob));
/// at_ada.set(true, HybridClock::new(ada).tick(1 << 60)?)?;
/// at_bob.merge(&at_ada);
/// at_bob.set(false, HybridClock::new(bob).tick(1_000)?)?;
/// at_ada.merge(&at_bob);
/// assert_eq!(at_ada.get(), Some(&false));
/// # Ok::<(), syncline_crdt::EditError>(())
/// ```
#[derive(Clone, Debug)]
pub struct LwwRegister<T> {
    context: Context<Write<T>>,
    heads: Heads<T>,
}

/// Writes to an [`LwwRegister`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterDelta<T>(Vec<Op<Write<T>>>);

delta_of_ops!(RegisterDelta, Format::REGISTER_DELTA);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Write<T> {
    stamp: Stamp,
    value: T,
}

impl<T: Element> Change for Write<T> {
    fn write(&self, writer: &mut Writer) {
        writer.number(self.stamp.wall_micros);
        writer.number(self.stamp.logical);
        writer.peer(self.stamp.peer);
        writer.bytes(&self.value.to_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let stamp = Stamp {
            wall_micros: reader.number()?,
            logical: reader.number()?,
            peer: reader.peer()?,
        };
        Ok(Self { stamp, value: read_element(reader)? })
    }
}

/// The writes that nothing has superseded. The losers stay, because a later write may supersede
/// the winner without having seen them.
#[derive(Clone, Debug)]
struct Heads<T> {
    writes: BTreeMap<Id, Write<T>>,
    ranking: BTreeSet<(Stamp, Id)>,
}

impl<T> Heads<T> {
    fn new() -> Self {
        Self { writes: BTreeMap::new(), ranking: BTreeSet::new() }
    }

    fn insert(&mut self, id: Id, write: Write<T>) {
        self.ranking.insert((write.stamp, id));
        self.writes.insert(id, write);
    }

    fn remove(&mut self, id: Id) {
        if let Some(write) = self.writes.remove(&id) {
            self.ranking.remove(&(write.stamp, id));
        }
    }

    fn winner(&self) -> Option<&Write<T>> {
        self.writes.get(&self.ranking.last()?.1)
    }
}

impl<T: Element> LwwRegister<T> {
    /// A register without a value that edits as `peer`.
    pub fn new(peer: PeerId) -> Self {
        Self { context: Context::new(peer), heads: Heads::new() }
    }

    /// The value, if it was ever written.
    pub fn get(&self) -> Option<&T> {
        self.heads.winner().map(|write| &write.value)
    }

    /// The stamp of that value.
    pub fn stamp(&self) -> Option<Stamp> {
        self.heads.winner().map(|write| write.stamp)
    }

    /// Writes a value, with a stamp from a [`HybridClock`](crate::HybridClock). Writing the
    /// current value again is an edit like any other.
    pub fn set(&mut self, value: T, stamp: Stamp) -> Result<(), EditError> {
        let write = Write { stamp, value };
        let id =
            self.context.author(|| (self.heads.writes.keys().copied().collect(), write.clone()))?;
        self.heads = Heads::new();
        self.heads.insert(id, write);
        Ok(())
    }

    /// Takes in all the writes that `other` knows. Returns whether any was new.
    pub fn merge(&mut self, other: &Self) -> bool {
        let is_superseded =
            |id: &Id| other.context.has_seen(*id) && !other.heads.writes.contains_key(id);
        let superseded: Vec<Id> = self.heads.writes.keys().copied().filter(is_superseded).collect();
        superseded.into_iter().for_each(|id| self.heads.remove(id));
        for (id, write) in other.heads.writes.iter().filter(|(id, _)| !self.context.has_seen(**id))
        {
            self.heads.insert(*id, write.clone());
        }
        self.context.merge(&other.context)
    }
}

impl<T: Element> Crdt for LwwRegister<T> {
    type Delta = RegisterDelta<T>;

    fn new(peer: PeerId) -> Self {
        Self::new(peer)
    }

    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, RegisterDelta<T>) {
        let enclosing = self.context.begin_recording();
        (edit(self), RegisterDelta(self.context.end_recording(enclosing)))
    }

    fn check(&self, delta: &RegisterDelta<T>) -> Result<(), ApplyError> {
        self.context.check(&delta.0)
    }

    fn apply(&mut self, delta: &RegisterDelta<T>) -> Result<(), ApplyError> {
        self.check(delta)?;
        for op in delta.0.iter().filter(|op| self.context.see(op.id)) {
            op.supersedes.iter().for_each(|id| self.heads.remove(*id));
            self.heads.insert(op.id, op.change.clone());
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        let mut live: Vec<_> = self.heads.writes.iter().map(|(id, write)| (*id, write)).collect();
        live.sort_unstable_by_key(|(id, _)| (id.peer, id.counter));
        self.context.save(&Format::REGISTER_SNAPSHOT, live.into_iter(), Write::write)
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut heads = Heads::new();
        let context = Context::load(&Format::REGISTER_SNAPSHOT, peer, bytes, |id, reader| {
            Write::read(reader).map(|write| heads.insert(id, write))
        })?;
        Ok(Self { context, heads })
    }

    fn clock(&self) -> u64 {
        self.context.clock
    }

    fn advance_clock(&mut self, at_least: u64) {
        self.context.clock = self.context.clock.max(at_least);
    }
}
