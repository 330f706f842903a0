//! Running the mutators of queued calls again, each on the confirmed cells and the saves before it.
//!
//! It owns all that it reads, so the app's code runs under no lock. Only calls that have read a changed cell are run.

mod replayed;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use syncline_crdt::PeerId;
use syncline_wire::native::{Change, Json, Op, Save, Target};
use syncline_wire::{Key, MutatorName, RoomName};
use web_time::SystemTime;

pub(crate) use self::replayed::Reads;
use self::replayed::Replayed;
use crate::authority::Context;
use crate::cell::{CellMap, Overlay, Staging};
use crate::limits::micros_since_1970;
use crate::queued::{QueuedSave, Stretch};
use crate::store::StoredCells;
use crate::{Access, Edit, Rules, Ticket, Transaction};

/// A part of the queue. For a call that can be run, with what it has last read, if that is known.
pub(crate) type Step = (Stretch, Option<Option<Arc<Reads>>>);

/// Where, for whom and when the mutators run.
#[derive(Debug)]
pub(crate) struct Setting {
    pub(crate) room: RoomName,
    pub(crate) caller: Access,
    pub(crate) wall: SystemTime,
    /// The author of their operations, which no save has.
    pub(crate) peer: PeerId,
    pub(crate) save_bytes: usize,
}

/// One pass over a room's queue: [`next_call`](Self::next_call), run its mutator on the [`transaction`](Self::transaction),
/// [`end_call`](Self::end_call), and so on.
pub struct Forecast {
    setting: Setting,
    steps: VecDeque<Step>,
    cells: Overlay<Replayed>,
    staging: Staging,
    running: Option<Arc<QueuedSave>>,
    /// The cells that are other than the remaining calls were predicted on.
    touched: BTreeSet<Key>,
    /// For each cell, the last save that is not run again, and needs what those before it have done there.
    relied_on: HashMap<Key, Ticket>,
    /// The ticket after the queue.
    pub(super) end: Ticket,
    /// The calls whose predictions have changed, as they were and as they are.
    pub(super) remade: Vec<(Arc<QueuedSave>, QueuedSave)>,
    pub(super) reads: Vec<(Ticket, Arc<Reads>)>,
    /// The CRDTs in which predicted operations have been replaced.
    pub(super) rewritten: BTreeSet<Key>,
}

fn is_edit(change: &Change) -> bool {
    matches!(change.op, Op::Edit { .. })
}

impl Forecast {
    pub(super) fn new(
        setting: Setting,
        confirmed: (CellMap, Option<StoredCells>),
        mut steps: VecDeque<Step>,
        touched: BTreeSet<Key>,
        end: Ticket,
    ) -> Self {
        let mut relied_on = HashMap::new();
        for (stretch, _) in steps.iter().filter(|(_, reads)| reads.is_none()) {
            match stretch {
                Stretch::Run(queued) => _ = relied_on.insert(queued.run.key.clone(), queued.ticket),
                Stretch::Save(queued) => {
                    let relies = |change: &&Change| {
                        is_edit(change) || matches!(change.target, Target::SameAs(_))
                    };
                    relied_on.extend(
                        queued
                            .save
                            .changes
                            .iter()
                            .filter(relies)
                            .map(|it| (it.key.clone(), queued.ticket)),
                    );
                }
            }
        }
        while steps.pop_back_if(|(_, reads)| reads.is_none()).is_some() {}
        let (cells, (running, remade, reads, rewritten)) =
            (Overlay::new(Replayed::new(confirmed, setting.peer)), Default::default());
        Self {
            setting,
            steps,
            cells,
            staging: Staging::new(0),
            running,
            touched,
            relied_on,
            end,
            remade,
            reads,
            rewritten,
        }
    }

    /// The room.
    pub fn room(&self) -> &RoomName {
        &self.setting.room
    }

    /// The replica's principal, and its token's claims.
    pub fn caller(&self) -> &Access {
        &self.setting.caller
    }

    /// The next mutator to run, and its arguments.
    pub fn next_call(&mut self) -> Option<(MutatorName, Json)> {
        loop {
            let (stretch, reads) = self.steps.pop_front()?;
            let is_due =
                reads.is_some_and(|reads| reads.is_none_or(|reads| reads.meet(&self.touched)));
            if let Some(queued) = stretch.alone().filter(|_| is_due)
                && let Some(call) = &queued.save.call
            {
                self.staging = Staging::new(micros_since_1970(self.setting.wall));
                (self.staging.is_prediction, self.staging.max_bytes) =
                    (true, self.setting.save_bytes);
                self.running = Some(Arc::clone(queued));
                return Some((
                    call.mutator.clone(),
                    call.arguments.clone().unwrap_or_else(Json::null),
                ));
            }
            self.cells.cells.push(stretch);
        }
    }

