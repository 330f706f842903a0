//! The promises, and the checks that run after every step.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use syncline_replica::store::{LogSegment, ReplicaCommit};
use syncline_replica::{Answer, Outcome, Room, RoomError, State as Standing, Ticket};
use syncline_wire::Protobuf;
use syncline_wire::native::{
    Change, Cursor, Delta, Digest, Envelope, Obstacle, Op, RoomFrame, Save, SaveId, TokenFault,
    WriterId,
};

use super::model::{History, Moment, State, tokens};
use super::network::epochs_told;
use super::paging;
use super::workload::{Manner, Work, WorkId, number};
use super::{Simulation, Tally};

/// The size of a save, as the documented limits count it, but for its key and its call.
fn size(save: &Save) -> usize {
    let content = |change: &Change| match &change.op {
        Op::Put(value) => value.size(),
        Op::Delete => 0,
        Op::Edit { delta, .. } => delta.len(),
    };
    let changes = save.changes.iter().map(|change| change.key.as_str().len() + content(change));
    64 * (1 + save.builds_on.len() + save.conditions.len() + save.changes.len())
        + changes.sum::<usize>()
}

/// A rebased save has its first id in a later round, which the upper half of the sequence number counts.
pub(super) fn first_id(id: SaveId) -> SaveId {
    SaveId { sequence: id.sequence & u64::from(u32::MAX), ..id }
}

pub(super) fn delta_of(segment: &LogSegment) -> Option<Delta> {
    match Envelope::from_protobuf(segment.frame.clone()) {
        Ok(Envelope::Room { frame: RoomFrame::Delta(delta), .. }) => Some(delta),
        _ => None,
    }
}

/// What the simulator holds the machines to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Nothing is sent or reported ahead of its commit.
    DiskFirst,
    /// No work is in the log twice, or both in the log and a draft.
    ExactlyOnce,
    /// The log has each replica's saves in the order of its queue.
    InOrder,
    /// Each stored save is in the log or a draft, and the log only grows.
    NothingLost,
    /// A replica shows none of its work twice, and none is missing.
    ShownOnce,
    /// The hub decides as the model would, and replicas hold what the model does.
    MatchesModel,
    /// `synced` is true.
    TruthfulStatus,
    /// When the faults stop, all converge and the traffic stops.
    Settles,
    /// Queues, frames, logs and renewals stay within their limits.
    Bounded,
    /// Nobody reads or writes with an expired token, or after a revocation has been reported.
    DefaultDeny,
    /// What is told of the past is so, and no more is refused than has expired or been erased.
    TruePast,
    /// What has been erased or deleted is in no row and no frame, and does not come back.
    StaysErased,
    /// Nothing panics.
    NoPanic,
}

/// A promise, and how it was broken.
#[derive(Debug, thiserror::Error)]
#[error("{promise:?}: {detail}")]
pub struct Broken {
    /// The promise.
    pub promise: Promise,
    /// What was seen.
    pub detail: String,
}

impl Promise {
    pub(super) fn broken(self, detail: impl fmt::Display) -> Broken {
        Broken { promise: self, detail: detail.to_string() }
    }

    pub(super) fn require(self, holds: bool, detail: fmt::Arguments<'_>) -> Result<(), Broken> {
        if holds { Ok(()) } else { Err(self.broken(detail)) }
    }
}

/// A save that has been on some replica's disk.
pub(super) struct Attempt {
    pub(super) work: WorkId,
    /// The saves that were ahead of it in its queue.
    pub(super) behind: Vec<SaveId>,
    /// Whether the hub has said that it needs no entry in the log.
    pub(super) is_satisfied: bool,
}

/// The saves that one replica has stored in one room.
#[derive(Clone, Default)]
pub(super) struct Ledger {
    /// The saves that came back before they were stored, and so were only ever stored as drafts.
    pub(super) never_queued: BTreeMap<Ticket, WorkId>,
    pub(super) entries: BTreeMap<Ticket, Entry>,
    /// With the size of each.
    pub(super) queued: BTreeMap<Ticket, (SaveId, usize)>,
}

impl Ledger {
    fn has_stored(&self, ticket: Ticket) -> bool {
        self.entries.contains_key(&ticket) || self.never_queued.contains_key(&ticket)
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) id: SaveId,
    pub(super) work: WorkId,
    /// Whether it was a draft that the app has retried or discarded.
    pub(super) is_attended: bool,
}

