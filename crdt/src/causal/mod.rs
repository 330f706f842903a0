//! What sets and registers share: knowing which operations a replica has seen.
//!
//! Operations apply in causal order, so one counter for each writer says it all. An operation
//! that is seen and no longer in force was superseded, which is why neither type has tombstones.

pub(crate) mod ops;

use std::collections::BTreeMap;

use smallvec::SmallVec;

use self::ops::{Change, Op};
use crate::encoding::{Format, Reader, Writer, ensure, read_block, seal, write_block};
use crate::id::Id;
use crate::{ApplyError, DecodeError, EditError, PeerId};

#[derive(Debug)]
pub(crate) struct Context<C> {
    peer: PeerId,
    /// Counts this peer's operations alone, so that nobody else can exhaust it.
    pub clock: u64,
    latest: BTreeMap<PeerId, u64>,
    /// The local operations of the innermost recording, if one is open.
    recording: Option<Vec<Op<C>>>,
}

/// A copy is outside any recording, since nothing would ever close it.
impl<C> Clone for Context<C> {
    fn clone(&self) -> Self {
        Self { peer: self.peer, clock: self.clock, latest: self.latest.clone(), recording: None }
    }
}

impl<C: Change> Context<C> {
    pub fn new(peer: PeerId) -> Self {
        Self { peer, clock: 0, latest: BTreeMap::new(), recording: None }
    }

    fn latest(&self, peer: PeerId) -> u64 {
        self.latest.get(&peer).copied().unwrap_or(0)
    }

    pub fn has_seen(&self, id: Id) -> bool {
        id.counter <= self.latest(id.peer)
    }

    /// Notes an operation, and returns whether it is new.
    pub fn see(&mut self, id: Id) -> bool {
        if id.peer == self.peer {
            self.clock = self.clock.max(id.counter);
        }
        let latest = self.latest.entry(id.peer).or_default();
        std::mem::replace(latest, id.counter.max(*latest)) < id.counter
    }

    /// Notes all that `other` has seen, and returns whether any of it is new.
    pub fn merge(&mut self, other: &Self) -> bool {
        let news =
            other.latest.iter().filter(|(peer, counter)| self.see(Id::new(**counter, **peer)));
        news.count() > 0
    }

    /// Names a local operation. `describe` is called only while recording, so that other edits
    /// copy nothing.
    pub fn author(
        &mut self,
        describe: impl FnOnce() -> (SmallVec<[Id; 1]>, C),
    ) -> Result<Id, EditError> {
        self.clock = self.clock.checked_add(1).ok_or(EditError::ClockExhausted)?;
        let id = Id::new(self.clock, self.peer);
        let previous = self.latest.insert(self.peer, self.clock).unwrap_or(0);
        if let Some(ops) = &mut self.recording {
            let (supersedes, change) = describe();
            ops.push(Op { id, previous, supersedes, change });
        }
        Ok(id)
    }

    /// Returns the enclosing recording, to be handed to [`end_recording`](Self::end_recording).
    pub fn begin_recording(&mut self) -> Option<Vec<Op<C>>> {
        self.recording.replace(Vec::new())
    }

    pub fn end_recording(&mut self, enclosing: Option<Vec<Op<C>>>) -> Vec<Op<C>> {
        let ops = std::mem::replace(&mut self.recording, enclosing).unwrap_or_default();
        if let Some(enclosing) = &mut self.recording {
            enclosing.extend_from_slice(&ops);
        }
        ops
    }

    pub fn check(&self, ops: &[Op<C>]) -> Result<(), ApplyError> {
        let mut reached = BTreeMap::new();
        for op in ops {
            let latest = |peer| reached.get(&peer).copied().unwrap_or_else(|| self.latest(peer));
            let (peer, known) = (op.id.peer, latest(op.id.peer));
            if op.id.counter <= known {
                continue;
            }
            if op.previous < known {
                return Err(ApplyError::Forked { peer, counter: op.previous });
            }
            let mut bases =
                [Id::new(op.previous, peer)].into_iter().chain(op.supersedes.iter().copied());
            if let Some(Id { counter, peer }) = bases.find(|base| base.counter > latest(base.peer))
            {
                return Err(ApplyError::MissingBase { peer, counter });
            }
            reached.insert(peer, op.id.counter);
        }
        Ok(())
    }

    /// A snapshot of this context and of the operations in force, which must come by rising
    /// `(peer, counter)`.
    pub fn save<V>(
        &self,
        format: &Format,
        live: impl Iterator<Item = (Id, V)>,
        write: impl Fn(V, &mut Writer),
    ) -> Vec<u8> {
        let (mut live, mut block) = (live.peekable(), Writer::default());
        for (&peer, &latest) in &self.latest {
            Id::new(latest, peer).write(&mut block);
            let mut counter = 0;
            while let Some((id, value)) = live.next_if(|(id, _)| id.peer == peer) {
                block.number(id.counter - counter);
                write(value, &mut block);
                counter = id.counter;
            }
            block.byte(0);
        }
        let mut writer = format.writer();
        write_block(&mut writer, block.as_slice());
        seal(writer)
    }

    /// Reads what [`save`](Self::save) wrote, and gives `read` each operation in force.
    pub fn load(
        format: &Format,
        peer: PeerId,
        bytes: &[u8],
        mut read: impl FnMut(Id, &mut Reader<'_>) -> Result<(), DecodeError>,
    ) -> Result<Self, DecodeError> {
        let mut reader = format.sealed_reader(bytes)?;
        let block = read_block(&mut reader)?;
        reader.finish()?;
        let (mut block, mut context) = (Reader::new(&block), Self::new(peer));
        while !block.is_empty() {
            let latest = Id::read(&mut block)?;
            ensure(context.latest(latest.peer) == 0, "a peer is listed twice")?;
            context.see(latest);
            let mut counter = 0;
            while let step @ 1.. = block.number()? {
                ensure(step <= latest.counter - counter, "a counter is out of range")?;
                counter += step;
                read(Id::new(counter, latest.peer), &mut block)?;
            }
        }
        Ok(context)
    }
}
