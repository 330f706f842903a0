//! What a peer asks of a hub outside any subscription. Asking again is always harmless.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Blob, Finding, Follower, Inquiry, Invitation, Lease, Reason, Rights, Token};
use crate::{AdmissionId, Epoch, IdempotencyKey, RoomName, byte_string, feature};

/// A request that gets one [`Reply`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Question {
    /// The admissions that the asker has requested or may decide.
    Admissions {
        /// Only those after this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        after: Option<AdmissionId>,
    },
    /// Changes who is admitted.
    Operate {
        /// The asker's name for this operation. Repeating it gets the first reply.
        request_id: IdempotencyKey,
        /// What to do.
        operation: Operation,
    },
    /// The rooms that the asker may read. From then on it is told of new ones.
    Rooms {
        /// Only those whose names start with this.
        #[serde(default)]
        prefix: String,
        /// Only those after this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        after: Option<RoomName>,
    },
    /// The links that follow a room.
    Followers {
        /// The room.
        room: RoomName,
    },
    /// Adds to a blob, if the hub has it just up to the offset. An empty chunk only asks.
    PutBlob {
        /// Its room.
        room: RoomName,
        /// The blob.
        blob: Blob,
        /// Where the chunk begins.
        offset: u64,
        /// The chunk.
        #[serde(with = "byte_string")]
        chunk: Bytes,
    },
    /// Reads part of a blob.
    GetBlob {
        /// Its room.
        room: RoomName,
        /// The blob.
        blob: Blob,
        /// Where to begin.
        offset: u64,
        /// The most bytes wanted.
        length: u32,
    },
    /// The invitations that the asker has made or may withdraw, and that have not expired.
    Invitations {
        /// Only those after this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        after: Option<AdmissionId>,
    },
    /// The reply that one of the asker's operations got, or [`Reply::Unknown`].
    LookUp {
        /// The operation's.
        request_id: IdempotencyKey,
    },
    /// Reads a room's history, which gets a [`Reply::Found`], or changes it, which gets a [`Reply::Done`].
    History {
        /// The room.
        room: RoomName,
        /// What about it.
        inquiry: Box<Inquiry>,
    },
}

impl Question {
    /// The feature without which a hub would not understand it.
    pub fn feature(&self) -> Option<&'static str> {
        use Operation::*;
        match self {
            Self::Invitations { .. }
            | Self::LookUp { .. }
            | Self::Operate {
                operation:
                    Grant { .. }
                    | Invite { .. }
                    | Redeem { .. }
                    | Withdraw { .. }
                    | Acquire { .. }
                    | Renew { .. }
                    | Release { .. },
                ..
            } => Some(feature::SHARING),
            Self::History { .. } => Some(feature::HISTORY),
            _ => None,
        }
    }
}

/// A change to who is admitted. Each `revision` is the one that the asker last saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// Makes the asker the owner of a room that nobody has claimed.
    Claim {
        /// The room, which the asker's token must let it write.
        room: RoomName,
    },
    /// Asks the owner of some rooms for access.
    Request {
        /// The access.
        rights: Rights,
        /// For the owner, such as a device's name or public key.
        #[serde(default)]
        note: String,
    },
    /// Grants a pending request.
    Approve {
        /// The admission.
        id: AdmissionId,
        /// Its revision.
        revision: Epoch,
    },
    /// Turns one down.
    Refuse {
        /// The admission.
        id: AdmissionId,
        /// Its revision.
        revision: Epoch,
    },
    /// Ends an approved one for good.
    Revoke {
        /// The admission.
        id: AdmissionId,
        /// Its revision.
        revision: Epoch,
    },
    /// Refuses, for good, every token that a principal has been issued so far.
    RevokeTokens {
        /// The principal.
        principal: String,
    },
    /// Opens a restored hub to admissions again.
    Reopen {
        /// The revision at which it was closed.
        revision: Epoch,
    },
    /// Approves a pending request for no more than some of what it asks.
    Grant {
        /// The admission.
        id: AdmissionId,
        /// Its revision.
        revision: Epoch,
        /// What it gets.
        rights: Rights,
    },
    /// Makes an invitation to rooms that the asker owns.
    Invite {
        /// What redeems it: at least 22 characters that nobody can guess. A repetition may have
        /// another, and gets the first.
        #[serde(default)]
        code: Option<Token>,
        /// What it grants.
        rights: Rights,
        /// For how long it can be redeemed, in microseconds.
        lasts_micros: u64,
        /// By how many principals.
        uses: u32,
        /// For the owners, such as whom it was sent to.
        #[serde(default)]
        note: String,
    },
    /// Turns one use of an invitation into an approved admission for the asker.
    Redeem {
        /// The invitation's.
        code: Token,
    },
    /// Ends an invitation. The admissions that have come of it stay.
    Withdraw {
        /// The invitation.
        id: AdmissionId,
    },
    /// Takes a lease that is free or has expired.
    Acquire {
        /// Its name.
        name: RoomName,
        /// For how long, in microseconds.
        lasts_micros: u64,
    },
    /// Keeps a lease for longer, unless another has taken it.
    Renew {
        /// Its name.
        name: RoomName,
        /// The holder's.
        fence: u64,
        /// For how long from now, in microseconds.
        lasts_micros: u64,
    },
    /// Gives a lease up, unless another has taken it.
    Release {
        /// Its name.
        name: RoomName,
        /// The holder's.
        fence: u64,
    },
}

