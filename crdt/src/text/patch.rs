//! Changes as positions, for whoever shows the text.

use serde::{Deserialize, Serialize};

use super::{Direction, History, Place, Span, Text, TextDelta, Unit};
use crate::{ApplyError, Crdt};

/// One step from the text as it was to the text as it is.
///
/// Patches come from left to right, and each position counts the patches before it as applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextPatch {
    /// Where the change starts.
    pub pos: usize,
    /// How much goes, in the same unit.
    pub delete: usize,
    /// What comes in its place.
    pub insert: String,
}

impl TextPatch {
    /// Replaces `delete` units at `pos` with `insert`.
    pub fn new(pos: usize, delete: usize, insert: impl Into<String>) -> Self {
        Self { pos, delete, insert: insert.into() }
    }
}

impl Text {
    /// Like [`apply`](Crdt::apply), and tells how the visible text changed, counting in `unit`.
    pub fn apply_with_patches(
        &mut self,
        delta: &TextDelta,
        unit: Unit,
    ) -> Result<Vec<TextPatch>, ApplyError> {
        let before = Extent::of(&self.history);
        self.apply(delta)?;
        Ok(self.patches_since(before, unit))
    }

    /// Runs `change`, which may edit and apply deltas but not replace the text, and tells how that changed.
    #[doc(hidden)]
    pub fn with_patches<R>(
        &mut self,
        units: [Unit; 2],
        change: impl FnOnce(&mut Self) -> R,
    ) -> (R, [Vec<TextPatch>; 2]) {
        let before = Extent::of(&self.history);
        let result = change(self);
        (result, units.map(|unit| self.patches_since(before, unit)))
    }

    /// Compares the two ends only, so text that came and went in between is never reported.
    pub(super) fn patches_since(&self, before: Extent, unit: Unit) -> Vec<TextPatch> {
        let pos = |span: Span| self.order.size_before(span.start, &self.history).0.get(unit);
        let gone = before.hidden_since(&self.history).flat_map(|span| self.order.pieces_of(span));
        let come = before.added_since(&self.history).flat_map(|span| self.order.pieces_of(span));
        let changed = gone.chain(come.filter(|piece| piece.is_visible()));
        let mut changes: Vec<_> = changed.map(|piece| (pos(piece.span()), piece)).collect();
        changes.sort_unstable_by_key(|&(pos, piece)| (pos, piece.is_visible()));

        let mut patches: Vec<TextPatch> = Vec::new();
        let mut end = None;
        for (pos, piece) in changes {
            let mut patch = patches
                .pop_if(|_| end == Some(pos))
                .unwrap_or(TextPatch { pos, ..TextPatch::default() });
            let len = self.history.size(piece.span()).get(unit);
            if piece.is_visible() {
                patch.insert.extend(self.history.text(piece.span()));
                end = Some(pos + len);
            } else {
                patch.delete += len;
                end = Some(pos);
            }
            patches.push(patch);
        }
        patches
    }
}

/// How far the history reached at some moment. Only its latest run and deletion can grow.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The first place that held no character.
    end: Place,
    /// The index of the latest deletion, and the characters that it covered.
    deletion: usize,
    deleted: u32,
}

impl Extent {
    pub fn of(history: &History) -> Self {
        let latest = Place::first_of(history.runs.len().saturating_sub(1));
        Self {
            end: latest.plus(history.runs.last().map_or(0, |run| run.len)),
            deletion: history.deletions.len().saturating_sub(1),
            deleted: history.deletions.last().map_or(0, |deletion| deletion.target.len),
        }
    }

    fn added_since(self, history: &History) -> impl Iterator<Item = Span> {
        (self.end.run..).zip(&history.runs[self.end.run as usize..]).map(move |(index, run)| {
            let start = self.end.max(Place { run: index, offset: 0 });
            Span { start, len: run.len - start.offset }
        })
    }

    /// The characters that were visible then and are hidden now.
    fn hidden_since(self, history: &History) -> impl Iterator<Item = Span> {
        history.deletions.starting_at(self.deletion).enumerate().filter_map(
            move |(index, entry)| {
                let old = if index == 0 { self.deleted } else { 0 };
                let skipped = if entry.direction == Direction::Forward { old } else { 0 };
                let start = entry.target.start.plus(skipped);
                let end = start.plus(entry.target.len - old).min(self.end);
                (start < end).then(|| Span { start, len: end.offset - start.offset })
            },
        )
    }
}
