//! Every operation that a replica knows, run-length encoded.

mod authors;
mod content;
mod entries;

pub(super) use authors::{Author, Authors};
pub(super) use content::Content;
pub(super) use entries::{Deletion, Run};

use super::delta::Op;
use super::{Direction, MAX_BYTES, Place, Span};
use crate::PeerId;
use crate::id::Id;

#[derive(Clone)]
pub(super) struct History {
    clock: u64,
    pub authors: Authors,
    pub content: Content,
    pub runs: Vec<Run>,
    /// For each hidden character, the deletion that arrived first.
    pub deletions: Vec<Deletion>,
    /// Deletions that found a character hidden already. A character's deletion id is the smallest
    /// in either list, so it does not depend on the order of arrival.
    pub late_deletions: Vec<Op>,
}

impl History {
    pub fn new(peer: PeerId) -> Self {
        Self {
            clock: 0,
            authors: Authors::new(peer),
            content: Content::default(),
            runs: Vec::new(),
            deletions: Vec::new(),
            late_deletions: Vec::new(),
        }
    }

    #[inline]
    pub fn peer(&self) -> PeerId {
        self.authors.local_peer()
    }

    #[inline]
    pub fn clock(&self) -> u64 {
        self.clock
    }

    pub fn advance_clock(&mut self, at_least: u64) {
        self.clock = self.clock.max(at_least);
    }

    /// The id of the next local operation. The caller has checked that a tick is left.
    pub fn next_id(&self) -> Id {
        Id::new(self.clock + 1, self.peer())
    }

    /// The counter of the peer's latest operation, or 0.
    #[inline]
    pub fn last_of(&self, peer: PeerId) -> u64 {
        self.authors.get(peer).map_or(0, |author| author.last)
    }

    #[inline]
    pub fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= MAX_BYTES - self.content.bytes()
    }

    #[inline]
    pub fn id(&self, place: Place) -> Id {
        self.runs[place.run as usize].id.plus(place.offset)
    }

    /// The characters of `span`, unless a snapshot dropped them.
    #[inline(always)]
    pub fn text(&self, span: Span) -> Option<&str> {
        let start = self.runs[span.start.run as usize].content()?;
        Some(self.content.slice(start + span.start.offset, span.len))
    }

    /// The character with this id, and the rest of its run.
    pub fn find(&self, id: Id) -> Option<Span> {
        let runs = &self.authors.get(id.peer)?.runs;
        let starts_by_then = |&run: &u32| self.runs[run as usize].id.counter <= id.counter;
        // Most edits touch what was typed last.
        let run = match runs.last() {
            Some(latest) if starts_by_then(latest) => *latest,
            _ => runs[runs.partition_point(starts_by_then).checked_sub(1)?],
        };
        let found = &self.runs[run as usize];
        let offset = u32::try_from(id.counter - found.id.counter).ok()?;
        (offset < found.len).then(|| Span { start: Place { run, offset }, len: found.len - offset })
    }

    /// Logs an insertion of `len` characters and returns their address.
    ///
    /// If it lands right after its origin (`adjacent`), it may extend the latest run.
    #[inline(always)]
    pub fn insert(
        &mut self,
        id: Id,
        origin: Option<Place>,
        text: &str,
        len: u32,
        adjacent: bool,
    ) -> Span {
        let content = self.content.chars();
        self.content.push(text, len);
        self.reach(id, len);
        let count = self.runs.len();
        if let (true, Some(origin), Some(run)) = (adjacent, origin, self.runs.last_mut())
            && origin.plus(1) == Place::first_of(count - 1).plus(run.len)
            && run.id.is_followed_by(run.len, id)
            && run.content().is_some()
        {
            run.len += len;
            return Span { start: origin.plus(1), len };
        }
        self.authors.entry(id.peer).runs.push(count as u32);
        self.runs.push(Run::new(id, len, origin, Some(content)));
        Span { start: Place::first_of(count), len }
    }

    /// Adds `len` characters to the latest run, which is local and holds the latest tick.
    #[inline]
    pub fn type_on(&mut self, text: &str, len: u32) {
        self.runs.last_mut().expect("typing has started a run").len += len;
        self.clock += u64::from(len);
        self.authors.entry(self.peer()).last = self.clock;
        self.content.push(text, len);
    }

    /// Logs the deletion of characters that were visible until now.
    #[inline(always)]
    pub fn delete(&mut self, id: Id, target: Span, direction: Direction) {
        self.reach(id, target.len);
        let deletion = Deletion { id, target, direction };
        if !self.deletions.last_mut().is_some_and(|latest| latest.absorb(&deletion)) {
            self.deletions.push(deletion);
        }
    }

    /// Logs a deletion of which some part came second.
    pub fn delete_late(&mut self, op: Op) {
        self.reach(op.id, op.len);
        self.late_deletions.push(op);
    }

    #[inline]
    fn reach(&mut self, id: Id, len: u32) {
        let last = id.last_of(len);
        let author = self.authors.entry(id.peer);
        author.last = author.last.max(last);
        self.advance_clock(last);
    }
}