pub(super) struct Referee {
    pub(super) works: Vec<Work>,
    /// These are by room.
    pub(super) attempts: Vec<BTreeMap<SaveId, Attempt>>,
    pub(super) histories: Vec<History>,
    /// The room at each cursor of every history, lost ones too.
    states: HashMap<(usize, Digest), State>,
    /// The saves that any of those histories has.
    ever_logged: BTreeSet<(usize, SaveId)>,
    /// Those that any replica has stored as drafts.
    pub(super) ever_returned: BTreeSet<(usize, SaveId)>,
    /// Whether an app has made a save or taken up a draft in the midst of a rebase, which stores half of that.
    pub(super) has_interrupted_a_rebase: bool,
    pub(super) tally: Tally,
    /// The writers whose saves have been in a folder when it was copied.
    pub(super) copied_writers: BTreeSet<WriterId>,
}

impl Referee {
    pub(super) fn new(rooms: usize) -> Self {
        Self {
            works: Vec::new(),
            attempts: (0..rooms).map(|_| BTreeMap::new()).collect(),
            histories: vec![History::default(); rooms],
            states: (0..rooms).map(|room| ((room, Digest::default()), State::default())).collect(),
            ever_logged: BTreeSet::new(),
            ever_returned: BTreeSet::new(),
            has_interrupted_a_rebase: false,
            copied_writers: BTreeSet::new(),
            tally: Tally::default(),
        }
    }

    /// A segment has reached the hub's disk.
    pub(super) fn logged(&mut self, room: usize, segment: &LogSegment) -> Result<(), Broken> {
        let delta = delta_of(segment)
            .ok_or_else(|| Promise::NothingLost.broken("a segment is no delta"))?;
        let history = &mut self.histories[room];
        let (base, end) = (delta.base_epoch, history.epoch());
        Promise::NothingLost
            .require(base == end, format_args!("the log goes on from {base}, not {end}"))?;
        for sent in delta.saves.iter().map(|save| save.id) {
            let id = first_id(sent);
            self.tally.rebased += u64::from(id != sent);
            history.rebased.extend((id != sent).then_some(id));
            let unknown = || Promise::DiskFirst.broken(format_args!("no replica has stored {id}"));
            let work = self.attempts[room].get(&id).ok_or_else(unknown)?.work;
            let epoch = history.epoch().checked_add(1).expect("logs are short");
            let is_new = history.epochs.insert(id, epoch).is_none() && history.works.insert(work);
            Promise::ExactlyOnce.require(is_new, format_args!("{id} does work {work} again"))?;
            let accepted = history.state.accept(work, &self.works[work], epoch);
            accepted.map_err(|why| {
                Promise::MatchesModel.broken(format_args!("{id} is accepted, but {why}"))
            })?;
            let (state, accepted_at) = (history.state.clone(), delta.accepted_at);
            history.past.push(Rc::new(Moment { state, accepted_at }));
            self.ever_logged.insert((room, id));
            self.tally.accepted += 1;
        }
        history.digests.push(delta.cursor.digest);
        self.states.insert((room, delta.cursor.digest), history.state.clone());
        Ok(())
    }
}

impl Simulation {
    pub(super) fn shown(&self, device: usize, room: usize) -> impl Deref<Target = Room> {
        self.devices[device].process.shown(&self.plan.rooms[room])
    }

    /// Whether a room is open, and all is on disk.
    fn is_at_rest(&self, device: usize, room: usize) -> bool {
        let replica = self.devices[device].process.engine.replica();
        replica.room(&self.plan.rooms[room]).is_some() && replica.is_stored()
    }

    pub(super) fn may_be_barred(&self, device: usize, room: usize) -> bool {
        self.needs_admission(self.devices[device].principal.as_str(), room)
    }

