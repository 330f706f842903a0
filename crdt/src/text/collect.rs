//! Forgetting deleted characters that nobody can name any more.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::history::Deletion;
use super::snapshot::{self, Segment};
use super::{Direction, Place, Span, Text};
use crate::{Crdt, PeerId, Version};

impl Text {
    /// How many deleted characters still keep their id.
    pub fn tombstone_count(&self) -> u64 {
        self.history.deletions.iter().map(|deletion| u64::from(deletion.target.len)).sum()
    }

    /// Forgets the characters whose deletion is in `stable`, and returns how many went. Those stay
    /// that a remaining character has as its origin, or that concurrent deletions both reached.
    ///
    /// # Precondition
    ///
    /// Every replica has all of `stable`, this one has every operation that was made without it,
    /// and no [`UndoHistory`](crate::UndoHistory) holds one of its deletions. A replica that may be
    /// offline rules that out.
    ///
    /// If that is not so, nothing is orphaned or brought back, but replicas stop merging: an edit
    /// that names a collected character fails here with
    /// [`UnknownCharacter`](crate::ApplyError::UnknownCharacter), and a replica that lacks a
    /// collected operation refuses this one's deltas with
    /// [`Collected`](crate::ApplyError::Collected).
    ///
    /// The text is rebuilt as from a snapshot, so do not call this inside [`record`](Crdt::record).
    pub fn collect_tombstones(&mut self, stable: &Version) -> u64 {
        let kept = self.lengths_to_keep(stable);
        let mut collected = self.history.collected.clone();
        let mut remaining = Vec::new();
        for (span, deletion) in snapshot::segments(self) {
            let len = kept[span.start.run as usize].saturating_sub(span.start.offset).min(span.len);
            if let Some(deletion) = deletion.filter(|_| len < span.len) {
                self.note_ticks(&mut collected, deletion.part(len, span.len - len));
            }
            if len > 0 {
                let deletion = deletion.map(|deletion| deletion.part(0, len));
                remaining.push(Segment::new(&self.history, Span { len, ..span }, deletion));
            }
        }
        let lengths = self.history.runs.iter().zip(kept);
        let count = lengths.map(|(run, kept)| u64::from(run.len - kept)).sum();
        if count > 0 {
            self.history.collected = collected;
            let clock = self.clock();
            *self = Self::decode(self.peer(), &snapshot::save_segments::<false>(self, remaining))
                .expect("a text without some of its leaves is a text");
            self.advance_clock(clock);
        }
        count
    }

    /// How much of each run stays. A character is the origin of the next, so only ends can go.
    fn lengths_to_keep(&self, stable: &Version) -> Vec<u32> {
        let runs = &self.history.runs;
        let visible =
            self.order.pieces().filter(|piece| piece.is_visible()).map(|piece| piece.span());
        let unstable =
            self.history.deletions.iter().filter_map(|entry| unstable_part(&entry, stable));
        let contested = self.history.late_parts().map(|deletion| deletion.target);
        let mut kept = vec![0; runs.len()];
        let keep_until = |kept: &mut [u32], end: Place| {
            kept[end.run as usize] = end.offset.max(kept[end.run as usize]);
        };
        visible.chain(unstable).chain(contested).for_each(|span| keep_until(&mut kept, span.end()));

        // A run is newer than that of its origin, so its own fate is known by its turn.
        let mut newest_first: Vec<usize> = (0..runs.len()).collect();
        newest_first.sort_unstable_by_key(|&run| Reverse(runs[run].id));
        for run in newest_first {
            if let Some(origin) = runs[run].origin().filter(|_| kept[run] > 0) {
                keep_until(&mut kept, origin.plus(1));
            }
        }
        kept
    }

    /// Notes the latest ticks that go with `deletion`: its own, and those of its characters.
    fn note_ticks(&self, collected: &mut BTreeMap<PeerId, u64>, deletion: Deletion) {
        for first in [deletion.id, self.history.id(deletion.target.start)] {
            let latest = collected.entry(first.peer).or_default();
            *latest = first.last_of(deletion.target.len).max(*latest);
        }
    }
}

/// The characters that `deletion` hides with ticks that are not in `stable`.
fn unstable_part(deletion: &Deletion, stable: &Version) -> Option<Span> {
    let known = stable.get(deletion.id.peer).saturating_sub(deletion.id.counter - 1);
    let old = known.min(deletion.target.len.into()) as u32;
    let skipped = if deletion.direction == Direction::Forward { old } else { 0 };
    let len = deletion.target.len - old;
    (len > 0).then(|| Span { start: deletion.target.start.plus(skipped), len })
}
