//! Deciding each save exactly once, in its queue's order.

use std::time::Duration;

use syncline_wire::native::{
    Change, Condition, Deferral, KindSet, Obstacle, Op, Outcome, Reason, ReasonCode, Reply, Save,
    SaveId, Submit, Target, Verdict,
};
use syncline_wire::{Epoch, Key, RoomName};
use web_time::{Instant, SystemTime};

use super::Room;
use super::log::digest_of;
use super::marks::{Fate, verdict_for};
use crate::authority::access::{Caller, LinkId, Who};
use crate::authority::admission::{Permission, Reach, Reliance};
use crate::authority::blob_task::BlobTask;
use crate::authority::judge::{Checked, Objection, returned};
use crate::authority::known_blobs::KnownBlobs;
use crate::authority::rate_limit::RateLimit;
use crate::authority::rules::{Context, Maker, Rules};
use crate::cell::{CellSource, attachments};
use crate::limits::{micros, micros_since_1970, save_size};
use crate::store::{KeyedVerdict, StorageError};
use crate::{Edit, Limits, Retention, Timing};

pub(crate) const FORBIDDEN: &str = "there is no such room that its author may write";

/// What holds for all the decisions of one commit in one room.
pub(crate) struct Batch<'a> {
    pub(crate) room: &'a RoomName,
    pub(crate) limits: &'a Limits,
    pub(crate) source: &'a CellSource<'a>,
    pub(crate) rules: &'a Rules,
    pub(crate) timing: &'a Timing,
    pub(crate) retention: Retention,
    pub(crate) blobs: &'a KnownBlobs,
    pub(crate) leases: &'a Reliance,
    /// Each principal's allowance of saves.
    pub(crate) rate: &'a RateLimit,
    /// Why writes are held, if they are.
    pub(crate) hold: Option<&'a str>,
    pub(crate) now: Instant,
    pub(crate) wall: SystemTime,
}

impl Batch<'_> {
    pub(crate) fn wall_micros(&self) -> u64 {
        micros_since_1970(self.wall)
    }
}

/// A frame of saves, as the hub got it.
#[derive(Debug)]
pub(crate) struct Submission {
    pub(crate) caller: Caller,
    /// Its link, if that offers a save's attachments before the save.
    pub(crate) offerer: Option<LinkId>,
    /// The kinds that its link carries.
    pub(crate) kinds: KindSet,
    /// Whether its edits follow cells that have moved. An older replica would not know them in the log.
    pub(crate) follows_moves: bool,
    /// Whether it came in runs, so that the log alone tells which saves are accepted.
    pub(crate) is_packed: bool,
    /// The room's epoch when its link began to follow it, if it does so for these saves' writer.
    pub(crate) followed_from: Option<Epoch>,
    pub(crate) received: Instant,
    pub(crate) submit: Submit,
}

/// What the hub says to one frame of saves, once its commit is done.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) outcomes: Vec<Outcome>,
    /// The saves that are accepted as they came and have no outcome, each stretch as its first and its length.
    pub(crate) logged: Vec<(SaveId, u64)>,
    /// Why the rest of its saves have none.
    pub(crate) stop: Option<Stop>,
    /// For a question that needed no decision.
    pub(crate) reply: Option<Box<Reply>>,
    /// For one that the store of blobs is to answer.
    pub(crate) blob_task: Option<Box<BlobTask>>,
}

#[derive(Debug)]
pub(crate) enum Stop {
    Deferred(Deferral),
    Full,
    /// The sender may not read the room.
    Hidden(Obstacle),
}

/// Who sent a save, and what time it now is on their clock.
struct Author<'a> {
    who: Who<'a>,
    /// Whether the hub has made the save, so that nobody will ever send it again.
    is_hub: bool,
    /// For such a save: what its changes are to be made of, unless it is a call.
    edits: Option<&'a [Edit]>,
    offerer: Option<LinkId>,
    kinds: KindSet,
    follows_moves: bool,
    is_packed: bool,
    permission: Permission,
    sends_bodies: bool,
    clock: u64,
}

