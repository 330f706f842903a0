//! The order of a rich text, in which runs that were typed apart never interleave, forwards or backwards.
//!
//! This is Fugue (Weidner and Kleppmann): a character goes after its left neighbour if nothing has yet, and
//! otherwise *before* its right neighbour. RGA knows only "after". So the first insertion before a character puts
//! a *handle* right in front of it: a hidden run with that character's id, after which RGA does the rest.

use std::collections::BTreeMap;

use super::history::Run;
use super::{Place, Span, Text, snug};

/// How many tombstones to search for the edge of a mark. Text typed behind one stays behind it, so it stays near.
const MOST_TOMBSTONES: usize = 64;
/// A row of handles gets a shortcut if it is longer.
const SHORT_ROW: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Handles {
    /// The run of each character's handle, by its packed place.
    pub runs: BTreeMap<u64, u32>,
    /// Typing backwards leaves a row of handles. These lead from the first of a row to a later one.
    shortcuts: BTreeMap<u32, Place>,
}

impl Text {
    pub(super) fn handle_of(&mut self, place: Place) -> Place {
        let (new, history) = (self.history.runs.len() as u32, &mut self.history);
        let handle = *history.handles.runs.entry(place.packed()).or_insert(new);
        if handle == new {
            let run = Run::handle(history.id(place), None);
            snug::push(&mut history.runs, run);
            self.order.insert_handle(place, Place::first_of(new as usize), history);
        } else {
            // A second insertion here may break a row.
            history.handles.shortcuts.clear();
        }
        Place::first_of(handle as usize)
    }

    /// Inserts at `pos`, behind the last deleted character there that `last_edge` finds in a span.
    pub(super) fn insert_fugue(
        &mut self,
        (pos, text, chars): (u32, &str, u32),
        last_edge: impl Fn(&Self, Span) -> Option<Place>,
    ) {
        let (mut gap, visible) = self.order.gap_at(pos);
        let hidden = self.order.pieces_from(gap).take(MOST_TOMBSTONES);
        let hidden = hidden.take_while(|piece| !piece.is_visible());
        let deleted = hidden.filter(|piece| !self.history.is_handle(piece.start));
        let tombstone = deleted.filter_map(|piece| last_edge(self, piece.span())).last();
        if tombstone.is_some() {
            gap = self.order.gap_after(tombstone);
        }
        let (left, id) = (tombstone.or(visible), |place| self.history.id(place));
        // What went after a character has greater ids, and whatever else follows it has smaller ones.
        let next = self.order.pieces_from(gap).next().map(|piece| piece.start);
        let origin = match next.filter(|next| left.is_none_or(|left| id(*next) > id(left))) {
            Some(next) => {
                let right = self.first_character_from(next);
                Some(self.handle_of(right))
            }
            None if tombstone.is_some() => tombstone,
            None => return self.insert_checked(pos, text, chars),
        };
        let gap = self.order.gap_after(origin);
        let span = self.history.insert(self.history.next_id(), origin, text, chars, true);
        self.order.insert(gap, span, &self.history);
    }

    fn first_character_from(&mut self, first: Place) -> Place {
        if !self.history.is_handle(first) {
            return first;
        }
        let start = self.history.handles.shortcuts.get(&first.run).copied().unwrap_or(first);
        let places = self.order.pieces_from(self.order.find(start)).map(|piece| piece.start);
        let (mut last, mut character, mut count) = (start, start, 0);
        for place in places {
            (last, character, count) = (character, place, count + 1);
            if !self.history.is_handle(place) {
                break;
            }
        }
        if count > SHORT_ROW {
            self.history.handles.shortcuts.insert(first.run, last);
        }
        character
    }
}