    /// A commit has reached a replica's disk, perhaps not for the first time.
    pub(super) fn record_commit(
        &mut self,
        index: usize,
        commit: &ReplicaCommit,
    ) -> Result<(), Broken> {
        let room = self.room_index(&commit.room);
        let device = &mut self.devices[index];
        let ledger = &mut device.ledgers[room];
        let saves = commit
            .enqueued
            .iter()
            .flat_map(|stretch| stretch.unfold().expect("it was just packed"));
        for queued in saves {
            let (ticket, id) = (queued.ticket, first_id(queued.save.id));
            let stored = ledger.entries.get(&ticket).map(|entry| entry.work);
            let work =
                device.made.get(&(room, ticket)).copied().or(stored).expect("the app has made it");
            let behind = ledger.queued.range(..ticket).map(|(_, (id, _))| *id).collect();
            let attempt = self.referee.attempts[room].entry(id).or_insert(Attempt {
                work,
                behind,
                is_satisfied: false,
            });
            Promise::ExactlyOnce
                .require(attempt.work == work, format_args!("two saves are both {id}"))?;
            ledger.entries.insert(ticket, Entry { id, work, is_attended: false });
            // A rebase may add to what a save builds on, which nothing can refuse.
            let (_, bytes) = ledger.queued.entry(ticket).or_insert((id, usize::MAX));
            // So may a new prediction add to a call.
            let may_grow = self.plan.has_backend && queued.save.call.is_some();
            let changes = if may_grow { Vec::new() } else { queued.save.changes.clone() };
            *bytes = size(&Save { changes, ..queued.save.clone() }).min(*bytes);
        }
        for ticket in commit
            .drafted
            .iter()
            .map(|draft| draft.id())
            .filter(|it| !ledger.entries.contains_key(it))
        {
            ledger
                .never_queued
                .extend(device.made.get(&(room, ticket)).map(|work| (ticket, *work)));
        }
        let returned = commit.drafted.iter().filter_map(|draft| ledger.entries.get(&draft.id()));
        self.referee.ever_returned.extend(returned.map(|entry| (room, entry.id)));
        commit.dequeued.iter().for_each(|ticket| _ = ledger.queued.remove(ticket));
        for ticket in &commit.discarded {
            ledger.entries.entry(*ticket).and_modify(|entry| entry.is_attended = true);
        }
        self.referee.tally.rewinds += commit.archived.len() as u64;
        // The save that reaches the limit is the last to be let in. A logged one may have left the queue, and
        // stay on the disk until a rebase ends.
        let (logged, earlier) = (&self.referee.ever_logged, ledger.queued.values().rev());
        let open = earlier.skip(1).filter(|(id, _)| !logged.contains(&(room, *id)));
        let bytes: usize = open.map(|(_, size)| size).sum();
        Promise::Bounded.require(
            bytes < self.plan.limits.queue_bytes,
            format_args!("device{index} queues {bytes} bytes and more"),
        )
    }

    pub(super) fn check_frame(&mut self, link: usize, envelope: &Envelope) -> Result<(), Broken> {
        let device = self.links[link].device;
        let is_expiry =
            matches!(envelope, Envelope::Unauthorized { fault: TokenFault::Expired, .. });
        self.referee.tally.expiries += u64::from(is_expiry);
        self.referee.tally.frames += 1;
        for (name, epoch) in epochs_told(envelope) {
            let stored = self.referee.histories[self.room_index(&name)].epoch();
            Promise::DiskFirst.require(
                epoch <= stored,
                format_args!("the hub speaks of {name} at {epoch}, and has stored {stored}"),
            )?;
        }
        let Envelope::Room { room: name, frame } = envelope else { return Ok(()) };
        let room = self.room_index(name);
        Promise::DefaultDeny.require(
            !self.links[link].is_strangers,
            format_args!("device{device} syncs under another's token"),
        )?;
        match frame {
            RoomFrame::Submit(submit) | RoomFrame::SubmitRuns(submit, _) => {
                let runs = if let RoomFrame::SubmitRuns(_, runs) = frame { &runs[..] } else { &[] };
                self.referee.tally.runs += runs.len() as u64;
                let lasts = runs.iter().map(|run| SaveId {
                    sequence: run.first.sequence + u64::from(run.count) - 1,
                    ..run.first
                });
                let ledger = &self.devices[device].ledgers[room];
                let is_stored = |id| ledger.entries.values().any(|entry| entry.id == id);
                let unstored = submit
                    .saves
                    .iter()
                    .map(|save| save.id)
                    .chain(lasts)
                    .find(|id| !is_stored(first_id(*id)));
                Promise::DiskFirst.require(
                    unstored.is_none(),
                    format_args!("device{device} sends a save that it has not stored"),
                )?;
                let bytes: usize = submit.saves.iter().map(size).sum();
                let fits = submit.saves.len() == 1 || bytes <= self.plan.limits.batch_bytes;
                Promise::Bounded
                    .require(fits, format_args!("a frame has {bytes} bytes of saves"))?;
            }
            RoomFrame::Outcomes(outcomes) => {
                outcomes.iter().try_for_each(|outcome| self.check_outcome(room, outcome))?
            }
            RoomFrame::Delta(_) | RoomFrame::DeltaRuns(..) => self.check_reader(link, room)?,
            RoomFrame::SnapshotPage(page) => {
                self.check_reader(link, room)?;
                self.referee.tally.windows += u64::from(paging::moves_on(page));
                self.referee.tally.resumed_snapshots += u64::from(page.continues && page.last)
            }
            RoomFrame::Unavailable(why) => {
                self.referee.tally.removals += u64::from(why.cause == Obstacle::NotFound);
                self.referee.tally.withdrawals += u64::from(why.cause == Obstacle::Withdrawn)
            }
            RoomFrame::Presence(_) => {
                self.referee.tally.presences += 1;
                self.check_reader(link, room)?
            }
            RoomFrame::Deferred(_) => self.referee.tally.deferrals += 1,
            _ => {}
        }
        Ok(())
    }