    /// What that mutator works on.
    pub fn transaction(&mut self) -> Transaction<'_> {
        Transaction::new(&mut self.cells, &mut self.staging)
    }

    /// Takes its edits for the call's prediction. If it has failed, the call shows nothing.
    pub fn end_call(&mut self, has_succeeded: bool) {
        let Some(old) = self.running.take() else { return };
        let mut made = QueuedSave::new(old.ticket, Save::new(old.save.id, Vec::new()), Vec::new());
        if has_succeeded {
            (made.save.changes, made.edits) =
                (self.staging.changes(&self.cells), std::mem::take(&mut self.staging.edits));
        }
        self.cells.take_edited();
        let mut reads = self.cells.cells.take_reads();
        let new = self.merge(&old, made);
        // An edit is of the very operations beneath it.
        reads.extend(new.save.changes.iter().filter(|it| is_edit(it)).map(|it| it.key.clone()));
        self.reads.push((old.ticket, Arc::new(reads)));
        let mut has_changed = false;
        for change in old.save.changes.iter().chain(&new.save.changes) {
            if old.change(&change.key) != new.change(&change.key) {
                has_changed = true;
                self.touched.insert(change.key.clone());
                self.rewritten.extend(is_edit(change).then(|| change.key.clone()));
            }
        }
        self.cells.cells.push(Stretch::Save(Arc::new(new.clone())));
        self.remade.extend(has_changed.then_some((old, new)));
    }

    /// The call with its new prediction, but for the cells in which the old one has to stay, or is as good.
    fn merge(&self, old: &QueuedSave, made: QueuedSave) -> QueuedSave {
        let edits_of = |queued: &QueuedSave, key: &Key| {
            Vec::from_iter(queued.edits.iter().filter(|it| it.key() == key).cloned())
        };
        let stays = |key: &&Key| match (old.change(key), made.change(key)) {
            (Some(old), Some(new))
                if old.op == new.op && old.recreate == new.recreate && !is_edit(old) =>
            {
                true
            }
            (was, is) if !was.into_iter().chain(is).any(is_edit) => false,
            _ if self.relied_on.get(*key) > Some(&old.ticket) => true,
            (Some(was), Some(_)) => {
                !self.rewritten.contains(*key)
                    && edits_of(old, key) == edits_of(&made, key)
                    && self.cells.cells.fits(was)
            }
            _ => false,
        };
        let keys = old.save.changes.iter().chain(&made.save.changes).map(|change| &change.key);
        let kept = BTreeSet::from_iter(keys.filter(stays));
        let changes = old.save.changes.iter().filter(|it| kept.contains(&it.key));
        let mut changes = Vec::from_iter(
            changes.chain(made.save.changes.iter().filter(|it| !kept.contains(&it.key))).cloned(),
        );
        changes.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        let edits = old.edits.iter().filter_map(|edit| match edit {
            _ if kept.contains(edit.key()) => Some(edit.clone()),
            Edit::Put { key, expect: Some(expect), .. } | Edit::Expect { key, expect } => {
                Some(Edit::Expect { key: key.clone(), expect: *expect })
            }
            _ => None,
        });
        let edits =
            edits.chain(made.edits.iter().filter(|it| !kept.contains(it.key())).cloned()).collect();
        let mut notes = old.notes.clone();
        notes.iter_mut().for_each(|notes| notes.first_made.retain(|it| kept.contains(&it.key)));
        QueuedSave { ticket: old.ticket, save: Save { changes, ..old.save.clone() }, edits, notes }
    }

    /// Makes the whole pass with the mutators of some rules.
    pub fn run(&mut self, rules: &Rules) {
        while let Some((name, arguments)) = self.next_call() {
            let Setting { room, caller, wall, .. } = &self.setting;
            let transaction = Transaction::new(&mut self.cells, &mut self.staging);
            let has_succeeded = rules.predict(
                (&name, &arguments),
                transaction,
                Context { room, who: caller.who(), now: *wall },
            );
            self.end_call(has_succeeded);
        }
    }
}

impl std::fmt::Debug for Forecast {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Forecast").field("room", self.room()).finish_non_exhaustive()
    }
}