impl Room {
    /// Whether deciding saves may mean looking for one in the log.
    pub(crate) fn searches_log(&self, Submission { submit, .. }: &Submission) -> bool {
        let mut changes = submit.saves.iter().flat_map(|save| &save.changes);
        submit
            .saves
            .first()
            .is_some_and(|first| !matches!(self.marks.fate(first.id), Fate::Undecided))
            || changes.any(|change| matches!(change.target, Target::SameAs(_)))
    }

    /// Decides saves in memory. The answer may be sent only after the next commit.
    pub(crate) fn decide(
        &mut self,
        Submission {
            caller,
            offerer,
            kinds,
            follows_moves,
            is_packed,
            followed_from,
            received,
            submit,
        }: Submission,
        permission: Permission,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        // A frame before this one was lost or deferred. Its author will send both again.
        if submit.after.is_some_and(|after| matches!(self.marks.fate(after), Fate::Undecided)) {
            return Ok(Answer::default());
        }
        // Its author has yet to hear that the room has been deleted, and will then take the saves back.
        if !submit.settle && followed_from < self.index().deleted.map(|cursor| cursor.epoch) {
            return Ok(Answer::default());
        }
        let waited = micros(batch.now.saturating_duration_since(received));
        let author = Author {
            who: caller.who(),
            is_hub: false,
            edits: None,
            offerer,
            kinds,
            follows_moves,
            is_packed,
            permission: if submit.settle && permission != Permission::Revoked {
                Permission::None
            } else {
                permission
            },
            sends_bodies: !submit.settle,
            clock: submit.sent_at.map_or(batch.wall_micros(), |at| at.saturating_add(waited)),
        };
        self.decide_each(submit.saves, &author, batch)
    }

    /// The same for a save that the hub makes of a call or of edits.
    pub(super) fn decide_own(
        &mut self,
        (save, edits): (Save, Option<&[Edit]>),
        caller: &Caller,
        permission: Permission,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let author = Author {
            who: caller.who(),
            is_hub: true,
            edits,
            offerer: None,
            kinds: KindSet::all(),
            follows_moves: false,
            is_packed: false,
            permission,
            sends_bodies: true,
            clock: batch.wall_micros(),
        };
        self.decide_each(vec![save], &author, batch)
    }

    fn decide_each(
        &mut self,
        saves: Vec<Save>,
        author: &Author<'_>,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let (mut answer, is_packed, clock) = (Answer::default(), author.is_packed, author.clock);
        // Its link is closed by now. A refused token is no outcome.
        if author.permission == Permission::Revoked {
            return Ok(answer);
        }
        self.judge.decoded.choose_peer(self.log.head(), batch.wall_micros());
        let retention = micros(batch.timing.key_retention);
        self.keyed.forget_before(batch.wall_micros().saturating_sub(retention));
        for save in saves {
            let (id, deadline) = (save.id, save.deadline);
            let before = self.log.last_epoch();
            match self.answer(save, author, batch) {
                Ok(Verdict::Accepted { epoch, .. })
                    if is_packed
                        && epoch > before
                        && matches!(self.marks.fate(id), Fate::Accepted) =>
                {
                    match answer.logged.last_mut() {
                        Some((first, count))
                            if (first.writer, first.sequence + *count)
                                == (id.writer, id.sequence) =>
                        {
                            *count += 1
                        }
                        _ => answer.logged.push((id, 1)),
                    }
                }
                Ok(verdict) => answer.outcomes.push(Outcome { save: id, verdict }),
                Err(Objection::Returned(reason)) => {
                    answer.outcomes.push(Outcome { save: id, verdict: Verdict::Returned(reason) })
                }
                Err(Objection::Deferred { wait, detail }) => {
                    // There is no point in waiting beyond the moment at which it expires.
                    let left = deadline.map_or(u64::MAX, |at| at.saturating_sub(clock));
                    let wait_micros = wait.map(|wait| micros(wait).min(left.saturating_add(1)));
                    answer.stop = Some(Stop::Deferred(Deferral {
                        save: id,
                        wait_micros,
                        needs_blobs: false,
                        detail,
                    }));
                    break;
                }
                Err(Objection::NeedsBlobs) => {
                    let detail = "the hub needs the blobs that a save names".into();
                    let deferral =
                        Deferral { save: id, wait_micros: Some(0), needs_blobs: true, detail };
                    return Ok(Answer { stop: Some(Stop::Deferred(deferral)), ..answer });
                }
                Err(Objection::Full) => return Ok(Answer { stop: Some(Stop::Full), ..answer }),
                Err(Objection::Damaged(error)) => return Err(error),
            }
        }
        Ok(answer)
    }