    /// For the room that a device may lose: how many archives it has, if no hub has its cells.
    pub(super) fn archives_if_sole_holder(&self, link: usize) -> Option<usize> {
        let (index, room) = (self.links[link].device, self.plan.rooms.len() - 1);
        let digest = self.devices[index].cursors[room].digest;
        // A link from before the restore speaks of the history that was.
        let is_sole = self.links[link].opened > self.store.restored_at
            && self.is_at_rest(index, room)
            // Its disk still has the cursor, for as long as a rebase holds back the commit.
            && self.shown(index, room).error() != Some(&RoomError::NotFound)
            && !self.referee.histories[room].digests.contains(&digest)
            && self.referee.states.get(&(room, digest)).is_some_and(|state| !state.is_empty());
        is_sole.then(|| self.shown(index, room).archives().len())
    }

    /// Such a device has just taken a frame.
    pub(super) fn check_sole_holder(
        &mut self,
        device: usize,
        archives: usize,
    ) -> Result<(), Broken> {
        let shown = self.shown(device, self.plan.rooms.len() - 1);
        let (is_barred, has_archived) =
            (shown.error() == Some(&RoomError::NotFound), shown.archives().len() > archives);
        drop(shown);
        self.referee.tally.lost_and_barred += u64::from(is_barred);
        Promise::NothingLost.require(
            !is_barred || has_archived,
            format_args!("device{device} drops cells that no hub has"),
        )
    }

    pub(super) fn check_answer(
        &mut self,
        device: usize,
        room: usize,
        answer: Answer,
    ) -> Result<(), Broken> {
        let (ledger, ticket) = (&self.devices[device].ledgers[room], answer.ticket);
        if ledger.never_queued.contains_key(&ticket)
            && matches!(answer.outcome, Outcome::Returned(_))
        {
            return Ok(());
        }
        let is_stored =
            ledger.entries.contains_key(&ticket) && !ledger.queued.contains_key(&ticket);
        Promise::DiskFirst.require(
            is_stored,
            format_args!("device{device} reports the end of {ticket} before storing it"),
        )?;
        let Entry { id, work, .. } = ledger.entries[&ticket];
        let may_be_barred = self.may_be_barred(device, room);
        let referee = &mut self.referee;
        if let Outcome::Returned(draft) = &answer.outcome {
            self.agenda.note(format_args!("device{device} has {id} back: {}", draft.reason()));
            referee.tally.returned += 1;
            let has_cause = !matches!(referee.works[work].manner, Manner::Calm | Manner::Typed)
                || referee.tally.restores > 0
                || may_be_barred;
            return Promise::MatchesModel
                .require(has_cause, format_args!("{id} came back for nothing"));
        }
        let is_done =
            referee.ever_logged.contains(&(room, id)) || referee.attempts[room][&id].is_satisfied;
        Promise::DiskFirst
            .require(is_done, format_args!("{id} is confirmed, and not on the hub's disk"))?;
        let given = referee.histories[room].state.number(&format!("call/{work}"));
        let result = answer.result.and_then(|result| result.to::<i64>().ok());
        let agrees = referee.tally.restores > 0
            || given.zip(result).is_none_or(|(given, result)| given == result);
        Promise::MatchesModel.require(agrees, format_args!("{id} got {result:?}, not {given:?}"))
    }