/// The answer to a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reply {
    /// Some admissions, in the order of their ids.
    Admissions {
        /// The admissions.
        admissions: Vec<Admission>,
        /// What to ask `after` for the next page, unless this is the last. A page may be empty.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next: Option<AdmissionId>,
        /// The revision at which a restore closed the hub to admissions, while it is closed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        closed: Option<Epoch>,
    },
    /// The operation is on the hub's disk.
    Done {
        /// The revision of what it changed.
        revision: Epoch,
        /// The admission that it made or changed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<AdmissionId>,
    },
    /// Some rooms, in order.
    Rooms {
        /// The rooms.
        rooms: Vec<RoomName>,
        /// Whether more follow the last.
        more: bool,
    },
    /// A room's followers, those furthest behind first.
    Followers {
        /// The room's epoch, if it has any.
        epoch: Epoch,
        /// How many there are.
        count: u64,
        /// As many of them as fit.
        followers: Vec<Follower>,
    },
    /// How much of a blob the hub has.
    Held {
        /// Its first bytes.
        held: u64,
        /// Whether it is whole, checked and on disk.
        whole: bool,
    },
    /// Part of a blob.
    Chunk {
        /// The bytes.
        #[serde(with = "byte_string")]
        chunk: Bytes,
    },
    /// Nothing was done.
    Refused(Reason),
    /// The hub cannot answer now. Ask again.
    Later {
        /// How long to wait first, in microseconds.
        wait_micros: u64,
        /// For people.
        detail: String,
    },
    /// Some invitations, in the order of their ids.
    Invitations {
        /// The invitations.
        invitations: Vec<Invitation>,
        /// What to ask `after` for the next page, unless this is the last. A page may be empty.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next: Option<AdmissionId>,
    },
    /// A new invitation is on the hub's disk.
    Invited(Box<Invitation>),
    /// So is an admission that has come of one.
    Admitted(Box<Admission>),
    /// So is a lease.
    Leased(Lease),
    /// The hub has recorded no operation with that id.
    Unknown,
    /// Something of a room's history.
    Found(Box<Finding>),
}

/// A request for access, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Admission {
    /// Its name on the hub.
    pub id: AdmissionId,
    /// What an operation on it must expect.
    pub revision: Epoch,
    /// Where it stands.
    pub state: AdmissionState,
    /// Who asked.
    pub principal: String,
    /// For what.
    pub rights: Rights,
    /// The asker's words. They are kept only while it is pending or approved.
    pub note: String,
    /// When, in microseconds since 1970.
    pub requested_at: u64,
    /// Who last decided on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    /// What was asked for, if less was granted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Rights>,
    /// The invitation that it has come of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invitation: Option<AdmissionId>,
}

impl Admission {
    /// A request that has just been made, and has no note.
    pub fn pending(id: AdmissionId, principal: String, rights: Rights, requested_at: u64) -> Self {
        let (revision, state) = (Epoch::ZERO, AdmissionState::Pending);
        Self {
            id,
            revision,
            state,
            principal,
            rights,
            note: String::new(),
            requested_at,
            decided_by: None,
            asked: None,
            invitation: None,
        }
    }
}

/// Where an [`Admission`] stands. Only a pending or an approved one ever changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AdmissionState {
    /// It waits for an owner.
    Pending,
    /// Its principal has the rights.
    Approved,
    /// It was turned down.
    Refused,
    /// Nobody decided in time.
    Expired,
    /// It was approved, and no longer counts.
    Revoked,
}

impl std::fmt::Display for AdmissionState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
