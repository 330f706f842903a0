//! A loaded room: deciding each save exactly once, in its queue's order.

use syncline_wire::native::{
    Change, Cursor, Op, Outcome, Reason, ReasonCode, Save, SaveId, Submit, Target, Verdict,
};
use syncline_wire::{Epoch, RoomName};

use super::Principal;
use super::feed::{Place, Snapshot};
use super::judge::{Judge, Objection, returned};
use super::log::{Log, Position, digest_of};
use super::marks::{Fate, Marks};
use super::mirror::Mirror;
use crate::Limits;
use crate::cell::Confirmed;
use crate::limits::save_size;
use crate::store::{HubCommit, HubRoom, StorageError};

#[derive(Debug)]
pub(super) struct Room {
    pub(super) log: Log,
    judge: Judge,
    marks: Marks,
}

/// What holds for all the decisions of one commit.
pub(super) struct Batch<'a> {
    pub(super) limits: &'a Limits,
    /// In microseconds since 1970.
    pub(super) time: u64,
}

impl Room {
    pub(super) fn from_stored(name: &RoomName, stored: HubRoom) -> Result<Self, StorageError> {
        Ok(Self {
            log: Log::from_stored(name.clone(), stored.horizon, stored.log)?,
            judge: Judge::new(Confirmed::from_stored(stored.cells)),
            marks: Marks::from_stored(stored.marks, stored.unaccepted),
        })
    }

    /// Where a reader at `cursor` starts, or `None` if it has history that this room lacks.
    /// Everything decided must be on disk.
    pub(super) fn place(&self, cursor: Cursor, unanswered: &[SaveId]) -> Option<Place> {
        let head = self.log.head();
        let is_new = cursor.epoch == Epoch::ZERO && head.epoch > Epoch::ZERO;
        match self.log.locate(cursor) {
            Position::InLog if !is_new => Some(Place::Log(cursor.epoch)),
            Position::InAnotherHistory if !is_new => None,
            _ => {
                let marks = unanswered.iter().map(|first| self.marks.mark_from(*first)).collect();
                let cells = self.judge.confirmed.cells().clone();
                Some(Place::Snapshot(Box::new(Snapshot::new(head, cells, marks))))
            }
        }
    }

    /// Gives a plain link the cells. Everything decided must be on disk.
    pub(super) fn show(&self, mirror: &mut Mirror) {
        mirror.update(self.log.published(), self.judge.confirmed.cells().clone());
    }

    /// Decides saves in memory. The outcomes may be sent only after the next commit.
    pub(super) fn decide(
        &mut self,
        submit: Submit,
        principal: &Principal,
        batch: &Batch<'_>,
    ) -> Result<Vec<Outcome>, StorageError> {
        // A frame before this one was lost. Its author will send both again.
        if submit.after.is_some_and(|after| matches!(self.marks.fate(after), Fate::Undecided)) {
            return Ok(Vec::new());
        }
        let outcome = |save: Save| {
            Ok(Outcome { save: save.id, verdict: self.answer(save, principal, batch)? })
        };
        submit.saves.into_iter().map(outcome).collect()
    }

    fn answer(
        &mut self,
        save: Save,
        principal: &Principal,
        batch: &Batch<'_>,
    ) -> Result<Verdict, StorageError> {
        // These refusals are not recorded: the id is not this save's to use up.
        let refused = |code, detail| Ok(Verdict::Returned(Reason::new(code, detail)));
        if save.id.sequence == 0 {
            return refused(ReasonCode::Invalid, "sequence numbers start at 1");
        }
        if !self.marks.may_write(principal, save.id.writer) {
            return refused(ReasonCode::WrongWriter, "its writer id belongs to someone else");
        }
        let (verdict, digest) = match self.marks.fate(save.id) {
            Fate::Undecided => return self.decide_new(save, principal, batch),
            Fate::Unaccepted(record) => (Verdict::Returned(record.reason.clone()), record.digest),
            Fate::Accepted => match self.log.find(save.id)? {
                Some((epoch, digest)) => (Verdict::Accepted { epoch }, Some(digest)),
                None => (Verdict::Accepted { epoch: self.log.horizon().epoch }, None),
            },
        };
        if digest.is_some_and(|recorded| recorded != digest_of(&save)) {
            return refused(ReasonCode::ReusedId, "a different save already has its id");
        }
        Ok(verdict)
    }

    fn decide_new(
        &mut self,
        save: Save,
        principal: &Principal,
        batch: &Batch<'_>,
    ) -> Result<Verdict, StorageError> {
        let (epoch, size) = (self.log.next_epoch()?, save_size(&save));
        match self
            .admit(&save, size, batch.limits)
            .and_then(|()| self.judge.apply(&save, epoch, batch.limits))
        {
            Ok(()) => {
                self.marks.record(save.id, principal, None);
                self.log.append(save, size, batch.time, batch.limits);
                Ok(Verdict::Accepted { epoch })
            }
            Err(Objection::Returned(reason)) => {
                self.marks.record(save.id, principal, Some((reason.clone(), digest_of(&save))));
                Ok(Verdict::Returned(reason))
            }
            Err(Objection::Damaged(error)) => Err(error),
        }
    }

    fn admit(&mut self, save: &Save, size: usize, limits: &Limits) -> Result<(), Objection> {
        if size > limits.save_bytes {
            let detail =
                format!("it has {size} bytes, and the hub's limit is {}", limits.save_bytes);
            return Err(returned(ReasonCode::TooLarge, detail));
        }
        if save.builds_on.iter().any(|id| !matches!(self.marks.fate(*id), Fate::Accepted)) {
            return Err(returned(
                ReasonCode::Dependency,
                "it builds on a save that was not accepted",
            ));
        }
        save.changes.iter().try_for_each(|change| self.check_target(change))
    }

    fn check_target(&mut self, change: &Change) -> Result<(), Objection> {
        let generation = self.judge.confirmed.get(change.key.as_str()).map(|cell| cell.generation);
        let is_live = match (change.target, generation) {
            (Target::Any, _) => true,
            // There is nothing left to delete, which is no conflict.
            (_, None) => change.recreate || change.op == Op::Delete,
            (Target::Generation(named), Some(generation)) => named == generation,
            (Target::SameAs(earlier), Some(generation)) => {
                let found = self.log.find(earlier).map_err(Objection::Damaged)?;
                generation <= found.map_or(self.log.horizon().epoch, |(epoch, _)| epoch)
            }
        };
        if is_live {
            return Ok(());
        }
        Err(returned(ReasonCode::DeadGeneration, format!("{:?} was deleted meanwhile", change.key)))
    }

    /// What the decisions since the last commit changed, if anything.
    pub(super) fn take_commit(
        &mut self,
        name: &RoomName,
        batch: &Batch<'_>,
    ) -> Result<Option<HubCommit>, StorageError> {
        if !self.marks.has_unstored() {
            return Ok(None);
        }
        let (marks, unaccepted) = self.marks.take_unstored();
        let log = self.log.take_unstored(batch.time, batch.limits);
        let cells = self.judge.confirmed.take_writes()?;
        Ok(Some(HubCommit {
            room: name.clone(),
            horizon: self.log.horizon(),
            log,
            cells,
            marks,
            unaccepted,
        }))
    }
}
