//! Undoing a group of saves, as one more save.

use std::mem;

use syncline_crdt::rebase::Aliases;
use syncline_crdt::{Side, Unit};
use syncline_wire::{Key, RoomName};

use super::{Editing, Replica};
use crate::client::room::undo::{
    Copies, Group, Opposites, Reversal, Selected, Stacks, UndoId, UndoOptions, Way,
};
use crate::{EditError, Room, Terms, Ticket};

/// A range of a text, in Unicode scalars. A caret has both ends at one position.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The cell.
    pub key: Key,
    /// Where the text is, if the cell is a document.
    pub path: Option<String>,
    /// The end that stays when the selection is extended.
    pub anchor: usize,
    /// The other.
    pub head: usize,
}

/// An undo or a redo that has been made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Undone<S> {
    /// Its save.
    pub save: S,
    /// Where that which was selected before the work now is.
    pub selection: Option<Selection>,
    /// The [label](Terms::label) of the work.
    pub label: Option<String>,
}

impl<S> Undone<S> {
    /// The same, with another handle on its save.
    pub fn map<T>(self, wrap: impl FnOnce(S) -> T) -> Undone<T> {
        Undone { save: wrap(self.save), selection: self.selection, label: self.label }
    }
}

impl Room {
    fn pin(&self, Selection { key, path, anchor, head }: &Selection) -> Option<Selected> {
        let node = match path {
            Some(path) => Some(self.document(key.as_str())?.id(path)?),
            None => None,
        };
        // A range holds on to its first and its last character, and a caret to the one before it.
        let cursor = |pos: usize, other| {
            self.text_cursor(
                key.as_str(),
                path.as_deref(),
                Unit::Scalar,
                pos,
                if pos < other { Side::Right } else { Side::Left },
            )
        };
        Some(Selected(key.clone(), node, [cursor(*anchor, *head)?, cursor(*head, *anchor)?]))
    }

    fn locate(&self, Selected(key, node, cursors): &Selected) -> Option<Selection> {
        let path = match node {
            Some(node) => Some(self.document(key.as_str())?.path(*node)?),
            None => None,
        };
        let [anchor, head] = cursors
            .map(|cursor| self.text_position(key.as_str(), path.as_deref(), Unit::Scalar, cursor));
        Some(Selection { key: key.clone(), path, anchor: anchor?, head: head? })
    }
}

impl Replica {
    pub(crate) fn add_undo_manager(
        &mut self,
        name: &RoomName,
        options: UndoOptions,
    ) -> Result<UndoId, EditError> {
        options.check()?;
        Ok(self.rooms.get_mut(name)?.content.undo.add(options))
    }

    pub(crate) fn remove_undo_manager(&mut self, name: &RoomName, id: UndoId) {
        self.rooms.open.get_mut(name).into_iter().for_each(|room| room.content.undo.remove(id));
    }

    pub(crate) fn cover(
        &mut self,
        name: &RoomName,
        id: UndoId,
        key: &str,
    ) -> Result<(), EditError> {
        self.rooms.get_mut(name)?.content.undo.add_key(id, &key.parse()?);
        Ok(())
    }

    pub(crate) fn stacks(&mut self, name: &RoomName, id: UndoId) -> Result<&mut Stacks, EditError> {
        self.rooms
            .get_mut(name)?
            .content
            .undo
            .get(id)
            .ok_or_else(|| EditError::NotOpen(name.clone()))
    }

    pub(crate) fn select(
        &mut self,
        name: &RoomName,
        id: UndoId,
        selection: &Selection,
    ) -> Result<(), EditError> {
        let selected = self
            .rooms
            .get_mut(name)?
            .pin(selection)
            .ok_or_else(|| EditError::NoSuchSelection(selection.key.clone()))?;
        self.stacks(name, id).map(|stacks| stacks.selected = Some(selected))
    }

    /// Takes back the latest group that still has an effect.
    pub(crate) fn undo(
        &mut self,
        name: &RoomName,
        id: UndoId,
        way: Way,
    ) -> Result<Option<Undone<Ticket>>, EditError> {
        while let Some(group) = self.stacks(name, id)?.stack(way).pop_back() {
            let made = self.revert(name, id, way, &group);
            let stacks = self.stacks(name, id)?;
            stacks.typing = None;
            match made {
                Ok(None) if stacks.awaits_a_call() => {
                    stacks.stack(way).push_back(group);
                    break;
                }
                Ok(None) => {}
                Ok(Some((ticket, copies))) => {
                    let selected = group.selected.clone().map(|Selected(key, node, cursors)| {
                        let copies = stacks.copies.get(&key);
                        Selected(
                            key,
                            node,
                            cursors.map(|cursor| {
                                copies.map_or(cursor, |copies| cursor.following(copies))
                            }),
                        )
                    });
                    stacks.selected.clone_from(&selected);
                    let label = group.label.clone();
                    stacks.reversals.insert(ticket, Reversal { way, group, copies });
                    let selection = selected.and_then(|it| self.room(name)?.locate(&it));
                    return Ok(Some(Undone { save: ticket, selection, label }));
                }
                Err(error) => {
                    stacks.stack(way).push_back(group);
                    return Err(error);
                }
            }
        }
        Ok(None)
    }

    /// Returns the save, and the copies that it has made.
    fn revert(
        &mut self,
        name: &RoomName,
        id: UndoId,
        way: Way,
        group: &Group,
    ) -> Result<Option<(Ticket, Copies)>, EditError> {
        // They count only if the save is made.
        let mut copies = self.stacks(name, id)?.copies.clone();
        let calls = group.calls.clone().map(|it| Opposites { made: it.undo, undo: it.made });
        let call = calls.as_ref().map(|it| it.made.clone());
        let open = self.begin_save(name, Terms { call, ..Terms::default() })?;
        let Editing(replica, open) = &mut Editing(self, open);
        let content = &mut replica.rooms.get_mut(name)?.content;
        // Without what it takes back, it would double or subtract.
        let ties = &mut open.terms.after;
        ties.extend(group.saves.iter().map(|save| save.0).filter(|it| content.awaits_outcome(*it)));
        for step in group.saves.iter().flat_map(|(_, steps)| steps).rev() {
            // The condition that an earlier undo of the cell has then guards this one too.
            let pending = content.view.last_pending(&step.key);
            ties.extend(pending.filter(|last| step.is_whole() && !ties.contains(last)));
            let copies = copies.entry(step.key.clone()).or_insert_with(Aliases::for_copies);
            let is_pending = pending.is_some() || content.is_pending_at_host(&step.key);
            open.staging.revert(&mut content.workspace(), step, is_pending, copies)?;
        }
        if open.staging.edits.is_empty() && calls.is_none() {
            return Ok(None);
        }
        content.predictions.is_due |= calls.is_some();
        let steps = mem::take(&mut open.staging.steps);
        let (ticket, stacks) = (replica.make_save(open)?, replica.stacks(name, id)?);
        let returned = steps.iter().filter(|step| step.starts_generation());
        returned.for_each(|step| stacks.forget_generation(&step.key));
        let made = copies.iter_mut().map(|(key, copies)| (key.clone(), copies.keep_added()));
        let made = Vec::from_iter(made.filter(|(_, added)| !added.is_empty()));
        stacks.copies = copies;
        let back = if way == Way::Undo { Way::Redo } else { Way::Undo };
        stacks.push(back, (ticket, steps), group.label.as_deref()).calls = calls;
        Ok(Some((ticket, made)))
    }
}
