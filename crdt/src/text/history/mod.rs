//! Every operation that a replica knows, run-length encoded.

mod authors;
mod content;
mod deletions;
mod entries;

use std::collections::BTreeMap;

pub(super) use authors::{Author, Authors};
pub(super) use content::Content;
use deletions::Deletions;
pub(super) use entries::{Deletion, Run};

use super::delta::{Action, Mark, Op};
use super::fugue::Handles;
use super::size::Size;
use super::{Direction, MAX_BYTES, Place, Span, snug};
use crate::PeerId;
use crate::id::{Anchor, Id};

#[derive(Clone)]
pub(super) struct History {
    clock: u64,
    pub authors: Authors,
    pub content: Content,
    pub runs: Vec<Run>,
    pub deletions: Deletions,
    /// The counter of each author's latest collected operation.
    pub collected: BTreeMap<PeerId, u64>,
    /// Deletions that found a character hidden already. A character's deletion id is the smallest
    /// in either list, so it does not depend on the order of arrival.
    pub late_deletions: Vec<Op>,
    /// Only a rich text has these two.
    pub handles: Handles,
    pub marks: Vec<(Id, Mark)>,
}

impl History {
    pub fn new(peer: PeerId) -> Self {
        Self {
            clock: 0,
            authors: Authors::new(peer),
            content: Content::default(),
            runs: Vec::new(),
            deletions: Deletions::default(),
            collected: BTreeMap::new(),
            late_deletions: Vec::new(),
            handles: Handles::default(),
            marks: Vec::new(),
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

    /// Where the character at `place` was typed.
    #[inline]
    pub fn origin(&self, place: Place) -> Anchor {
        let run = &self.runs[place.run as usize];
        match (place.offset, run.origin()) {
            (0, None) => Anchor::Edge,
            (0, Some(origin)) if self.is_handle(origin) => Anchor::Before(self.id(origin)),
            (0, Some(origin)) => Anchor::After(self.id(origin)),
            (offset, _) => Anchor::After(run.id.plus(offset - 1)),
        }
    }

    #[inline]
    pub fn is_handle(&self, place: Place) -> bool {
        self.runs[place.run as usize].is_handle()
    }

    /// The characters of `span`, unless a snapshot dropped them.
    #[inline(always)]
    pub fn text(&self, span: Span) -> Option<&str> {
        let start = self.runs[span.start.run as usize].content()?;
        Some(self.content.slice(start + span.start.offset, span.len))
    }

    /// The size of `span`, or nothing if a snapshot dropped its characters.
    pub fn size(&self, span: Span) -> Size {
        let start = self.runs[span.start.run as usize].content();
        start
            .map(|start| self.content.size(start + span.start.offset, span.len))
            .unwrap_or_default()
    }

    /// The characters with the `len` ids from `first` on, run by run, until one is unknown.
    pub fn spans(&self, first: Id, len: u32) -> impl Iterator<Item = Span> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let rest = (done < len).then(|| self.find(first.plus(done)))??;
            let span = Span { len: rest.len.min(len - done), ..rest };
            done += span.len;
            Some(span)
        })
    }

    /// The late deletions, cut where their characters pass from one run to another.
    pub fn late_parts(&self) -> impl Iterator<Item = Deletion> {
        let deletions = self.late_deletions.iter().filter_map(|op| match op.action {
            Action::Delete { target, direction } => Some((op, target, direction)),
            _ => None,
        });
        deletions.flat_map(move |(op, first, direction)| {
            self.spans(first, op.len).map(move |target| {
                let offset = (self.id(target.start).counter - first.counter) as u32;
                let id = op.id.plus(direction.first_tick(op.len, offset, target.len));
                Deletion { id, target, direction }
            })
        })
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
        self.find_in(run, id)
    }

    /// Like `find`, if the character is in this run.
    #[inline]
    pub fn find_in(&self, run: u32, id: Id) -> Option<Span> {
        let found = self.runs.get(run as usize).filter(|found| found.id.peer == id.peer)?;
        let offset = u32::try_from(id.counter.checked_sub(found.id.counter)?).ok()?;
        (offset < found.len && !found.is_handle())
            .then(|| Span { start: Place { run, offset }, len: found.len - offset })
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
        snug::push(&mut self.authors.entry(id.peer).runs, count as u32);
        snug::push(&mut self.runs, Run::new(id, len, origin, Some(content)));
        Span { start: Place::first_of(count), len }
    }

    /// Logs an insertion of `len` characters without text, and returns their address.
    pub fn insert_blank(&mut self, id: Id, origin: Option<Place>, len: u32) -> Span {
        let index = self.runs.len();
        self.reach(id, len);
        snug::push(&mut self.authors.entry(id.peer).runs, index as u32);
        snug::push(&mut self.runs, Run::new(id, len, origin, None));
        Span { start: Place::first_of(index), len }
    }

    pub fn add_mark(&mut self, id: Id, mark: Mark) {
        self.reach(id, 1);
        self.authors.entry(id.peer).marks.push(self.marks.len() as u32);
        snug::push(&mut self.marks, (id, mark));
    }

    /// A peer's marks after its counter `known`, each still to be chained.
    pub fn marks_after(&self, peer: PeerId, known: u64) -> impl Iterator<Item = Op> {
        let marks = self.authors.get(peer).map_or(&[][..], |author| &author.marks);
        let first = marks.partition_point(|&mark| self.marks[mark as usize].0.counter <= known);
        marks[first..].iter().map(|&mark| {
            let (id, mark) = self.marks[mark as usize].clone();
            Op { id, len: 1, previous: 0, action: Action::Mark(Box::new(mark)) }
        })
    }

    /// Logs that operations of an author have been collected, as far as `id`.
    pub fn note_collected(&mut self, id: Id) {
        self.reach(id, 1);
        let latest = self.collected.entry(id.peer).or_default();
        *latest = id.counter.max(*latest);
    }

    /// The marks of all that has been collected.
    pub fn collected_marks(&self) -> impl Iterator<Item = Op> {
        self.collected.iter().map(|(&peer, &counter)| Op::collected(Id::new(counter, peer)))
    }

    /// Adds `len` characters to the latest run, which is local and holds the latest tick.
    #[inline]
    pub fn type_on(&mut self, text: &str, len: u32) {
        self.runs.last_mut().expect("typing has started a run").len += len;
        self.clock += u64::from(len);
        self.authors.entry(self.peer()).last = self.clock;
        self.content.push(text, len);
    }

    /// Adds `op` to the latest run if it carries straight on from there, and returns its address.
    #[inline]
    pub fn continue_run(&mut self, op: &Op, origin: Id, text: &str) -> Option<Span> {
        let start = Place::first_of(self.runs.len().checked_sub(1)?);
        let run = self.runs.last_mut()?;
        let continues = run.id.is_followed_by(run.len, op.id)
            && origin == Id::new(op.previous, op.id.peer)
            && op.previous == op.id.counter - 1
            && run.content().is_some();
        let author = continues.then(|| self.authors.entry(op.id.peer))?;
        if author.last != op.previous {
            return None;
        }
        let span = Span { start: start.plus(run.len), len: op.len };
        run.len += op.len;
        author.last = op.last();
        self.advance_clock(op.last());
        self.content.push(text, op.len);
        Some(span)
    }

    /// Logs the deletion of characters that were visible until now.
    #[inline(always)]
    pub fn delete(&mut self, id: Id, target: Span, direction: Direction) {
        self.reach(id, target.len);
        if let Some(stretch) = self.deletions.push(Deletion { id, target, direction }) {
            snug::push(&mut self.authors.entry(id.peer).stretches, stretch);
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
