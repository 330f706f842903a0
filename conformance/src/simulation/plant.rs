//! Bugs to plant in the stores and the network, which show that the checks can fail.

use std::sync::atomic::{AtomicU64, Ordering};

use syncline_replica::Retention;
use syncline_replica::store::{HubCommit, ReplicaCommit};
use syncline_wire::Epoch;
use syncline_wire::native::{
    Change, Condition, Cursor, Envelope, Finding, Inquiry, Obstacle, Point, Question, Reply,
    RoomFrame,
};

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
    /// A view is of the epoch before the one that was asked for.
    EarlyViews,
    /// The hub keeps history for half as long as it was told to.
    ShortRetention,
    /// A page of activity lacks its first entry.
    SkippedEntries,
    /// The entries of a page, and the passages of a text, have no authors.
    AnonymousAuthors,
    /// Differences come without the values before.
    OneSidedDifferences,
    /// A version's name is dropped on its way.
    UnnamedVersions,
    /// A revert gets a new id each time that it is sent.
    RepeatedReverts,
    /// An archive's lines of cells are lost on their way to the hub.
    HollowImports,
    /// The hub's store never deletes a row of its log.
    UnerasedLog,
    /// A replica of a deleted room is told that it is on a fork.
    DeletionAsFork,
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
            Self::UnerasedLog => commit.trims = false,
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
            (Self::DeletionAsFork, Envelope::Room { frame, .. }) => {
                if let RoomFrame::Subscribe(from) | RoomFrame::SubscribeTo(from, _) = frame
                    && from.rewind
                {
                    (from.cursor, from.unanswered) = Default::default();
                    return true;
                }
                let RoomFrame::Deleted(page) = frame else { return false };
                *frame = RoomFrame::Forked { request: page.request };
            }
            (_, Envelope::Ask { question, .. }) => {
                let Question::History { inquiry, .. } = &mut **question else { return false };
                return self.tamper_with_inquiry(inquiry);
            }
            (_, Envelope::Reply { reply, .. }) => {
                let Reply::Found(finding) = &mut **reply else { return false };
                return self.tamper_with_finding(finding);
            }
            _ => return false,
        }
        true
    }

    fn tamper_with_inquiry(self, inquiry: &mut Inquiry) -> bool {
        static SENT: AtomicU64 = AtomicU64::new(0);
        match (self, inquiry) {
            (Self::EarlyViews, Inquiry::Cells { at: Point::Epoch(epoch), .. }) => {
                *epoch = Epoch::new(epoch.get().saturating_sub(1))
            }
            (Self::UnnamedVersions, Inquiry::Name { name, .. }) => name.push('~'),
            (Self::RepeatedReverts, Inquiry::Revert { request_id, .. }) => {
                let number = SENT.fetch_add(1, Ordering::Relaxed);
                *request_id = format!("{number:020}").parse().expect("it is digits")
            }
            (Self::HollowImports, Inquiry::Import { lines, .. }) => {
                *lines =
                    lines.split_inclusive('\n').filter(|it| !it.starts_with("{\"cell")).collect()
            }
            _ => return false,
        }
        true
    }

    fn tamper_with_finding(self, finding: &mut Finding) -> bool {
        match (self, finding) {
            (Self::SkippedEntries, Finding::Activity(page)) if !page.entries.is_empty() => {
                page.entries.remove(0);
            }
            (Self::AnonymousAuthors, Finding::Activity(page)) => {
                page.entries.iter_mut().for_each(|entry| entry.author.clear())
            }
            (Self::AnonymousAuthors, Finding::Authors(passages)) => {
                passages.iter_mut().for_each(|passage| passage.author = Some(String::new()))
            }
            (Self::OneSidedDifferences, Finding::Differences(found)) => {
                found.changes.iter_mut().for_each(|change| change.before = None)
            }
            _ => return false,
        }
        true
    }

    /// What a hub keeps, given what it should.
    pub(super) fn retention(plant: Option<Self>, retention: Retention) -> Retention {
        match (plant, retention) {
            (Some(Self::ShortRetention), Retention::For(time)) => Retention::For(time / 2),
            _ => retention,
        }
    }
}
