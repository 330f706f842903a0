//! Tests that look inside a text. Those of the public API are in the crate's `tests` folder.

mod convergence;
mod corruption;
mod model;

use std::collections::BTreeMap;

use fastrand::Rng;
use model::Character;

use super::delta::Action;
use super::{Place, Span, Text};
use crate::id::Id;

/// A position, a count to delete and text to insert.
type Splice = (usize, usize, String);

/// Edits as people make them: mostly at the caret, which this moves.
fn random_splice(rng: &mut Rng, caret: &mut usize, len: usize) -> Splice {
    if *caret > len || rng.u8(..4) == 0 {
        *caret = if rng.u8(..8) == 0 { 0 } else { rng.usize(..=len) };
    }
    let (pos, delete, insert) = match rng.u8(..20) {
        0..4 if *caret > 0 => (*caret - 1, 1, 0),
        4..6 if *caret < len => (*caret, 1, 0),
        6 => (*caret, rng.usize(..=(len - *caret).min(12)), rng.usize(..3)),
        7 if rng.u8(..4) == 0 => (*caret, 0, rng.usize(..150)),
        _ => (*caret, 0, 1),
    };
    *caret = pos + insert;
    let alphabet = ['a', 'b', 'c', 'd', 'é', '語', '🦀'];
    let letters = if rng.u8(..4) == 0 { alphabet.len() } else { 4 };
    (pos, delete, (0..insert).map(|_| alphabet[rng.usize(..letters)]).collect())
}

impl Text {
    fn assert_invariants(&self) {
        self.order.assert_invariants(&self.history);
        for (index, run) in self.history.runs.iter().enumerate() {
            let whole = Span { start: Place::first_of(index), len: run.len };
            assert_eq!(self.history.find(run.id), Some(whole));
            assert!(run.last() <= self.history.last_of(run.id.peer));
            assert!(run.last() <= self.history.clock());
        }
    }

    /// Every character ever inserted, in document order.
    fn characters(&self) -> Vec<Character> {
        let deleted = self.deletion_ids();
        let places = self.order.pieces().flat_map(|piece| {
            (0..piece.len()).map(move |offset| (piece.start.plus(offset), piece.is_visible()))
        });
        let mut letters = self.chunks().flat_map(str::chars);
        let character = |(place, visible): (Place, bool)| {
            let id = self.history.id(place);
            let origin = match place.offset {
                0 => self.history.runs[place.run as usize].origin(),
                offset => Some(Place { offset: offset - 1, ..place }),
            };
            Character {
                id,
                origin: origin.map(|origin| self.history.id(origin)),
                letter: visible.then(|| letters.next().unwrap()),
                deleted: deleted.get(&id).copied(),
            }
        };
        places.map(character).collect()
    }

    /// For each hidden character, the smallest id that deleted it.
    fn deletion_ids(&self) -> BTreeMap<Id, Id> {
        let history = &self.history;
        let first = history.deletions.iter().map(|deletion| {
            (
                deletion.id,
                history.id(deletion.target.start),
                deletion.target.len,
                deletion.direction,
            )
        });
        let late = history.late_deletions.iter().map(|op| match op.action {
            Action::Delete { target, direction } => (op.id, target, op.len, direction),
            _ => panic!("{op:?} is among the late deletions"),
        });
        let mut smallest = BTreeMap::new();
        for (id, target, len, direction) in first.chain(late) {
            for offset in 0..len {
                let tick = id.plus(direction.first_tick(len, offset, 1));
                let kept = smallest.entry(target.plus(offset)).or_insert(tick);
                *kept = tick.min(*kept);
            }
        }
        smallest
    }
}
