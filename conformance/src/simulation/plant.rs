//! Bugs to plant in the stores and the network, which show that the checks can fail.

use syncline_replica::store::{HubCommit, ReplicaCommit};
use syncline_wire::Epoch;
use syncline_wire::native::{Change, Condition, Cursor, Envelope, Obstacle, RoomFrame};

/// A bug around the shipped machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Plant {
    /// The hub's store reports a commit before it has made it.
    AckBeforeCommit,
    /// The hub's store keeps no writers' marks, so a restarted hub takes a resent save for new.
    NoDuplicateCheck,
    /// The hub's store gives an empty room when a read fails.
    FailedLoadIsEmpty,
    /// The hub's store keeps no idempotency keys.
    ForgottenKeys,
    /// A replica's store reports a failed write as done.
    SwallowedWriteError,
    /// A replica's store moves the cursor without writing the cells.
    TornCommit,
    /// A replica's store drops drafts.
    DroppedDrafts,
    /// A replica's store keeps no accepted saves for a restore.
    NothingKept,
    /// A replica has the same writer id at each opening.
    ReusedWriterId,
    /// A frame of saves does not say which save it follows.
    UnorderedSubmits,
    /// A replica on a fork is told that it has resumed.
    HiddenFork,
    /// No heartbeat names a room, so replicas keep subscribing.
    EmptyHeartbeats,
    /// Heartbeats say epoch 0, so a lost last delta goes unnoticed.
    StaleEpochs,
    /// The hub's store never trims a log.
    UntrimmedLog,
    /// A replica is opened without its limit on the queue.
    EndlessQueue,
    /// Saves gain a condition on their way.
    AddedCondition,
    /// The check of a token drops its expiry.
    EndlessTokens,
    /// The check of a token gives it every room.
    WideTokens,
    /// The hub's store keeps no change to an admission after its approval.
    ForgottenRevocations,
    /// The hub tells every former reader that it has all that they had.
    BlindWithdrawals,
    /// A replica's store forgets whom it belongs to.
    ForgottenOwner,
    /// The hub's store calls a blob whole that is not.
    HollowBlobs,
    /// The collector does not look inside JSON.
    CollectedAttachments,
    /// A reader of part of a room is moved on without the saves that concern it.
    EmptyExcerpts,
    /// No peer hears that another has left.
    LingeringPresence,
    /// A store that two hubs share locks no room.
    NoLocks,
    /// It tells a hub of the other's commits without their writers' marks.
    NewsWithoutMarks,
    /// Its surveys name no room, so heartbeats come from the cache.
    BlindSurveys,
    /// A webhook's hub never looks through the store for saves to deliver.
    NoSurveys,
    /// A service leaves its lease out of its saves.
    NoFences,
    /// A peer's store reports each write as done, and makes none.
    MeshWritesNothing,
    /// A peer's store drops the cells that another kind shadows.
    MeshDropsShadowed,
    /// No peer hears which buckets differ, so only pushes arrive.
    MeshNeverPulls,
}

impl Plant {
    pub(super) fn tamper_with_hub_commit(self, commit: &mut HubCommit) {
        match self {
            Self::NoDuplicateCheck => commit.marks.clear(),
            Self::UntrimmedLog => (commit.horizon, commit.trims) = (Cursor::default(), false),
            Self::ForgottenKeys => commit.keyed.clear(),
            Self::ForgottenRevocations => {
                commit.cells.retain(|cell| !format!("{cell:?}").contains("revoked"))
            }
            _ => {}
        }
    }

    pub(super) fn tamper_with_replica_commit(self, commit: &mut ReplicaCommit) {
        match self {
            Self::TornCommit => commit.cells.clear(),
            Self::DroppedDrafts => commit.drafted.clear(),
            Self::NothingKept => commit.kept = None,
            _ => {}
        }
    }

    /// Returns whether it did.
    pub(super) fn tamper_with_frame(self, envelope: &mut Envelope) -> bool {
        match (self, envelope) {
            (Self::UnorderedSubmits, Envelope::Room { frame: RoomFrame::Submit(submit), .. }) => {
                submit.after = None
            }
            (Self::AddedCondition, Envelope::Room { frame: RoomFrame::Submit(submit), .. }) => {
                let absent = |change: &Change| Condition::Absent { key: change.key.clone() };
                for save in &mut submit.saves {
                    save.conditions.extend(
                        save.changes.iter().filter(|change| change.key.as_str() == "x").map(absent),
                    );
                }
            }
            (Self::EmptyExcerpts, Envelope::Room { frame: RoomFrame::Excerpt(excerpt), .. }) => {
                (excerpt.delta.saves, excerpt.epochs) = Default::default()
            }
            (Self::HiddenFork, Envelope::Room { frame, .. }) => {
                let RoomFrame::Forked { request } = *frame else { return false };
                *frame = RoomFrame::Resumed { request, epoch: Epoch::ZERO };
            }
            (Self::BlindWithdrawals, Envelope::Room { frame: RoomFrame::Unavailable(why), .. })
                if why.cause == Obstacle::NotFound =>
            {
                why.cause = Obstacle::Withdrawn
            }
            (
                Self::LingeringPresence,
                Envelope::Room { frame: RoomFrame::Presence(update), .. },
            ) => update.gone.clear(),
            (Self::EmptyHeartbeats, Envelope::Heartbeat { rooms, .. }) => rooms.clear(),
            (Self::StaleEpochs, Envelope::Heartbeat { rooms, .. }) => {
                rooms.iter_mut().for_each(|(_, epoch)| *epoch = Epoch::ZERO)
            }
            _ => return false,
        }
        true
    }
}
