//! The per-character operations of the lazily specification.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::delta::{Action, Op};
use super::history::Deletion;
use super::snapshot::segments;
use super::{Direction, History, Span, Text, TextDelta, since};
use crate::id::Id;
use crate::{ApplyError, PeerId, Version};

/// The id of a character, or of its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CharId {
    /// The Lamport counter, from 1 up.
    pub counter: u64,
    /// The author.
    pub peer: PeerId,
}

/// All that is known of one character. With serde, it has the form of lazily's text operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CharOp {
    /// The character's id.
    pub id: CharId,
    /// The character, or U+FFFD if it is deleted and a snapshot has dropped it.
    pub ch: char,
    /// The character that it was typed after, unless that was the start of the text.
    pub origin: Option<CharId>,
    /// The smallest id that deleted it.
    pub deleted: Option<CharId>,
}

impl From<Id> for CharId {
    fn from(Id { counter, peer }: Id) -> Self {
        Self { counter, peer }
    }
}

impl From<CharId> for Id {
    fn from(CharId { counter, peer }: CharId) -> Self {
        Self { counter, peer }
    }
}

impl Text {
    /// The characters whose insertion or deletion a replica at `version` lacks, in document order.
    ///
    /// They are made one at a time, since a short run can stand for a great many. After a
    /// [collection](Self::collect_tombstones), they are complete only for a version that is empty
    /// or includes the stable one.
    pub fn char_ops_since(&self, version: &Version) -> impl Iterator<Item = CharOp> {
        let history = &self.history;
        let is_new = |id: CharId| id.counter > version.get(id.peer);
        let late = late_by_run(history);
        let ops = segments(self).into_iter().flat_map(move |(span, first)| {
            let is_within =
                |late: &&Deletion| late.target.start < span.end() && span.start < late.target.end();
            let late = late.get(&span.start.run).into_iter().flatten().filter(is_within);
            let deletions: Vec<_> = late.copied().chain(first).collect();
            let has_news = is_new(history.id(span.start.plus(span.len - 1)).into())
                || deletions.iter().any(|entry| entry.last() > version.get(entry.id.peer));
            char_ops(history, Span { len: if has_news { span.len } else { 0 }, ..span }, deletions)
        });
        ops.filter(move |op| is_new(op.id) || op.deleted.is_some_and(is_new))
    }

    /// The delta that brings `ops`, given in any order, into this replica.
    ///
    /// The operations do not name their author's previous one, so a hole among them cannot be seen
    /// at once: pass all that the sender has since this replica's version. One that turns up after
    /// later ones of its author is refused as [`ApplyError::Inconsistent`].
    pub fn delta_from_char_ops(
        &self,
        ops: impl IntoIterator<Item = CharOp>,
    ) -> Result<TextDelta, ApplyError> {
        let mut actions = BTreeMap::new();
        for op in ops {
            for (id, action) in self.news_in(op)?.into_iter().flatten() {
                if *actions.entry(id).or_insert_with(|| action.clone()) != action {
                    return Err(inconsistent(id));
                }
            }
        }
        let ops = actions.into_iter().map(|(id, action)| Op { id, len: 1, previous: 0, action });
        let ops = since::chained(ops.collect(), |op| self.history.last_of(op.id.peer));
        Ok(TextDelta { ops: ops.into() })
    }

    /// The insertion and the deletion of a character, as far as they are new here.
    fn news_in(&self, op: CharOp) -> Result<[Option<(Id, Action)>; 2], ApplyError> {
        let (id, origin) = (Id::from(op.id), op.origin.map(Id::from));
        let is_new = |id: Id| id.counter > self.history.last_of(id.peer);
        let follows_origin = origin.is_none_or(|origin| (1..id.counter).contains(&origin.counter));
        let precedes_deletion = op.deleted.is_none_or(|deleted| id.counter < deleted.counter);
        if id.counter == 0 || !follows_origin || !precedes_deletion {
            return Err(inconsistent(id));
        }
        let held = self.history.find(id).map(|span| Span { len: 1, ..span });
        if held.is_none() && !is_new(id) {
            let collected = self.history.collected.get(&id.peer);
            let was_collected = collected.is_some_and(|&last| id.counter <= last);
            return if was_collected { Ok([None, None]) } else { Err(inconsistent(id)) };
        }
        let is_hidden = |span| self.order.pieces_of(span).all(|piece| !piece.is_visible());
        let deletion = match op.deleted.map(Id::from) {
            Some(tick) if is_new(tick) => {
                Some((tick, Action::Delete { target: id, direction: Direction::Forward }))
            }
            Some(tick) if !held.is_some_and(is_hidden) => return Err(inconsistent(tick)),
            _ => None,
        };
        let insertion =
            Action::Insert { origin: origin.into(), text: [op.ch].into_iter().collect() };
        Ok([held.is_none().then_some((id, insertion)), deletion])
    }
}

fn inconsistent(id: Id) -> ApplyError {
    ApplyError::Inconsistent { peer: id.peer, counter: id.counter }
}

/// The late deletions, cut up and grouped by the run that they aim at.
fn late_by_run(history: &History) -> BTreeMap<u32, Vec<Deletion>> {
    let mut by_run = BTreeMap::<_, Vec<_>>::new();
    for deletion in history.late_parts() {
        by_run.entry(deletion.target.start.run).or_default().push(deletion);
    }
    by_run
}

fn char_ops(
    history: &History,
    span: Span,
    deletions: Vec<Deletion>,
) -> impl Iterator<Item = CharOp> {
    let letters = history.text(span).unwrap_or_default().chars();
    let letters = letters.chain(std::iter::repeat(char::REPLACEMENT_CHARACTER));
    (0..span.len).zip(letters).map(move |(offset, ch)| {
        let place = span.start.plus(offset);
        let covering = deletions
            .iter()
            .filter(|entry| (entry.target.start..entry.target.end()).contains(&place));
        let ticks =
            covering.map(|entry| entry.part(place.offset - entry.target.start.offset, 1).id);
        CharOp {
            id: history.id(place).into(),
            ch,
            origin: history.origin(place).id().map(CharId::from),
            deleted: ticks.min().map(CharId::from),
        }
    })
}
