//! What an inquiry has a room do: name a version, revert, import, erase, or end.

use std::time::Duration;

use syncline_wire::native::{
    Condition, CrdtKind, Inquiry, Once, Outcome, Reason, ReasonCode, Save, SaveId, Verdict,
    Version, WriterId,
};
use syncline_wire::{Epoch, Key};

use super::Room;
use super::decide::{Answer, Batch, FORBIDDEN, Stop};
use super::moves::without_moves_to;
use crate::authority::access::Caller;
use crate::authority::admission::Permission;
use crate::authority::rate_limit::{MOMENT, RateLimit, later};
use crate::cell::KeyRange;
use crate::history::{Deed, Restoration, Shown, edits_between};
use crate::ids::key_of;
use crate::link::digest;
use crate::store::{KeyedVerdict, StorageError};
use crate::{Edit, Limits, Rules};

const MOST_VERSIONS: usize = 1000;
const NAME_BYTES: usize = 255;

/// How long someone waits before they ask again whether an erasure is complete.
const SCRUB_PAUSE: Duration = Duration::from_millis(25);

/// An inquiry, who makes it, and what the past has given for it so far.
#[derive(Debug)]
pub(crate) struct Petition {
    pub(crate) caller: Caller,
    pub(crate) inquiry: Inquiry,
    pub(crate) deed: Option<Deed>,
}

impl Petition {
    /// Whether the room's memory is of no use after it. So it is the last of its batch.
    pub(crate) fn erases(&self) -> bool {
        matches!(self.inquiry, Inquiry::Erase { .. } | Inquiry::Delete { .. })
    }
}

pub(super) fn refused(code: ReasonCode, detail: impl Into<String>) -> Verdict {
    Verdict::Returned(Reason::new(code, detail))
}

fn answered(verdict: Verdict) -> Answer {
    let save = SaveId { writer: WriterId::from_random(0), sequence: 0 };
    Answer { outcomes: vec![Outcome { save, verdict }], ..Answer::default() }
}

fn put_off(wait: Duration, detail: &str) -> Answer {
    Answer { reply: Some(Box::new(later(wait, detail))), ..Answer::default() }
}

fn with_message(mut save: Save, message: Option<&str>) -> Result<Save, Verdict> {
    let key = message.map(Condition::key_of_message).transpose();
    let key = key.map_err(|error| refused(ReasonCode::Invalid, error.to_string()))?;
    save.conditions.extend(key.map(|key| Condition::Absent { key }));
    Ok(save)
}

impl Room {
    /// Whether a job has to read the past for it first.
    pub(crate) fn needs_past(&self, Petition { caller, inquiry, deed }: &Petition) -> bool {
        let Some(request_id) = inquiry.request_id() else { return true };
        matches!(inquiry, Inquiry::Name { at: Some(_), .. } | Inquiry::Revert { .. })
            && deed.is_none()
            && self.keyed.find(caller.principal(), request_id).is_none()
    }

    /// Does it once, however often it is asked for.
    pub(crate) fn decide_petition(
        &mut self,
        Petition { caller, inquiry, deed }: Petition,
        permission: Permission,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let (Some(key), false) = (inquiry.request_id().cloned(), permission == Permission::Revoked)
        else {
            return Ok(Answer::default());
        };
        // After a failed import the room is deleted, and the same request has to begin anew.
        let key = match (&inquiry, self.past.index.deleted) {
            (Inquiry::Import { .. }, Some(deleted)) => key_of(&format!("{key}/{}", deleted.epoch)),
            _ => key,
        };
        let body =
            digest(blake3::hash(&serde_json::to_vec(&inquiry).expect("it has only string keys")));
        let (once, erases) = (
            Once { key, body, replay_only: false },
            matches!(inquiry, Inquiry::Erase { .. } | Inquiry::Delete { .. }),
        );
        let verdict = match (self.keyed.replay(caller.principal(), &once), batch.hold, &permission)
        {
            (Some(verdict), ..) => verdict,
            (_, _, Permission::None) => refused(ReasonCode::Forbidden, FORBIDDEN),
            (_, Some(reason), _) => return Ok(put_off(Duration::from_secs(1), reason)),
            _ if self.past.writes.erases => return Ok(put_off(MOMENT, "the room is being erased")),
            _ => {
                let verdict = match self.carry_out((&caller, permission), inquiry, deed, batch)? {
                    Ok(verdict) => verdict,
                    Err(undecided) => return Ok(undecided),
                };
                if !matches!(&verdict, Verdict::Returned(reason) if !reason.code.uses_key()) {
                    let (principal, verdict, decided_at) =
                        (caller.principal().clone(), verdict.clone(), batch.wall_micros());
                    self.keyed.record(KeyedVerdict { principal, once, verdict, decided_at });
                }
                verdict
            }
        };
        let is_under_way =
            erases && self.past.index.is_unscrubbed && !matches!(verdict, Verdict::Returned(_));
        Ok(if is_under_way {
            put_off(SCRUB_PAUSE, "the hub is clearing its store")
        } else {
            answered(verdict)
        })
    }

