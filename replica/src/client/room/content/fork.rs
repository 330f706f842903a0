//! Going back to a hub's history after it has lost part of ours, or deleted it.

use std::collections::BTreeMap;
use std::sync::Arc;

use syncline_wire::native::{
    Cell, Condition, Mark, Op, Prefixes, Reason, ReasonCode, Save, SaveId, Target, WriterId,
};
use syncline_wire::{Epoch, Key};

use super::Content;
use crate::cell::{CellMap, KeyRange, Visible};
use crate::client::room::queue::Ending;
use crate::queued::Stretch;
use crate::storage_error::StorageError;
use crate::{Archive, Draft};

/// Each side folds a CRDT's deltas when it sees fit, so equal cells may differ in their bytes.
fn is_same(ours: &Cell, theirs: &Cell) -> bool {
    let value = |cell: &Cell| Visible::value_of(&cell.content).ok();
    (ours.generation, ours.revision) == (theirs.generation, theirs.revision)
        && (ours.content == theirs.content || value(ours) == value(theirs))
}

impl Content {
    /// Each writer's first save that the hub may lack, answered or not.
    pub(crate) fn in_doubt(&self) -> Result<Vec<SaveId>, StorageError> {
        let mut firsts: Vec<SaveId> = self.accepted.read()?.iter().map(Stretch::id).collect();
        firsts.extend(self.unanswered());
        firsts.sort_unstable();
        firsts.dedup_by_key(|first| first.writer);
        Ok(firsts)
    }

    /// Saves what installing a snapshot of another history would lose. `epoch` is the one left.
    pub(crate) fn salvage(
        &mut self,
        snapshot: &CellMap,
        marks: &[Mark],
        epoch: Epoch,
    ) -> Result<(), StorageError> {
        let marks: BTreeMap<WriterId, &Mark> =
            marks.iter().map(|mark| (mark.writer, mark)).collect();
        let is_accepted =
            |id: SaveId| marks.get(&id.writer).is_some_and(|mark| mark.accepts(id.sequence));
        self.release_accepted();
        let (mut survivors, mut lost) = (Vec::new(), Vec::new());
        for stretch in self.accepted.read()? {
            let saves = stretch.unfold()?;
            let (kept, gone): (Vec<_>, Vec<_>) =
                saves.into_iter().partition(|queued| is_accepted(queued.save.id));
            survivors.extend(if gone.is_empty() { vec![stretch] } else { Stretch::fold(&kept) });
            lost.extend(gone);
        }
        self.accepted.replace(survivors);
        for queued in &lost {
            let detail = "the hub accepted it, and was then restored to a time before that";
            queued.edits.iter().for_each(|edit| self.view.mark_rolled_back(edit.key()));
            self.add_returned(Draft::returned(queued, Reason::new(ReasonCode::Lost, detail), None));
        }
        self.rebasing.lost.extend(lost);
        self.view.feed.retire_writers();

        let is_lost = |ours: &Cell| {
            snapshot.get(ours.key.as_str()).is_none_or(|theirs| !is_same(ours, &theirs.shared()))
        };
        let confirmed = self.confirmed.cells().loaded().map(|held| held.to_cell());
        let cells: Vec<Cell> = confirmed.filter(is_lost).collect();
        let is_decided =
            |id: SaveId| marks.get(&id.writer).is_some_and(|mark| id.sequence <= mark.through);
        self.return_misled(&cells, is_decided);
        self.archive(cells, epoch);
        Ok(())
    }

    /// Ends the whole queue of a room that was deleted at an epoch. The hub decides none of it any more, and has said what it had.
    pub(crate) fn return_queue(&mut self, marks: &[Mark], epoch: Epoch) {
        self.install(CellMap::default(), marks, epoch);
        self.release_accepted();
        while let Some(ticket) =
            self.queue.head().filter(|ticket| self.queue.get(*ticket).is_some())
        {
            let reason = Reason::new(ReasonCode::Deleted, "its room has been deleted");
            self.queue.end(ticket, Ending::Returned(reason, None));
            self.leave(ticket);
        }
        self.queue.rewind();
        self.accepted.replace(Vec::new());
        self.rebasing = Default::default();
        self.undo.clear();
    }

    /// Sets aside the confirmed cells that it may no longer read, since the hub may have none of them.
    pub(crate) fn archive_outside(&mut self, readable: &Prefixes, epoch: Epoch) {
        let cells = KeyRange::outside(readable).into_iter();
        let cells = cells.flat_map(|it| self.confirmed.cells().with_stored(self.view.stored(), it));
        let cells = cells.map_while(|cell| self.view.note_failure(cell));
        self.archive(cells.map(Arc::unwrap_or_clone).collect(), epoch);
    }

    fn archive(&mut self, cells: Vec<Cell>, epoch: Epoch) {
        if !cells.is_empty() {
            let id = self.take_ticket();
            self.add_archive(Archive { id, epoch, cells: cells.into() });
        }
    }

    /// The new history uses the lost one's epochs again, so a lost revision or generation could
    /// match by chance. The hub has just said that it has not decided these saves, and they are not
    /// sent to it again, so the replica may return them itself.
    fn return_misled(&mut self, lost: &[Cell], is_decided: impl Fn(SaveId) -> bool) {
        let is_lost = |key: &&Key| lost.binary_search_by(|cell| cell.key.cmp(key)).is_ok();
        let undecided = self.queue.singles().filter(|queued| !is_decided(queued.save.id));
        let misled = undecided.filter_map(|queued| {
            Some((queued.clone(), named_by_epoch(&queued.save).find(is_lost)?.clone()))
        });
        for (queued, key) in misled.collect::<Vec<_>>() {
            let detail =
                format!("the hub was restored, and no longer has {key:?} as this save saw it");
            // It cannot wait for a rebase: after a crash it would be sent.
            self.queue
                .end(queued.ticket, Ending::Returned(Reason::new(ReasonCode::Lost, detail), None));
            self.leave(queued.ticket);
            self.rebasing.lost.push(queued);
        }
    }
}

/// The cells that a save knows only by an epoch. An edit names the operations that it builds on too.
fn named_by_epoch(save: &Save) -> impl Iterator<Item = &Key> {
    let guarded =
        save.conditions.iter().filter(|condition| matches!(condition, Condition::Revision { .. }));
    let deleted = save.changes.iter().filter(|change| {
        matches!(change.target, Target::Generation(_))
            && (change.recreate || change.op == Op::Delete)
    });
    guarded.map(Condition::key).chain(deleted.map(|change| &change.key))
}
