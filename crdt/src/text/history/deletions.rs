//! For each hidden character, the deletion that arrived first.

use std::ops::Range;

use super::Deletion;
use crate::PeerId;
use crate::id::Id;
use crate::text::{Direction, Place, Span, snug};

/// Deletions in order of arrival. They are the largest part of a much edited text, so an author is
/// named once for each stretch of its deletions.
#[derive(Clone, Default)]
pub(in crate::text) struct Deletions {
    entries: Vec<Entry>,
    stretches: Vec<Stretch>,
    /// How many entries came from a snapshot. Those are in document order; after them, each
    /// author's go by ascending counter.
    stored: usize,
}

#[derive(Clone, Copy)]
struct Stretch {
    peer: PeerId,
    start: u32,
}

/// A deletion without its author, in 20 bytes.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Entry {
    counter: u64,
    start: Place,
    /// Negative for a backward deletion.
    signed_len: i32,
}

impl Entry {
    #[inline]
    fn new(Deletion { id, target, direction }: Deletion) -> Self {
        let len = target.len.cast_signed();
        let signed_len = if direction == Direction::Forward { len } else { -len };
        Self { counter: id.counter, start: target.start, signed_len }
    }

    #[inline]
    fn by(self, peer: PeerId) -> Deletion {
        Deletion {
            id: Id::new(self.counter, peer),
            target: Span { start: self.start, len: self.signed_len.unsigned_abs() },
            direction: if self.signed_len > 0 { Direction::Forward } else { Direction::Backward },
        }
    }
}

impl Deletions {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn last(&self) -> Option<Deletion> {
        Some(self.entries.last()?.by(self.stretches.last()?.peer))
    }

    pub fn iter(&self) -> impl Iterator<Item = Deletion> {
        self.starting_at(0)
    }

    /// Those that came from a snapshot.
    pub fn stored(&self) -> impl Iterator<Item = Deletion> {
        self.iter().take(self.stored)
    }

    #[inline]
    pub fn starting_at(&self, index: usize) -> impl Iterator<Item = Deletion> {
        let mut next = self.stretches.partition_point(|stretch| stretch.start as usize <= index);
        (index..).zip(&self.entries[index..]).map(move |(index, entry)| {
            if self.stretches.get(next).is_some_and(|stretch| stretch.start as usize == index) {
                next += 1;
            }
            entry.by(self.stretches[next - 1].peer)
        })
    }

    /// The deletions that reach past the counter `known`, among one author's `stretches`.
    pub fn after(&self, stretches: &[u32], known: u64) -> impl Iterator<Item = Deletion> {
        let parts = |&stretch: &u32| {
            let stretch = stretch as usize;
            (&self.entries[self.range(stretch)], self.stretches[stretch].peer)
        };
        let known_entries = move |(entries, peer): (&[Entry], PeerId)| {
            entries.partition_point(|entry| entry.by(peer).last() <= known)
        };
        let new = stretches.iter().rev().map(parts).take_while(|&part| known_entries(part) == 0);
        // The stretch before those may be partly known.
        let first = stretches.len().saturating_sub(new.count() + 1);
        stretches[first..].iter().map(parts).flat_map(move |(entries, peer)| {
            entries[known_entries((entries, peer))..].iter().map(move |entry| entry.by(peer))
        })
    }

    fn range(&self, stretch: usize) -> Range<usize> {
        let end = self.stretches.get(stretch + 1).map_or(self.len(), |next| next.start as usize);
        self.stretches[stretch].start as usize..end
    }

    /// Adds a deletion of a snapshot, ahead of any other kind.
    #[inline]
    pub fn push_stored(&mut self, deletion: Deletion) {
        if self.stretches.last().is_none_or(|stretch| stretch.peer != deletion.id.peer) {
            self.begin_stretch(deletion.id.peer);
        }
        self.entries.push(Entry::new(deletion));
        self.stored += 1;
    }

    /// Adds a deletion, and returns the number of its stretch if it begins one. After the parts
    /// of a backward operation, call [`reverse_from`](Self::reverse_from).
    #[inline(always)]
    pub fn push(&mut self, deletion: Deletion) -> Option<u32> {
        let peer = deletion.id.peer;
        let mut begun = None;
        match self.last().filter(|last| last.id.peer == peer && self.len() > self.stored) {
            Some(mut last) => {
                if last.absorb(&deletion) {
                    *self.entries.last_mut().expect("it was just read") = Entry::new(last);
                    return None;
                }
            }
            None => begun = Some(self.begin_stretch(peer)),
        }
        snug::push(&mut self.entries, Entry::new(deletion));
        begun
    }

    /// Puts the entries from `index` on, which one backward operation added with their ticks
    /// falling, in order.
    pub fn reverse_from(&mut self, index: usize) {
        self.entries[index..].reverse();
    }

    fn begin_stretch(&mut self, peer: PeerId) -> u32 {
        snug::push(&mut self.stretches, Stretch { peer, start: self.entries.len() as u32 });
        self.stretches.len() as u32 - 1
    }
}