    fn carry_out(
        &mut self,
        (caller, permission): (&Caller, Permission),
        inquiry: Inquiry,
        deed: Option<Deed>,
        batch: &Batch<'_>,
    ) -> Result<Result<Verdict, Answer>, StorageError> {
        let is_whole = matches!(&permission, Permission::Write(reach) if reach.write.is_all());
        Ok(Ok(match (inquiry, deed) {
            (Inquiry::Revert { message, .. }, Some(Deed::Restore(restoration))) => {
                return self.restore((caller, permission), restoration, message.as_deref(), batch);
            }
            _ if !is_whole => {
                refused(ReasonCode::Forbidden, "that takes the right to write all of the room")
            }
            (Inquiry::Name { name, .. }, Some(Deed::Name(epoch))) => {
                self.name(name, epoch, (caller.principal().to_string(), batch.wall_micros()))
            }
            (Inquiry::Name { name, at: None, .. }, _) => {
                match self.past.index.versions.get(&name) {
                    Some(&Version { epoch, .. }) => {
                        self.past.change().unname(&name);
                        Verdict::Satisfied { epoch, result: None }
                    }
                    None => refused(
                        ReasonCode::NotKept,
                        format!("the room has no version named {name:?}"),
                    ),
                }
            }
            (Inquiry::Import { is_first, has_history, lines, .. }, _) => {
                return self.import((caller, permission), (is_first, has_history), &lines, batch);
            }
            (Inquiry::Erase { .. } | Inquiry::Delete { .. }, _) if !self.exists() => {
                refused(ReasonCode::NotKept, "there is no such room")
            }
            (Inquiry::Erase { prefix, .. }, _) => {
                return self.erase((caller, permission), prefix, batch);
            }
            (Inquiry::Delete { .. }, _) => self.delete(caller, batch)?,
            // Its answer has just been forgotten.
            _ => return Ok(Err(put_off(MOMENT, "the hub has to read the past again"))),
        }))
    }

    pub(super) fn exists(&self) -> bool {
        self.log.last_epoch() != self.past.index.deleted.unwrap_or_default().epoch
    }

    /// Makes a save of edits, as for an HTTP request.
    pub(super) fn make_save(
        &mut self,
        (caller, permission): (&Caller, Permission),
        (edits, message): (&[Edit], Option<&str>),
        batch: &Batch<'_>,
    ) -> Result<Result<Verdict, Answer>, StorageError> {
        let save = match with_message(
            Save::new(self.marks.next_for(caller.principal()), Vec::new()),
            message,
        ) {
            Ok(save) => save,
            Err(verdict) => return Ok(Ok(verdict)),
        };
        let mut answer = self.decide_own((save, Some(edits)), caller, permission, batch)?;
        Ok(match (answer.outcomes.pop(), &answer.stop) {
            (Some(outcome), _) => Ok(outcome.verdict),
            (None, Some(Stop::Full)) => {
                Ok(refused(ReasonCode::RoomFull, "the room is past its quota"))
            }
            _ => Err(answer),
        })
    }

    fn shown(&mut self, key: &Key, batch: &Batch<'_>) -> Result<Option<Shown>, StorageError> {
        self.judge.confirmed.load_for_hook(key.as_str(), batch.source)?;
        let shown = self.judge.confirmed.get(key.as_str()).map(|held| Shown::of(&held.content()));
        shown.transpose().map_err(|error| StorageError::damaged_cell(key, error))
    }

    fn restore(
        &mut self,
        writer: (&Caller, Permission),
        Restoration { cells, epoch, era, .. }: Restoration,
        message: Option<&str>,
        batch: &Batch<'_>,
    ) -> Result<Result<Verdict, Answer>, StorageError> {
        if era != self.past.index.era {
            return Ok(Err(put_off(MOMENT, "part of the room's past has just been erased")));
        }
        let mut edits = Vec::new();
        for (key, wanted) in cells {
            match edits_between(&key, self.shown(&key, batch)?.as_ref(), wanted.as_ref()) {
                Ok(more) => edits.extend(more),
                Err(error) => {
                    return Ok(Ok(refused(
                        ReasonCode::Invalid,
                        format!("{key:?} cannot be brought back: {error}"),
                    )));
                }
            }
        }
        // With no message, it would pass for typing.
        let usual = (!edits.is_empty()).then(|| format!("reverted to epoch {epoch}"));
        self.make_save(writer, (&edits, message.or(usual.as_deref())), batch)
    }

