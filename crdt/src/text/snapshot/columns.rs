//! Segments as columns of small numbers. Like sits with like, which compresses well.

use super::{Role, Segment};
use crate::encoding::{Reader, Writer, ensure};
use crate::id::Id;
use crate::text::{Direction, MAX_BYTES};
use crate::{DecodeError, PeerId};

pub(super) const COLUMNS: usize = 5;

/// Set in the shape of a hidden segment.
const HIDDEN: u8 = 1;
/// The deletion went from the last character to the first.
const BACKWARD: u8 = 1 << 1;
/// The deletion's counter is given from the segment's own end, as suits a typo, rather than from
/// the end of the deletion before, as suits a selection.
const FROM_OWN_END: u8 = 1 << 2;
/// The index of the segment's author is given. Otherwise it is that of the segment before.
const NEW_AUTHOR: u8 = 1 << 3;
/// The same for the author of the deletion.
const NEW_DELETER: u8 = 1 << 4;
/// The two [`Role`]s that only a rich text has.
const CLOSING: u8 = 1 << 5;
const HANDLE: u8 = 1 << 6;

/// What the columns say of the segments so far, from which the next one is predicted.
#[derive(Default)]
struct Context {
    author: usize,
    deleter: usize,
    end: u64,
    deletion_end: u64,
}

/// Writes or reads segments, depending on the type of column.
pub(super) struct Columns<'p, C> {
    /// Every author with its latest counter, by ascending id.
    peers: &'p [(PeerId, u64)],
    context: Context,
    shapes: C,
    lens: C,
    authors: C,
    counters: C,
    deletions: C,
}

impl<'p, C> Columns<'p, C> {
    pub fn new(peers: &'p [(PeerId, u64)], columns: [C; COLUMNS]) -> Self {
        let [shapes, lens, authors, counters, deletions] = columns;
        Self { peers, context: Context::default(), shapes, lens, authors, counters, deletions }
    }

    pub fn into_columns(self) -> [C; COLUMNS] {
        [self.shapes, self.lens, self.authors, self.counters, self.deletions]
    }
}

impl Columns<'_, Writer> {
    pub fn write(&mut self, segment: Segment) {
        let mut shape = match segment.role {
            Role::Plain => 0,
            Role::Closing => CLOSING,
            Role::Handle => return self.shapes.byte(HANDLE),
        };
        let author = self.index_of(segment.id.peer);
        if std::mem::replace(&mut self.context.author, author) != author {
            shape |= NEW_AUTHOR;
            self.authors.count(author);
        }
        self.lens.number(segment.len);
        self.counters.near(self.context.end, segment.id.counter);
        self.context.end = end_of(segment.id, segment.len);
        if let Some((id, direction)) = segment.deleted {
            shape |= self.write_deletion(id, segment.len, direction);
        }
        self.shapes.byte(shape);
    }

    /// Returns the deletion's part of the shape.
    fn write_deletion(&mut self, id: Id, len: u32, direction: Direction) -> u8 {
        let mut shape = HIDDEN;
        if direction == Direction::Backward && len > 1 {
            shape |= BACKWARD;
        }
        let deleter = self.index_of(id.peer);
        if std::mem::replace(&mut self.context.deleter, deleter) != deleter {
            shape |= NEW_DELETER;
            self.authors.count(deleter);
        }
        let mut base = self.context.deletion_end;
        if self.context.end.abs_diff(id.counter) < base.abs_diff(id.counter) {
            shape |= FROM_OWN_END;
            base = self.context.end;
        }
        self.deletions.near(base, id.counter);
        self.context.deletion_end = end_of(id, len);
        shape
    }

    fn index_of(&self, peer: PeerId) -> usize {
        self.peers.partition_point(|&(listed, _)| listed < peer)
    }
}

impl Columns<'_, Reader<'_>> {
    /// The next segment, and the index of its author.
    #[inline]
    pub fn read<const RICH: bool>(&mut self) -> Result<(Segment, usize), DecodeError> {
        let shape = self.shapes.byte()?;
        if RICH && shape == HANDLE {
            return Ok((Segment { id: Id::MAX, len: 1, deleted: None, role: Role::Handle }, 0));
        }
        ensure(shape < if RICH { HANDLE } else { CLOSING }, "a segment has an unknown shape")?;
        let role = if shape & CLOSING == 0 { Role::Plain } else { Role::Closing };
        if shape & NEW_AUTHOR != 0 {
            self.context.author = self.authors.narrow()?;
        }
        let len: u32 = self.lens.narrow()?;
        ensure(len as usize <= MAX_BYTES, "a segment is too long")?;
        let counter = self.counters.near(self.context.end)?;
        let id = self.known_id(self.context.author, counter, len)?;
        self.context.end = end_of(id, len);
        let deleted =
            if shape & HIDDEN == 0 { None } else { Some(self.read_deletion(shape, len)?) };
        Ok((Segment { id, len, deleted, role }, self.context.author))
    }

    #[inline]
    fn read_deletion(&mut self, shape: u8, len: u32) -> Result<(Id, Direction), DecodeError> {
        if shape & NEW_DELETER != 0 {
            self.context.deleter = self.authors.narrow()?;
        }
        let base =
            if shape & FROM_OWN_END == 0 { self.context.deletion_end } else { self.context.end };
        let counter = self.deletions.near(base)?;
        let id = self.known_id(self.context.deleter, counter, len)?;
        self.context.deletion_end = end_of(id, len);
        Ok((id, if shape & BACKWARD == 0 { Direction::Forward } else { Direction::Backward }))
    }

    /// The first of `len` ids, all of which the peer with this index must have reached.
    #[inline]
    fn known_id(&self, index: usize, counter: u64, len: u32) -> Result<Id, DecodeError> {
        let &(peer, last) =
            self.peers.get(index).ok_or(DecodeError::BadData("an author is not listed"))?;
        let id = Id::new(counter, peer);
        ensure(id.can_start(len) && id.last_of(len) <= last, "a counter is out of range")?;
        Ok(id)
    }
}

/// The counter after `len` ticks. It is only a prediction, so it may wrap.
fn end_of(id: Id, len: u32) -> u64 {
    id.counter.wrapping_add(u64::from(len))
}
