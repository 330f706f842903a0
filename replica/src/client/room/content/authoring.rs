//! Making a save, or a draft, of what the app does in a transaction.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use syncline_crdt::PeerId;
use syncline_wire::native::{Call, Condition, Json, Lease, Save, Target};
use syncline_wire::{Epoch, IdempotencyKey, Key, MutatorName, RoomName};

use super::Content;
use crate::cell::{Confirmed, Live, Staging, Visible, Workspace};
use crate::client::room::queue::{Queue, links};
use crate::client::room::view::View;
use crate::limits::{OVERHEAD_BYTES, micros, save_size};
use crate::queued::{Notes, QueuedSave};
use crate::{CellKind, CellValue, Draft, Edit, EditError, Expect, Limits, Ticket, draft};

/// What a save is, besides its edits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Terms {
    /// A mutator for the hub to run, and its arguments. The edits are then a prediction: they are
    /// shown until the outcome, and never sent. Their conditions are.
    pub call: Option<(MutatorName, Json)>,
    /// For a call: the one that takes it back, which an [undo manager](crate::UndoOptions::mutator) makes.
    /// Such a call can have no idempotency key and no lease.
    pub undo: Option<(MutatorName, Json)>,
    /// A name that each undo and redo of the save gives back.
    pub label: Option<String>,
    /// Makes the save one with every other by the same principal in the room that has this key.
    /// Those with the same edits, or the same call, get the first one's outcome and do nothing.
    /// Any other is handed back as conflicted. Edits that do not fit the cells are no error here,
    /// since the first save may be why: the hub hands them back if it does not know the key.
    pub idempotency_key: Option<IdempotencyKey>,
    /// Has the save handed back as expired if the hub gets to it any later.
    pub expires_in: Option<Duration>,
    /// Earlier saves of the room without which it makes no sense. If one comes back, so does this.
    pub after: Vec<Ticket>,
    /// Has the save handed back if this lease has been given up or taken over by then.
    pub lease: Option<Lease>,
    /// Words for the room's history, of up to about 1,000 bytes.
    pub message: Option<String>,
}

impl Terms {
    /// Whether an undo and a redo could make its calls again on the same terms.
    pub(crate) fn is_reversible(&self) -> bool {
        self.call.is_some() && self.idempotency_key.is_none() && self.lease.is_none()
    }

    /// A retry has no deadline and no ties. Nor has it a key that the hub would only answer in the same way.
    pub(crate) fn of_retry(draft: &Draft) -> Self {
        Self {
            call: draft.call().map(|(mutator, arguments)| (mutator.clone(), arguments.clone())),
            idempotency_key: draft
                .idempotency_key()
                .filter(|_| !draft.reason().code.uses_key())
                .cloned(),
            ..Self::default()
        }
    }
}

/// A save that the app is still making. Its edits are in the view.
pub(crate) struct OpenSave {
    pub(crate) room: RoomName,
    pub(crate) terms: Terms,
    pub(crate) staging: Staging,
}

/// A replica's view, as a transaction works on it.
pub(crate) struct Shown<'a> {
    view: &'a mut View,
    confirmed: &'a mut Confirmed,
    queue: &'a Queue,
}

