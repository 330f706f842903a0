//! Making saves and drafts, and dealing with what has come back.

use syncline_wire::RoomName;

use super::Replica;
use crate::client::room::undo::{Opposites, typed_in};
use crate::client::room::{OpenSave, Terms};
use crate::{Archive, Draft, EditError, Ticket, Transaction};

/// Takes a save's edits back unless it has been made, also in a panic.
pub(super) struct Editing<'a>(pub(super) &'a mut Replica, pub(super) OpenSave);

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        self.0.end(&mut self.1);
    }
}

impl Editing<'_> {
    fn run<E: From<EditError>>(
        &mut self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cells = self.0.rooms.get_mut(&self.1.room)?.content.workspace();
        edit(&mut Transaction::new(&mut cells, &mut self.1.staging))
    }
}

/// What an app does in a room.
impl Replica {
    /// Makes one save. It is visible on return. If `edit` fails, nothing has happened.
    pub fn edit<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Ticket, E> {
        self.edit_with(name, Terms::default(), edit)
    }

    /// The same on other terms. If the same work is queued under the same idempotency key, no save
    /// is made, and the ticket is that one's.
    pub fn edit_with<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        terms: Terms,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Ticket, E> {
        let open = self.begin_save(name, terms)?;
        let mut editing = Editing(self, open);
        editing.run(edit)?;
        Ok(editing.0.make_save(&mut editing.1)?)
    }

    /// Keeps edits as a draft, without showing or sending them. A draft has no deadline.
    pub fn keep_draft<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        terms: Terms,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Draft, E> {
        let open = self.begin_draft(name, terms)?;
        let mut editing = Editing(self, open);
        editing.run(edit)?;
        Ok(editing.0.make_draft(&mut editing.1)?)
    }

    pub(crate) fn begin_save(
        &mut self,
        name: &RoomName,
        terms: Terms,
    ) -> Result<OpenSave, EditError> {
        let mut open = self.begin(name, terms)?;
        self.remote.begin(&mut open);
        Ok(open)
    }

    pub(crate) fn begin_draft(
        &mut self,
        name: &RoomName,
        terms: Terms,
    ) -> Result<OpenSave, EditError> {
        self.remote.hub().ok_or(EditError::NeedsHub)?;
        if terms.undo.is_some() {
            return Err(EditError::NotUndoable);
        }
        self.begin(name, terms)
    }

    /// Holds the room until [`end`](Self::end).
    fn begin(&mut self, name: &RoomName, terms: Terms) -> Result<OpenSave, EditError> {
        let room = self.rooms.get_mut(name)?;
        if room.is_held() {
            return Err(EditError::Nested(name.clone()));
        }
        if terms.undo.is_some() && !terms.is_reversible() {
            return Err(EditError::NotUndoable);
        }
        self.remote.tidy(name, room);
        let staging = room.content.begin(&terms, &self.config.limits, self.wall_micros)?;
        room.is_being_edited = true;
        Ok(OpenSave { room: name.clone(), terms, staging })
    }

    pub(crate) fn make_save(&mut self, open: &mut OpenSave) -> Result<Ticket, EditError> {
        let content = &mut self.rooms.get_mut(&open.room)?.content;
        let typed = open.staging.steps.first().and_then(|_| typed_in(&open.staging.edits));
        let (next, ticket) =
            (content.next_ticket, self.remote.submit(content, open, &self.config.limits)?);
        // The same work may be queued already, and a prediction is not what the hub will do.
        if ticket == next && open.terms.call.is_none() && !open.staging.has_misfit {
            content.undo.record(
                (ticket, open.terms.label.as_deref()),
                &open.staging.steps,
                typed.as_ref(),
                open.staging.wall_micros(),
            );
        }
        if let Some(undo) = open.terms.undo.take()
            && let Some(made) = open.terms.call.clone()
        {
            content
                .undo
                .record_call((ticket, open.terms.label.as_deref()), &Opposites { made, undo });
        }
        self.rooms.touch(&open.room);
        Ok(ticket)
    }

    pub(crate) fn make_draft(&mut self, open: &mut OpenSave) -> Result<Draft, EditError> {
        let content = &mut self.rooms.get_mut(&open.room)?.content;
        let save = content.prepare(open, &self.config.limits)?;
        let draft = content.keep_draft(save, &mut open.staging);
        self.rooms.touch(&open.room);
        Ok(draft)
    }

    /// Takes back whatever edits have not become a save.
    pub(crate) fn end(&mut self, open: &mut OpenSave) {
        if let Some(room) = self.rooms.open.get_mut(&open.room) {
            let has_edits = open.staging.has_edits();
            room.content.abandon(&mut open.staging);
            room.is_being_edited = false;
            if has_edits && room.finish_rebase() {
                self.rooms.touch(&open.room);
            }
        }
        self.tidy(&open.room);
    }

    /// Makes a draft's edits again as a new save, which replaces the draft in one commit. They find the characters,
    /// items and nodes that they were made on, wherever those now are.
    pub fn retry_draft(&mut self, name: &RoomName, id: Ticket) -> Result<Ticket, EditError> {
        // Out of the way meanwhile, so that a room whose drafts are at the limit can retry them.
        let draft = self
            .rooms
            .get_mut(name)?
            .content
            .drafts
            .remove(id)
            .ok_or(EditError::NoSuchDraft(id))?;
        let is_call = draft.call().is_some();
        let retried = self.begin_save(name, Terms::of_retry(&draft)).and_then(|open| {
            let Editing(replica, open) = &mut Editing(self, open);
            let renames =
                replica.rooms.get_mut(name)?.content.stage_retry(&draft, &mut open.staging)?;
            Ok((replica.make_save(open)?, renames))
        });
        let drafts = &mut self.rooms.get_mut(name)?.content.drafts;
        drafts.insert(draft);
        let (ticket, renames) = retried?;
        drafts.retried(id, renames);
        // A call's draft has what was predicted at its time.
        self.rooms.get_mut(name)?.content.predictions.is_due |= is_call;
        self.discard_draft(name, id).map(|_| ticket)
    }

    /// Removes a draft, and returns it.
    pub fn discard_draft(&mut self, name: &RoomName, id: Ticket) -> Result<Draft, EditError> {
        self.rooms.get_mut(name)?.content.discard(id).inspect(|_| self.rooms.touch(name))
    }

    /// Removes an archive, and returns it.
    pub fn discard_archive(&mut self, name: &RoomName, id: Ticket) -> Result<Archive, EditError> {
        self.rooms.get_mut(name)?.content.discard_archive(id).inspect(|_| self.rooms.touch(name))
    }
}
