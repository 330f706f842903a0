//! Taking back a rich text's edits: a text's step, how its deleted characters looked, and what its marks covered.

use std::sync::Arc;

use super::RichText;
use super::format::Look;
use crate::id::{Anchor, Id};
use crate::rebase::Aliases;
use crate::revert::Revert;
use crate::rich::{EMBED, MARKER};
use crate::text::delta::{Mark, Style};
use crate::text::undo::Ids;
use crate::text::{Place, Side, TextStep};
use crate::{Crdt, EditError, PeerId};

/// What some edits of a rich text did.
#[derive(Clone, Debug)]
pub struct RichStep {
    author: PeerId,
    text: TextStep,
    /// Each with the id of its first character.
    looks: Vec<(Id, Look)>,
    displaced: Vec<Displaced>,
}

/// The mark that counts for a key somewhere, if any does.
type Rival = Option<(Id, Arc<Style>)>;

/// A part of a local mark's range, and the mark that counted there before.
#[derive(Clone, Debug)]
pub(super) struct Displaced {
    by: Id,
    mark: Mark,
    before: Rival,
}

impl RichText {
    /// Call it before the next mark is indexed.
    pub(super) fn note_displaced(&mut self) {
        let (by, mark) = &self.text.history.marks[self.indexed];
        if self.displaced.is_some() && by.peer == self.peer() {
            let parts = self.rivals(mark).into_iter().map(|(mark, before)| Displaced {
                by: *by,
                mark,
                before,
            });
            let parts = Vec::from_iter(parts);
            self.displaced.get_or_insert_default().extend(parts);
        }
    }

    /// A mark in parts, each with the one that now counts for its key there.
    fn rivals(&self, mark: &Mark) -> Vec<(Mark, Rival)> {
        let rival = |winners: &[u32]| {
            let marks = winners.iter().map(|index| &self.text.history.marks[*index as usize]);
            let mut rivals = marks.filter(|(_, other)| other.style.key() == mark.style.key());
            rivals.next().map(|(id, other)| (*id, other.style.clone()))
        };
        if let Some(character) = mark.character() {
            return vec![(
                mark.clone(),
                self.attributes.get(&character).and_then(|winners| rival(winners)),
            )];
        }
        let stretches = self.styles().stretches(mark.start, mark.end, &self.text).into_iter();
        let parts = stretches.map(|it| {
            (Mark { start: it.start, end: it.end, style: mark.style.clone() }, rival(it.winners))
        });
        let mut parts = Vec::from_iter(parts);
        parts.dedup_by(|next, joined| {
            joined.0.end = if next.1 == joined.1 { next.0.end } else { joined.0.end };
            next.1 == joined.1
        });
        parts
    }

    fn looks_of(&self, ids: Ids, text: &str) -> Vec<(Id, Look)> {
        let (styles, mut looks) = (self.styles(), Vec::<(Id, Look)>::new());
        let places = self
            .text
            .pieces_of(ids)
            .flat_map(|piece| (0..piece.len()).map(move |at| (piece.start.plus(at), at)));
        let (mut boundary, mut shown) = (0, None);
        for ((place, offset), letter) in places.zip(text.chars()) {
            let is_edge =
                |index: usize, place| styles.0.get(index).is_some_and(|it| it.place == place);
            let follows_edge =
                offset > 0 && is_edge(boundary + 1, Place { offset: place.offset - 1, ..place });
            if offset == 0 || follows_edge || is_edge(boundary + 1, place) {
                boundary = styles.holding_at(place, &self.text);
            }
            let (id, is_special) = (self.text.history.id(place), matches!(letter, MARKER | EMBED));
            match looks.last_mut() {
                Some((_, look)) if shown == Some(boundary) && !is_special => look.len += 1,
                _ => {
                    let marks = (letter != MARKER)
                        .then(|| self.shown(&styles.0[boundary].winners).cloned().collect());
                    let attributes = is_special.then(|| self.attributes_of(id).cloned().collect());
                    looks.push((id, Look { len: 1, marks, attributes }));
                }
            }
            shown = (!is_special).then_some(boundary);
        }
        looks
    }

    fn restore_look(&mut self, first: Id, look: &Look, copies: &Aliases) {
        for (copy, len) in copies.of_each(None, first, look.len as u32) {
            let range = [Anchor::Before(copy), Anchor::After(copy.plus(len - 1))]
                .map(|it| self.position(it, Side::Left));
            if let [Some(start), Some(end)] = range
                && start < end
            {
                self.conform(start, &[Look { len: end - start, ..look.clone() }]);
            }
        }
    }

    /// Where a mark still counts as it did, brings back the one before it.
    fn restore_mark(
        &mut self,
        Displaced { by, mark, before }: &Displaced,
        author: PeerId,
        copies: &Aliases,
    ) {
        let [start, end] =
            [mark.start, mark.end].map(|anchor| anchor.map(|id| copies.of_seen_by(id, *by)));
        let mark = Mark { start, end, style: mark.style.clone() };
        let old = before.as_ref().map_or_else(|| mark.style.removal(), |(_, style)| style.clone());
        if old == mark.style || !mark.neighbours().all(|id| self.text.history.find(id).is_some()) {
            return;
        }
        let is_own = |id: Id| [author, self.peer()].contains(&id.peer);
        let stands = |(_, now): &(Mark, Rival)| match now {
            Some((id, style)) => is_own(*id) && *style == mark.style,
            None => mark.style.is_removal(),
        };
        for (part, _) in Vec::from_iter(self.rivals(&mark).into_iter().filter(stands)) {
            self.put(Mark { style: old.clone(), ..part });
        }
    }
}

impl Revert for RichText {
    type Step = RichStep;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, RichStep) {
        self.displaced = Some(Vec::new());
        let (result, delta) = self.record(edit);
        let (text, displaced) =
            (TextStep::of(&delta.0, &self.text), self.displaced.take().unwrap_or_default());
        let looks = text.deleted.iter().flat_map(|(ids, old)| self.looks_of(*ids, old)).collect();
        (result, RichStep { author: self.peer(), text, looks, displaced })
    }

    fn revert(&mut self, step: &RichStep, copies: &mut Aliases) -> Result<(), EditError> {
        self.check_room(0)?;
        step.text.revert(&mut self.text, None, copies)?;
        step.looks.iter().for_each(|(first, look)| self.restore_look(*first, look, copies));
        step.displaced.iter().rev().for_each(|part| self.restore_mark(part, step.author, copies));
        Ok(())
    }

    fn inherit(later: &mut RichStep, withdrawn: &RichStep) {
        for part in &mut later.displaced {
            let by = part.before.as_ref().map(|(id, _)| *id);
            if let Some(gone) = withdrawn.displaced.iter().find(|gone| Some(gone.by) == by) {
                part.before.clone_from(&gone.before);
            }
        }
    }
}