impl Content {
    pub(crate) fn workspace(&mut self) -> Shown<'_> {
        Shown { view: &mut self.view, confirmed: &mut self.confirmed, queue: &self.queue }
    }

    pub(crate) fn begin(
        &mut self,
        terms: &Terms,
        limits: &Limits,
        wall_micros: u64,
    ) -> Result<Staging, EditError> {
        self.check_space(limits)?;
        let mut staging = Staging::new(wall_micros);
        (staging.max_bytes, staging.wants_patches) =
            (limits.save_bytes, self.view.changes.wants_patches);
        staging.undoable.clone_from(&self.undo.coverage);
        // A prediction may show anything, since it is not sent.
        if terms.call.is_none() {
            (staging.selected, staging.synced) =
                (self.scope.wanted.clone(), self.scope.extent.held.clone());
        }
        // A draft finds its message in the first place.
        if let Some(message) = &terms.message {
            let key = Condition::key_of_message(message).map_err(EditError::Message)?;
            staging.apply(&mut self.workspace(), Edit::Expect { key, expect: Expect::Absent })?;
        }
        if let Some(lease) = &terms.lease {
            let expect = Expect::Revision(Epoch::new(lease.fence));
            staging.apply(&mut self.workspace(), Edit::Expect { key: lease.key()?, expect })?;
        }
        Ok(staging)
    }

    /// The save so far, but for what it builds on.
    pub(crate) fn prepare(&mut self, open: &OpenSave, limits: &Limits) -> Result<Save, EditError> {
        let is_no_save = |tie: &&Ticket| {
            **tie >= self.next_ticket
                || self.drafts.get(**tie).is_some_and(|draft| draft.save.is_none())
        };
        open.terms
            .after
            .iter()
            .find(is_no_save)
            .map_or(Ok(()), |tie| Err(EditError::NoSuchSave(*tie)))?;
        open.staging.check_reads()?;
        let (id, cells) = (self.next_save, self.workspace());
        let mut save = Save::new(id, open.staging.changes(&cells));
        save.changes.iter().try_for_each(|change| open.staging.check_selected(&change.key))?;
        save.conditions = open.staging.conditions(&cells, open.terms.call.is_none());
        self.view.load(save.changes.iter().map(|change| &change.key), &mut self.confirmed);
        match self.view.failure() {
            Some(failure) => Err(EditError::Storage(failure.to_string())),
            None => to_save(save, open, limits),
        }
    }

    /// Gives a prepared save its ticket, and shows it for good.
    pub(crate) fn seal(
        &mut self,
        mut save: Save,
        OpenSave { terms, staging, .. }: &mut OpenSave,
    ) -> Arc<QueuedSave> {
        if let Some(once) = save.once.as_mut().filter(|_| staging.has_misfit) {
            (once.replay_only, save.changes, save.conditions) = (true, Vec::new(), Vec::new());
            self.abandon(staging);
        }
        let tied = |tie: &Ticket| self.queue.id_of(*tie).or_else(|| self.drafts.get(*tie)?.save);
        let others = terms.after.iter().filter_map(tied).chain(self.queue.guard());
        let others = others.chain(self.links_past_calls(&save));
        save.builds_on =
            links(&save, |key| self.queue.base(self.view.last_pending(key)?, key), others);
        let mut queued = QueuedSave::new(self.take_ticket(), save, mem::take(&mut staging.edits));
        queued.edits.shrink_to_fit();
        if !terms.after.is_empty() {
            queued.notes =
                Some(Box::new(Notes { ties: mem::take(&mut terms.after), ..Notes::default() }));
        }
        self.next_save.sequence += 1;
        self.view.show_edited(&queued, staging, &self.confirmed);
        staging.keep();
        Arc::new(queued)
    }

    /// Takes back the edits that have not become a save.
    pub(crate) fn abandon(&mut self, staging: &mut Staging) {
        staging.abandon(&mut self.workspace());
    }

    /// Keeps a prepared save unshown. Its edits have been tried, so a draft is at least sound when it is made.
    pub(crate) fn keep_draft(&mut self, save: Save, staging: &mut Staging) -> Draft {
        let draft =
            Draft::kept(&QueuedSave::new(self.take_ticket(), save, mem::take(&mut staging.edits)));
        self.add_kept_draft(draft.clone());
        draft
    }

    /// The size of the queue and the drafts, a guest's host's included.
    pub(super) fn held_bytes(&self) -> usize {
        self.queue.bytes() + self.drafts.bytes() + self.guest.as_ref().map_or(0, |it| it.host_bytes)
    }

    fn check_space(&self, limits: &Limits) -> Result<(), EditError> {
        match self.held_bytes() {
            bytes if bytes < limits.queue_bytes => Ok(()),
            _ => Err(EditError::QueueFull { limit: limits.queue_bytes }),
        }
    }
}

fn to_save(
    mut save: Save,
    OpenSave { terms, staging, .. }: &OpenSave,
    limits: &Limits,
) -> Result<Save, EditError> {
    save.deadline = terms.expires_in.map(|time| staging.wall_micros().saturating_add(micros(time)));
    if let Some((mutator, arguments)) = terms.call.clone() {
        save.call = Some(Box::new(Call { mutator, arguments: Some(arguments), result: None }));
    }
    save.once =
        terms.idempotency_key.clone().map(|key| Box::new(draft::once(key, &save, &staging.edits)));
    // Each change and each tie may yet add a dependency.
    match save_size(&save) + (save.changes.len() + terms.after.len()) * OVERHEAD_BYTES {
        bytes if bytes > limits.save_bytes => {
            Err(EditError::TooLarge { bytes, limit: limits.save_bytes })
        }
        _ => Ok(save),
    }
}

impl Workspace for Shown<'_> {
    fn peer(&self) -> PeerId {
        self.view.peer()
    }

    fn get(&self, key: &str) -> Option<CellValue> {
        self.view.value(key)
    }

    fn kind(&self, key: &Key) -> Option<CellKind> {
        self.view.get(key.as_str()).map(Visible::kind)
    }

    fn read(&self, key: &Key, read: &mut dyn FnMut(&Live)) {
        self.view.get(key.as_str()).and_then(Visible::crdt).into_iter().for_each(read);
    }

    fn keys(&self, prefix: &str) -> Vec<Key> {
        self.view.scan(prefix, None).map(|seen| seen.key().clone()).collect()
    }

    fn revision(&self, key: &str) -> Option<Epoch> {
        self.view.revision(key, self.confirmed)
    }

    fn target(&self, key: &Key) -> Target {
        self.view.target(key, self.confirmed, self.queue)
    }

    fn set(&mut self, key: &Key, cell: Option<Visible>) -> bool {
        self.view.load([key], self.confirmed);
        self.view.set(key, cell).is_some()
    }

    fn take(&mut self, key: &Key) -> Option<Visible> {
        self.view.load([key], self.confirmed);
        self.view.set(key, None)
    }

    fn live(&mut self, key: &Key) -> Option<&mut Live> {
        self.view.load([key], self.confirmed);
        self.view.live(key)
    }

    fn restore(&mut self, keys: Vec<Key>) {
        self.view.restore(keys, self.confirmed, self.queue);
    }
}
