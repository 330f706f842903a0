//! An operation as a save in the admissions' room, and its verdict as a reply.

use std::time::Duration;

use syncline_wire::native::{Call, KindSet, Once, Reply, Save, Submit, Verdict};
use web_time::{Instant, SystemTime};

use super::Room;
use super::decide::{Answer, Batch, Stop, Submission};
use crate::authority::access::Caller;
use crate::authority::admission::{ADMISSIONS_ROOM, AdmissionRequest, Permission};
use crate::authority::known_blobs::KnownBlobs;
use crate::authority::rate_limit::{RateLimit, later};
use crate::limits::micros_since_1970;
use crate::link::{digest, writer_of};
use crate::store::{HubCommit, HubRoom, StorageError};
use crate::{Limits, Principal, Rules, Timing};

impl Room {
    /// Each principal has one writer here, and the request's id is the idempotency key.
    pub(crate) fn decide_admission(
        &mut self,
        request: AdmissionRequest,
        permission: Permission,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let (name, caller) = (request.name(), request.caller.clone());
        let writer = writer_of(blake3::hash(caller.principal().as_str().as_bytes()));
        let body = serde_json::to_vec(&request.operation).expect("it has only string keys");
        let body = digest(blake3::hash(&body));
        let mutator = name.parse().expect("a short name");
        let save = Save {
            once: Some(Box::new(Once {
                key: request.request_id.clone(),
                body,
                replay_only: false,
            })),
            call: Some(Box::new(Call { mutator, arguments: None, result: None })),
            ..Save::new(self.marks.next(writer), Vec::new())
        };
        let (limits, timing) = (batch.limits.clone(), batch.timing.clone());
        let rules = Rules::new().mutator(name, move |room, ()| request.run(room, &limits, &timing));
        // Neither a hold nor a quota may stand in the way of a revocation.
        let (room_bytes, save_bytes, result_bytes) = (usize::MAX, usize::MAX, usize::MAX);
        let limits = Limits { room_bytes, save_bytes, result_bytes, ..batch.limits.clone() };
        let batch = Batch { rules: &rules, limits: &limits, hold: None, ..*batch };
        let submit = Submit { after: None, saves: vec![save], sent_at: None, settle: false };
        let (received, kinds) = (batch.now, KindSet::all());
        self.decide(
            Submission {
                caller,
                offerer: None,
                kinds,
                follows_moves: false,
                is_packed: false,
                received,
                submit,
            },
            permission,
            &batch,
        )
    }

    fn close_admissions(
        mut self,
        now: Instant,
        wall: SystemTime,
    ) -> Result<HubCommit, StorageError> {
        let batch = Batch {
            room: &ADMISSIONS_ROOM,
            limits: &Limits::default(),
            timing: &Timing::default(),
            rules: &Rules::new(),
            rate: &RateLimit::new(1, Duration::ZERO),
            blobs: &KnownBlobs::default(),
            hold: None,
            now,
            wall,
        };
        let request_id = format!("close/{}/{}", self.log.last_epoch(), micros_since_1970(wall));
        let request_id = request_id.parse().expect("a short key");
        let caller = Caller::Trusted(Principal::default());
        self.decide_admission(
            AdmissionRequest { caller, request_id, operation: None, latest_token: 0 },
            Permission::Write,
            &batch,
        )?;
        let commit = self.take_commit(&batch)?.filter(|commit| !commit.cells.is_empty());
        commit.ok_or_else(|| StorageError::Damaged("the admissions cannot be closed".into()))
    }
}

impl Answer {
    /// The reply to a request, unless it was dropped.
    pub(crate) fn into_reply(mut self) -> Option<Reply> {
        Some(match (self.outcomes.pop().map(|outcome| outcome.verdict), self.stop) {
            (Some(Verdict::Returned(reason)), _) => Reply::Refused(reason),
            (
                Some(Verdict::Accepted { epoch, result } | Verdict::Satisfied { epoch, result }),
                _,
            ) => Reply::Done { revision: epoch, id: result.and_then(|id| id.to().ok()) },
            (None, Some(Stop::Deferred(deferral))) => {
                later(Duration::from_micros(deferral.wait_micros?), deferral.detail)
            }
            _ => return None,
        })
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