    /// An objection is not recorded: it is no outcome, or the id is not this save's to use up.
    fn answer(
        &mut self,
        save: Save,
        author: &Author<'_>,
        batch: &Batch<'_>,
    ) -> Result<Verdict, Objection> {
        if save.id.sequence == 0 {
            return Err(returned(ReasonCode::Invalid, "sequence numbers start at 1"));
        }
        let is_foreign =
            self.marks.principal(save.id.writer).is_some_and(|owner| owner != author.who.principal);
        let foreign = || returned(ReasonCode::WrongWriter, "its writer id belongs to someone else");
        let accepted = |epoch| Verdict::Accepted { epoch, result: None };
        let (verdict, digest) = match self.marks.fate(save.id) {
            Fate::Undecided if is_foreign => return Err(foreign()),
            Fate::Undecided => return self.decide_new(save, author, batch),
            Fate::Recorded(decision) => (verdict_for(save.id, decision), decision.digest),
            Fate::Accepted => match self.log.find(save.id)? {
                // The log has what a mutator did, not what it was asked.
                Some((epoch, digest)) => (accepted(epoch), save.call.is_none().then_some(digest)),
                None => (accepted(self.log.horizon().epoch), None),
            },
        };
        let is_other =
            author.sends_bodies && digest.is_some_and(|recorded| recorded != digest_of(&save));
        // A replica whose token names someone new must still learn what was accepted, and no more.
        match (verdict, is_foreign, is_other) {
            (verdict, false, false) => Ok(verdict),
            (_, false, true) => {
                Err(returned(ReasonCode::ReusedId, "a different save already has its id"))
            }
            (Verdict::Accepted { epoch, .. }, true, false) => Ok(accepted(epoch)),
            (Verdict::Satisfied { epoch, .. }, true, false) => {
                Ok(Verdict::Satisfied { epoch, result: None })
            }
            _ => Err(foreign()),
        }
    }

    fn decide_new(
        &mut self,
        save: Save,
        author: &Author<'_>,
        batch: &Batch<'_>,
    ) -> Result<Verdict, Objection> {
        if let Some(reason) = batch.hold {
            return Err(Objection::Deferred { wait: None, detail: reason.to_owned() });
        }
        let (id, principal) = (save.id, author.who.principal);
        let Permission::Write(reach) = &author.permission else {
            // It is recorded, so that a copy still on its way under a wider token gets the same.
            let verdict = Verdict::Returned(Reason::new(ReasonCode::Forbidden, FORBIDDEN));
            if !author.is_hub {
                self.marks.forbid(id, principal, verdict.clone());
            }
            return Ok(verdict);
        };
        if let Err(wait) = batch.rate.take(principal, 1, batch.now) {
            let detail = format!("the hub takes {} saves a second", batch.limits.saves_per_second);
            return Err(Objection::Deferred { wait: Some(wait), detail });
        }
        let replayed = save.once.as_ref().and_then(|once| self.keyed.replay(principal, once));
        let once = save.once.clone().filter(|_| replayed.is_none());
        // Repeating an answer for a save that the hub has made records nothing.
        let is_overfull = self.is_overfull(batch.limits) && !(author.is_hub && replayed.is_some());
        let mut submitted = Some(save);
        let verdict = match replayed
            .map_or_else(|| self.attempt(&mut submitted, (author, reach), batch), Ok)
        {
            Err(Objection::Returned(reason)) => Verdict::Returned(reason),
            other => other?,
        };
        if is_overfull && !matches!(verdict, Verdict::Accepted { .. }) {
            return Err(Objection::Full);
        }
        if !author.is_hub || matches!(verdict, Verdict::Accepted { .. }) {
            self.marks.advance(id, principal);
        }
        if let Some(save) = submitted.filter(|_| !author.is_hub) {
            self.marks.record(id, verdict.clone(), digest_of(&save));
        }
        let uses_key = !matches!(&verdict, Verdict::Returned(reason) if !reason.code.uses_key());
        if let Some(once) = once.filter(|once| uses_key && !once.replay_only) {
            let (principal, verdict, decided_at) =
                (principal.clone(), verdict.clone(), batch.wall_micros());
            self.keyed.record(KeyedVerdict { principal, once: *once, verdict, decided_at });
        }
        Ok(verdict)
    }

