//! What the hub answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Json, SaveId};
use crate::Epoch;

/// The hub's final word on one save. Asking again gets the same answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// The save.
    pub save: SaveId,
    /// What became of it.
    pub verdict: Verdict,
}

/// Whether a save is in the room's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// It is on the hub's disk.
    Accepted {
        /// Its epoch; or, once that part of the log is compacted, a later one that includes it.
        epoch: Epoch,
        /// What its mutator returned.
        #[serde(
            default,
            deserialize_with = "Json::even_null",
            skip_serializing_if = "Option::is_none"
        )]
        result: Option<Json>,
    },
    /// It succeeded without an entry of its own: its mutator wrote nothing, or an earlier save with
    /// its idempotency key did the work.
    Satisfied {
        /// The epoch at which that was so.
        epoch: Epoch,
        /// What the mutator returned.
        #[serde(
            default,
            deserialize_with = "Json::even_null",
            skip_serializing_if = "Option::is_none"
        )]
        result: Option<Json>,
    },
    /// It changed nothing, and never will.
    Returned(Reason),
}

/// The hub has not decided a save, and has recorded nothing of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deferral {
    /// The save.
    pub save: SaveId,
    /// When to submit it again, in microseconds from now. Without it, the hub is holding all
    /// writes, and a heartbeat will tell when that is over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_micros: Option<u64>,
    /// Whether the hub must first be given, or asked about, each blob that the save names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_blobs: bool,
    /// For people.
    pub detail: String,
}

/// Why a save was handed back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// For programs.
    pub code: ReasonCode,
    /// For people.
    pub detail: String,
}

/// The cause in a [`Reason`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasonCode {
    /// One of its conditions did not hold.
    ConditionFailed,
    /// It treats a cell as a kind that the cell is not.
    WrongKind,
    /// It changes a cell that has since been deleted.
    DeadGeneration,
    /// It builds on a save that was returned.
    Dependency,
    /// Its CRDT delta builds on operations that the hub lacks.
    MissingBase,
    /// It makes no sense, whatever the room holds.
    Invalid,
    /// It, or a cell after it, would pass a limit.
    TooLarge,
    /// Its writer id belongs to another principal, or its operations to another writer.
    WrongWriter,
    /// Another save has its id.
    ReusedId,
    /// The hub never saw it, and has moved on to later saves of its writer.
    Skipped,
    /// The hub first saw it after its deadline.
    Expired,
    /// Its idempotency key was used for other work.
    ReusedKey,
    /// A validator or a mutator would not take it.
    Denied,
    /// A validator or a mutator found that the room has changed, or that another has won. Or a copy of its replica has gone on without it.
    Contested,
    /// It moves a field between states in a way that is not declared for its author.
    ForbiddenTransition,
    /// The hub has no such mutator.
    UnknownMutator,
    /// A validator or a mutator has a fault, or has passed a limit.
    HookFailed,
    /// The room is at its quota.
    RoomFull,
    /// Its author may not write the room.
    Forbidden,
    /// The hub was restored, and admits nobody until an operator reopens it.
    Closed,
    /// It names a blob that cannot be had.
    MissingBlob,
    /// The hub was restored from a backup that lacks it, or a cell that it relies on. Only replicas
    /// say this.
    Lost,
    /// It was never submitted: the app kept it as a draft. Only replicas say this.
    Kept,
    /// It edits a kind of cell that the hub lacks. Only replicas say this.
    Unsupported = 24,
    /// It was made under a lease that another has taken since, or that has been given up.
    Superseded,
    /// Another holds the lease.
    Held,
    /// Its room has been deleted.
    Deleted,
    /// It needs a part of a room's past that the hub does not have.
    NotKept,
    /// An earlier save of its writer has been rebased, which has used up its id. The replica sends it again under
    /// another, so no draft has this code.
    Rebased,
    /// A cause that this version does not know.
    #[serde(other)]
    Other = 23,
}

/// The broad class of a [`ReasonCode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Refusal {
    /// The room had changed. The same edit may suit it after a fresh look.
    Conflicted,
    /// The hub would not take it.
    Rejected,
    /// It came too late.
    Expired,
    /// Nobody refused it: the app has not submitted it.
    Kept,
}

impl Reason {
    /// Pairs a code with its explanation.
    pub fn new(code: ReasonCode, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into() }
    }
}

impl ReasonCode {
    /// Whether it is the answer to the work itself, which its idempotency key then stands for.
    /// Otherwise the work never had its turn, and the key is still free.
    pub fn uses_key(self) -> bool {
        use ReasonCode::*;
        !matches!(
            self,
            DeadGeneration
                | Dependency
                | MissingBase
                | Skipped
                | Expired
                | RoomFull
                | Forbidden
                | Closed
                | MissingBlob
                | Lost
                | Kept
                | Unsupported
                | Superseded
                | Held
                | Deleted
                | NotKept
                | Rebased
        )
    }

    /// The outcome that this cause leads to.
    pub fn refusal(self) -> Refusal {
        match self {
            Self::ConditionFailed
            | Self::WrongKind
            | Self::DeadGeneration
            | Self::Dependency
            | Self::ReusedKey
            | Self::Contested
            | Self::Superseded
            | Self::Held
            | Self::Deleted
            | Self::Lost => Refusal::Conflicted,
            Self::Expired => Refusal::Expired,
            Self::Kept => Refusal::Kept,
            _ => Refusal::Rejected,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let refusal = match self.code.refusal() {
            Refusal::Conflicted => "conflicted",
            Refusal::Rejected => "rejected",
            Refusal::Expired => "expired",
            Refusal::Kept => "kept",
        };
        write!(formatter, "{refusal}: {}", self.detail)
    }
}