    /// What must hold of a room at any moment, whatever is queued.
    pub(super) fn check_view(&self, device: usize, room: usize) -> Result<(), Broken> {
        let (shown, is_restored) = (
            self.shown(device, room),
            self.referee.tally.restores > 0 || self.may_be_barred(device, room),
        );
        let (receipts, tally) =
            (shown.keys("calm/").count() as i64, number(shown.get("tally")).unwrap_or(0));
        let Tally { copies, crashes, .. } = self.referee.tally;
        let may_be_half_way =
            self.referee.has_interrupted_a_rebase && copies + crashes > 0 && shown.pending() > 0;
        // After a restore or a revocation, an addition whose base is gone is not shown while it waits to come back.
        let is_repeating = shown.is_catching_up_on_itself() && copies + crashes > 0
            || copies > 0 && self.referee.tally.rebased > 0 && shown.pending() > 0;
        // Nor is one that a copy of the replica has had to do without, and has gone on counting after.
        let is_overtaken = copies > 0 && shown.pending() > 0;
        let may_lack = is_restored || is_overtaken || may_be_half_way;
        let agrees = tally == receipts || (may_lack && tally < receipts) || is_repeating;
        Promise::ShownOnce.require(
            agrees,
            format_args!("device{device} counts {tally} for {receipts} saves in room{room}"),
        )?;

        let journal = shown.get("journal").as_ref().and_then(tokens).unwrap_or_default();
        let guessed = shown.keys("guess/").map(|guess| guess.as_str().replace("guess", "call"));
        let is_once = BTreeSet::from_iter(&journal).len() == journal.len()
            && guessed.into_iter().all(|real| shown.get(&real).is_none())
            || may_be_half_way;
        Promise::ShownOnce.require(is_once, format_args!("device{device} shows a save twice"))?;

        let stored = self.devices[device].ledgers[room].entries.values().map(|entry| entry.work);
        let mut calm =
            stored.map(|work| &self.referee.works[work]).filter(|work| work.manner == Manner::Calm);
        let is_whole = is_restored || calm.all(|work| shown.get(&work.steps[0].0).is_some());
        Promise::ShownOnce
            .require(is_whole, format_args!("device{device} is missing a save of its own"))
    }

    /// A room with nothing queued and nothing unstored must be the model's at its cursor.
    pub(super) fn check_confirmed(&self, device: usize, room: usize) -> Result<(), Broken> {
        let (is_at_rest, shown) = (self.is_at_rest(device, room), self.shown(device, room));
        let Cursor { epoch, digest } = self.devices[device].cursors[room];
        if shown.pending() > 0 || !is_at_rest {
            return Ok(());
        }
        // A room that was taken away is as empty as a new one.
        let digest = if epoch.get() == 0 { Digest::default() } else { digest };
        let state = self
            .referee
            .states
            .get(&(room, digest))
            .ok_or_else(|| "no history has that".to_owned());
        let compared = state.and_then(|state| state.compare(&shown));
        compared.map_err(|why| {
            Promise::MatchesModel.broken(format_args!("device{device} at {epoch}: {why}"))
        })
    }

    pub(super) fn check_status(&self, index: usize) -> Result<(), Broken> {
        let device = &self.devices[index];
        if device.process.engine.status().state != Standing::Synced {
            return Ok(());
        }
        let is_current = |link: usize| {
            let mut heard = self.links[link].heard.iter();
            heard.all(|(name, epoch)| {
                let room = self.room_index(name);
                let is_released = device.process.engine.replica().room(name).is_none();
                is_released
                    || device.cursors[room].epoch >= *epoch
                    || self.shown(index, room).error() == Some(&RoomError::NotFound)
            })
        };
        let is_answered = device.ledgers.iter().all(|ledger| ledger.queued.is_empty())
            && device.made.keys().all(|(room, ticket)| device.ledgers[*room].has_stored(*ticket));
        let is_true = is_answered && device.link().is_some_and(is_current);
        Promise::TruthfulStatus
            .require(is_true, format_args!("device{index} says that it is synced"))
    }
}