    /// Judges a save, and applies it if it passes. It takes the save if the log gets it as it is.
    fn attempt(
        &mut self,
        submitted: &mut Option<Save>,
        (author, reach): (&Author<'_>, &Reach),
        batch: &Batch<'_>,
    ) -> Result<Verdict, Objection> {
        let save = submitted.as_ref().expect("the save is still to be judged");
        if self.index().deleted.is_some() && self.marks.is_ended(save.id.writer) {
            return Err(returned(ReasonCode::Deleted, "its room has been deleted"));
        }
        reach.check(save, author.edits)?;
        self.judge.readable = reach.read.clone();
        let followed = match author.follows_moves {
            true => self.follow_moves(save, &reach.write, batch.source)?,
            false => None,
        };
        self.judge.load([followed.as_ref().unwrap_or(save)], batch.source)?;
        self.admit(followed.as_ref().unwrap_or(save), author, batch)?;
        let sender = (author.who.principal, author.offerer);
        self.check_own_blobs((save, !author.is_hub), sender, batch)?;
        self.judge.load([followed.as_ref().unwrap_or(save)], batch.source)?;
        if let Some(link) = author.offerer
            && !attachments::of_save(save)
                .all(|blob| batch.blobs.is_settled(batch.room, blob, link))
        {
            return Err(Objection::NeedsBlobs);
        }
        let context = Context { room: batch.room, who: author.who, now: batch.wall };
        let is_newer = |condition: &Condition| {
            matches!(condition, Condition::Present { .. } | Condition::Move { .. })
        };
        let mutator = save.call.as_ref().map(|call| batch.rules.mutator_of(call)).transpose()?;
        let (mut mutated, checked) = match mutator.or(author.edits.map(Maker::Edits)) {
            Some(maker) => {
                let (mutated, checked) = maker.run(
                    &mut self.judge,
                    save,
                    context,
                    (batch.limits, batch.source, batch.leases),
                )?;
                reach.check_made(&mutated)?;
                self.check_own_blobs((&mutated, false), sender, batch)?;
                (Some(mutated), checked)
            }
            None if followed.is_some() || save.conditions.iter().any(is_newer) => {
                let mut moved = followed.unwrap_or_else(|| save.clone());
                let checked = self.judge.check_moves(&mut moved, batch.limits)?;
                (Some(moved), checked)
            }
            None => (None, self.judge.check(save, batch.limits)?),
        };
        batch.rules.review(
            (&mut self.judge, batch.source),
            mutated.as_ref().unwrap_or(save),
            &checked,
            context,
        )?;
        if let Some(Save { call, changes, .. }) =
            mutated.as_mut().filter(|it| it.call.is_some() || author.is_hub)
        {
            if changes.is_empty() {
                let result = call.as_mut().and_then(|call| call.result.take());
                return Ok(Verdict::Satisfied { epoch: self.log.last_epoch(), result });
            }
            call.iter_mut().for_each(|call| call.arguments = None);
        }
        let logged = mutated.as_ref().unwrap_or(save);
        self.check_blobs_are_held((logged, !author.is_hub), batch)?;
        self.judge.load([logged], batch.source)?;
        check_size(logged, batch.limits)?;
        self.check_quota(logged, batch.limits)?;
        let mut logged = mutated.or_else(|| submitted.take()).expect("one of them was just judged");
        self.note_moves(&logged.conditions, self.log.next_epoch()?, batch.wall_micros());
        // Older readers would not know them.
        logged.conditions.retain(|condition| !is_newer(condition));
        self.accept(logged, checked, batch)
    }

    fn accept(
        &mut self,
        save: Save,
        checked: Vec<Checked>,
        batch: &Batch<'_>,
    ) -> Result<Verdict, Objection> {
        let epoch = self.log.next_epoch()?;
        self.judge.apply(&save.changes, checked, epoch)?;
        let result = save.call.as_ref().and_then(|call| call.result.clone());
        self.log.append(save, batch.wall_micros(), batch.limits);
        Ok(Verdict::Accepted { epoch, result })
    }

    fn admit(
        &mut self,
        save: &Save,
        author: &Author<'_>,
        batch: &Batch<'_>,
    ) -> Result<(), Objection> {
        if let Some(deadline) = save.deadline.filter(|deadline| *deadline < author.clock) {
            let late = Duration::from_micros(author.clock - deadline);
            let detail = format!("the hub got to it {late:.1?} after its deadline");
            return Err(returned(ReasonCode::Expired, detail));
        }
        check_size(save, batch.limits)?;
        let moves = save.conditions.iter().filter_map(|condition| {
            if let Condition::Move { key, target, .. } = condition {
                Some((key, *target))
            } else {
                None
            }
        });
        let has_changes = !save.changes.is_empty() || moves.clone().next().is_some();
        if save.call.as_ref().is_some_and(|call| call.result.is_some() || has_changes) {
            return Err(returned(ReasonCode::Invalid, "a call brings no changes and no result"));
        }
        if save.once.as_ref().is_some_and(|once| once.replay_only) {
            let detail = "its edits did not fit its author's cells, and its idempotency key is new";
            return Err(returned(ReasonCode::Invalid, detail));
        }
        if let Some(base) = save.builds_on.iter().find(|id| !self.marks.is_in_log(**id)) {
            let detail = format!("it builds on the save {base}, which is not in the room's log");
            return Err(returned(ReasonCode::Dependency, detail));
        }
        for Change { key, target, recreate, op } in &save.changes {
            self.check_target(key, *target, *recreate || *op == Op::Delete)?;
        }
        moves.into_iter().try_for_each(|(key, target)| self.check_target(key, target, false))?;
        if !author.kinds.includes(KindSet::all()) {
            save.changes
                .iter()
                .try_for_each(|change| self.judge.check_kinds(change, author.kinds))?;
        }
        save.conditions.iter().try_for_each(|condition| batch.leases.check(&self.judge, condition))
    }

    /// `ends_it` says that the cell is to be deleted, so that its absence is no conflict.
    fn check_target(&mut self, key: &Key, target: Target, ends_it: bool) -> Result<(), Objection> {
        if target == Target::Any {
            return Ok(());
        }
        let generation = self.judge.confirmed.get(key.as_str()).map(|cell| cell.generation);
        match generation.map_or(Ok(ends_it), |generation| self.is_named(target, generation))? {
            true => Ok(()),
            false => {
                Err(returned(ReasonCode::DeadGeneration, format!("{key:?} was deleted meanwhile")))
            }
        }
    }

    /// Handing a save back takes space too. That has an eighth on top of the quota.
    fn is_overfull(&self, limits: &Limits) -> bool {
        self.bytes().saturating_sub(limits.room_bytes) > limits.room_bytes / 8
    }

    fn check_quota(&self, save: &Save, limits: &Limits) -> Result<(), Objection> {
        // No save grows a room by more than its own size, so most need no closer look.
        if self.bytes() + save_size(save) <= limits.room_bytes {
            return Ok(());
        }
        let (before, after) = self.judge.footprints(&save.changes);
        let fits = (self.bytes() + after).saturating_sub(before) <= limits.room_bytes;
        if after < before || fits || (after == before && !self.is_overfull(limits)) {
            return Ok(());
        }
        let detail = format!("the room is at its quota of {} bytes", limits.room_bytes);
        Err(returned(ReasonCode::RoomFull, detail))
    }
}

fn check_size(save: &Save, limits: &Limits) -> Result<(), Objection> {
    match save_size(save) {
        size if size <= limits.save_bytes => Ok(()),
        size => Err(Objection::Returned(Reason::new(
            ReasonCode::TooLarge,
            format!("it has {size} bytes, and the hub's limit is {}", limits.save_bytes),
        ))),
    }
}
