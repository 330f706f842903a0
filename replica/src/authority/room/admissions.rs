//! An operation as a save in the admissions' room, and its verdict as a reply.

use std::time::Duration;

use syncline_wire::IdempotencyKey;
use syncline_wire::native::{Call, Once, Reply, Save, Verdict};
use web_time::{Instant, SystemTime};

use super::Room;
use super::decide::{Answer, Batch, Stop};
use crate::authority::access::Caller;
use crate::authority::admission::{ADMISSIONS_ROOM, AdmissionRequest, Done, Permission, Reliance};
use crate::authority::known_blobs::KnownBlobs;
use crate::authority::rate_limit::{RateLimit, later};
use crate::cell::CellSource;
use crate::limits::micros_since_1970;
use crate::link::digest;
use crate::store::NoReader;
use crate::store::{HubCommit, HubRoom, StorageError};
use crate::{Limits, Principal, Retention, Rules, Timing};

impl Room {
    /// The request's id is the idempotency key.
    pub(crate) fn decide_admission(
        &mut self,
        request: AdmissionRequest,
        permission: Permission,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let (name, caller, key) =
            (request.name(), request.caller.clone(), request.request_id.clone());
        let once = |body: Vec<u8>| {
            Box::new(Once { key, body: digest(blake3::hash(&body)), replay_only: false })
        };
        let mutator = name.parse().expect("a short name");
        let save = Save {
            once: request.body().map(once),
            call: Some(Box::new(Call { mutator, arguments: None, result: None })),
            ..Save::new(self.marks.next_for(caller.principal()), Vec::new())
        };
        let (limits, timing) = (batch.limits.clone(), batch.timing.clone());
        let rules = Rules::new().mutator(name, move |room, ()| request.run(room, &limits, &timing));
        self.decide_reserved((save, None), &caller, permission, &rules, batch)
    }

    /// Gives the answer to an earlier operation again.
    pub(crate) fn look_up(&self, principal: &Principal, request_id: &IdempotencyKey) -> Answer {
        let verdict = self.keyed.find(principal, request_id).cloned();
        let mut reply = verdict.map_or(Reply::Unknown, reply_of);
        // Any token of the principal may ask, even one that could not have invited.
        if let Reply::Invited(invitation) = &mut reply {
            invitation.code = None;
        }
        Answer { reply: Some(Box::new(reply)), ..Answer::default() }
    }

    fn close_admissions(
        mut self,
        now: Instant,
        wall: SystemTime,
    ) -> Result<HubCommit, StorageError> {
        let limits = Limits::default();
        let batch = Batch {
            room: &ADMISSIONS_ROOM,
            limits: &limits,
            source: &CellSource::new(&NoReader, &ADMISSIONS_ROOM, self.edition, &limits),
            timing: &Timing::default(),
            retention: Retention::None,
            rules: &Rules::new(),
            rate: &RateLimit::new(1, Duration::ZERO),
            blobs: &KnownBlobs::default(),
            leases: &Reliance::default(),
            hold: None,
            now,
            wall,
        };
        let request_id = format!("close/{}/{}", self.log.last_epoch(), micros_since_1970(wall));
        let request_id = request_id.parse().expect("a short key");
        let caller = Caller::Trusted(Principal::default());
        self.decide_admission(
            AdmissionRequest { caller, request_id, operation: None, latest_token: 0 },
            Permission::Write(Default::default()),
            &batch,
        )?;
        let commit = self.take_commit(&batch)?.filter(|commit| !commit.cells.is_empty());
        commit.ok_or_else(|| StorageError::Damaged("the admissions cannot be closed".into()))
    }
}

fn reply_of(verdict: Verdict) -> Reply {
    match verdict {
        Verdict::Returned(reason) => Reply::Refused(reason),
        Verdict::Accepted { epoch, result } | Verdict::Satisfied { epoch, result } => {
            match result.and_then(|done| done.to().ok()) {
                Some(Done::Reply(mut reply)) => {
                    // A new one could not know its own revision.
                    if let Reply::Admitted(admission) = &mut reply
                        && admission.revision == Default::default()
                    {
                        admission.revision = epoch;
                    }
                    reply
                }
                Some(Done::Admission(id)) => Reply::Done { revision: epoch, id },
                None => Reply::Done { revision: epoch, id: None },
            }
        }
    }
}

impl Answer {
    /// The reply to a request, unless it was dropped.
    pub(crate) fn into_reply(mut self) -> Option<Reply> {
        match (self.outcomes.pop(), self.stop) {
            (Some(outcome), _) => Some(reply_of(outcome.verdict)),
            (None, Some(Stop::Deferred(deferral))) => {
                Some(later(Duration::from_micros(deferral.wait_micros?), deferral.detail))
            }
            _ => self.reply.map(|reply| *reply),
        }
    }
}

/// The commit that closes a restored hub to admissions, given its room `$admissions`.
pub fn close_admissions(
    stored: HubRoom,
    now: Instant,
    wall: SystemTime,
) -> Result<HubCommit, StorageError> {
    Room::from_stored(&ADMISSIONS_ROOM, stored)?.close_admissions(now, wall)
}

#[cfg(feature = "sqlite")]
impl crate::store::sqlite::SqliteHubAdmin {
    /// Makes a [copy](Self::backup) of a backup, closed to admissions until an operator reopens it. The backup
    /// may hold admissions that have been revoked since.
    pub fn restore(&mut self, folder: impl AsRef<std::path::Path>) -> Result<(), StorageError> {
        let close = |stored| close_admissions(stored, Instant::now(), SystemTime::now());
        self.copy_amending(folder.as_ref(), &ADMISSIONS_ROOM, close)
    }
}