    pub(super) fn name(
        &mut self,
        name: String,
        epoch: Epoch,
        (author, time_micros): (String, u64),
    ) -> Verdict {
        let index = &self.past.index;
        let is_kept = index.is_on && epoch >= index.start
            || index.versions.values().any(|it| it.epoch == epoch);
        let is_bad = name.starts_with(|first: char| first.is_ascii_digit())
            || name.contains(char::is_control);
        match index.versions.get(&name) {
            _ if is_bad || !(1..=NAME_BYTES).contains(&name.len()) => {
                let detail = format!(
                    "a version's name has 1 to {NAME_BYTES} bytes and no control characters, and starts with no digit"
                );
                refused(ReasonCode::Invalid, detail)
            }
            Some(taken) if taken.epoch == epoch => Verdict::Satisfied { epoch, result: None },
            Some(taken) => refused(
                ReasonCode::ConditionFailed,
                format!("{name:?} already names epoch {}", taken.epoch),
            ),
            None if !is_kept => {
                refused(ReasonCode::NotKept, format!("epoch {epoch} is no longer kept"))
            }
            None if index.versions.len() >= MOST_VERSIONS => refused(
                ReasonCode::RoomFull,
                format!("the room has {MOST_VERSIONS} named versions"),
            ),
            None => {
                let mut version = Version::default();
                (version.name, version.epoch, version.author, version.time_micros) =
                    (name.clone(), epoch, author, time_micros);
                self.past.change().versions.insert(name, version);
                Verdict::Satisfied { epoch, result: None }
            }
        }
    }

    /// The cells under the prefix keep what they show, and nothing else.
    fn erase(
        &mut self,
        writer: (&Caller, Permission),
        prefix: String,
        batch: &Batch<'_>,
    ) -> Result<Result<Verdict, Answer>, StorageError> {
        let message = format!("erased the past of {prefix:?}");
        let save = match with_message(
            Save::new(self.marks.next_for(writer.0.principal()), Vec::new()),
            Some(&message),
        ) {
            Ok(save) => save,
            Err(_) => return Ok(Ok(refused(ReasonCode::TooLarge, "the prefix is too long"))),
        };
        let (mut rest, mut edits) = (KeyRange::under(&prefix), Vec::new());
        while let keys @ [_, ..] = &self.judge.confirmed.scan(&mut rest, batch.source)?[..] {
            for key in keys {
                let damaged = |error| StorageError::damaged_cell(key, error);
                self.judge.confirmed.load([key.as_str()], batch.source)?;
                match self.judge.confirmed.get(key.as_str()).and_then(|held| held.crdt_kind()) {
                    None | Some(CrdtKind::Counter) => {}
                    // Its stored state has no deleted characters, and keeps their ids for those who are offline.
                    Some(CrdtKind::Text) => self.judge.confirmed.fold(key).map_err(damaged)?,
                    Some(_) => {
                        edits.push(Edit::Delete { key: key.clone() });
                        edits.extend(
                            edits_between(key, None, self.shown(key, batch)?.as_ref())
                                .map_err(damaged)?,
                        );
                    }
                }
            }
        }
        let (rules, rate) = (Rules::new(), RateLimit::new(u32::MAX, Duration::ZERO));
        let limits =
            Limits { room_bytes: usize::MAX, save_bytes: usize::MAX, ..batch.limits.clone() };
        let unchecked = Batch { rules: &rules, rate: &rate, limits: &limits, ..*batch };
        match self.make_save(writer.clone(), (&edits, None), &unchecked)? {
            Ok(Verdict::Accepted { .. } | Verdict::Satisfied { .. }) => {}
            other => return Ok(other),
        }
        let epoch = self.end_log(writer.0, (save, &prefix), batch)?;
        self.past.change().erase(prefix, epoch, batch.wall_micros());
        Ok(Ok(Verdict::Accepted { epoch, result: None }))
    }

    /// The room keeps its epoch, and which saves it has decided, so that none is decided again.
    fn delete(&mut self, caller: &Caller, batch: &Batch<'_>) -> Result<Verdict, StorageError> {
        let save = Save::new(self.marks.next_for(caller.principal()), Vec::new());
        let epoch = self.end_log(caller, (save, ""), batch)?;
        self.marks.end_all();
        self.past.writes.clears_cells = !self.is_whole();
        let keys = Vec::from_iter(self.cells().loaded().map(|held| held.key.clone()));
        keys.iter().for_each(|key| self.judge.confirmed.remove(key));
        let cursor = self.log.head();
        self.past.change().delete(cursor, batch.wall_micros());
        Ok(Verdict::Accepted { epoch, result: None })
    }

    /// Adds a last save to the log, which no reader gets, and forgets every result and reason, and the moves to a prefix.
    fn end_log(
        &mut self,
        caller: &Caller,
        (save, prefix): (Save, &str),
        batch: &Batch<'_>,
    ) -> Result<Epoch, StorageError> {
        let (epoch, id) = (self.log.next_epoch()?, self.marks.next_for(caller.principal()));
        self.marks.advance(id, caller.principal());
        self.log.append(Save { id, ..save }, batch.wall_micros(), batch.limits);
        self.log.seal(batch.wall_micros());
        self.marks.prune(0);
        self.keyed.forget_details(|principal, result| without_moves_to(prefix, principal, result));
        self.past.writes.erases = true;
        Ok(epoch)
    }
}
