//! The frames of `syncline-rooms-v1`, which carry any number of rooms between a replica and a hub.
//!
//! A replica sends [`Subscribe`] with its cursor. The hub answers [`RoomFrame::Resumed`] or a run
//! of [`SnapshotPage`]s, and from then on sends each new stretch of the room's log as a [`Delta`].
//! The replica sends its saves in [`Submit`] frames, and gets an [`Outcome`] for each.

mod access;
mod blob;
mod cell;
mod digest;
mod finding;
mod history;
mod inquiry;
mod interest;
mod json;
mod kind;
mod limits;
mod log;
mod mesh;
mod outcome;
mod part;
mod prefixes;
mod presence;
mod question;
mod run;
mod save;
mod sharing;

use serde::{Deserialize, Serialize};

pub use self::access::{BadToken, Rights, RoomSet, Token, TokenFault};
pub use self::blob::{BadBlob, Blob};
pub use self::cell::{Cell, Content, Value};
pub use self::digest::Digest;
pub use self::finding::{
    ActivityPage, Difference, Differences, Entry, Finding, Overview, Passage, PastCells,
    TextChange, Version,
};
pub use self::history::{Bookmark, Cursor, Delta, Mark, SnapshotPage, Span, Subscribe};
pub use self::inquiry::{ActivityQuery, BadMessage, Inquiry, Keys, PageQuery, Point};
pub use self::interest::{Excerpt, Interest, Readable};
pub use self::json::{Json, JsonError};
pub use self::kind::{CrdtKind, KindSet};
pub use self::limits::HubLimits;
pub use self::log::{LogEntry, LogPage};
pub use self::mesh::{MESH_BUCKETS, MeshCell, MeshFrame};
pub use self::outcome::{Deferral, Outcome, Reason, ReasonCode, Refusal, Verdict};
pub use self::part::Part;
pub use self::prefixes::Prefixes;
pub use self::presence::{Follower, Presence, PresenceUpdate};
pub use self::question::{Admission, AdmissionState, Operation, Question, Reply};
pub use self::run::Run;
pub use self::save::{
    Call, Change, Condition, Once, Op, Save, SaveId, Submit, Target, WriterId, WriterIdError,
};
pub use self::sharing::{Invitation, Lease};
use crate::{Epoch, RoomName};

/// The `session_id` in a native link's handshake. Rooms are named per frame instead.
pub const SESSION_ID: &str = "syncline";

/// One message on a native link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Envelope {
    /// A frame about one room.
    Room {
        /// The room.
        room: RoomName,
        /// The frame.
        frame: RoomFrame,
    },
    /// A replica is alive, and wants a [`Envelope::Heartbeat`].
    Ping {
        /// Tells the answer to this ping from answers to earlier ones.
        nonce: u64,
    },
    /// The hub is partway through a long frame from this replica, which need not send it again.
    Receiving,
    /// The hub is alive, and this is where the link's rooms stand on its disk.
    Heartbeat {
        /// The nonce of the latest ping.
        nonce: u64,
        /// The epoch of each subscribed room. A room that was [not found](Obstacle::NotFound), and
        /// has since become readable, is listed too.
        rooms: Vec<(RoomName, Epoch)>,
        /// Whether the hub is holding all writes. It sends a heartbeat unasked when that ends.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        holding: bool,
        /// Counts the changes to the link's list of rooms. After one that came with no
        /// [`RoomAdded`](Self::RoomAdded), list them again.
        #[serde(default, skip_serializing_if = "is_zero")]
        directory: u64,
    },
    /// From the hub, once the link has listed rooms: there is a new one.
    RoomAdded {
        /// The count of changes, with this one.
        serial: u64,
        /// The room.
        room: RoomName,
    },
    /// To the hub: this is who I am. A later one renews the link.
    Authenticate {
        /// Tells the answers about this token from those about earlier ones.
        request: u64,
        /// The token.
        token: Token,
    },
    /// From the hub: the token holds.
    Authenticated {
        /// The request that presented it.
        request: u64,
        /// For how much longer, in microseconds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lasts_micros: Option<u64>,
    },
    /// From the hub: a token does not hold, or no longer does. The link closes.
    Unauthorized {
        /// The request that presented it, or 0.
        request: u64,
        /// Why.
        fault: TokenFault,
    },
    /// To the hub: a question.
    Ask {
        /// Names it.
        nonce: u64,
        /// The question.
        question: Box<Question>,
    },
    /// From the hub: the answer to one.
    Reply {
        /// The question's.
        nonce: u64,
        /// The answer.
        reply: Box<Reply>,
    },
    /// Between the peers of a mesh.
    Mesh(Box<MeshFrame>),
    /// From the hub, in place of [`Authenticated`](Self::Authenticated) on a link with
    /// [`PRINCIPALS`](crate::feature::PRINCIPALS).
    AuthenticatedAs {
        /// The request that presented the token.
        request: u64,
        /// For how much longer it holds, in microseconds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lasts_micros: Option<u64>,
        /// Whom it names.
        principal: String,
    },
    /// A stretch of a long frame.
    Part(Part),
    /// From the hub, once it has let in a link with [`LIMITS`](crate::feature::LIMITS).
    Limits(Box<HubLimits>),
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A message about one room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RoomFrame {
    /// To the hub: start, or start again, from a cursor.
    Subscribe(Subscribe),
    /// To the hub: end the subscription.
    Unsubscribe,
    /// To the hub: show the others this, or nothing, and tell of them. It lasts as the subscription does.
    SetPresence {
        /// What to show.
        #[serde(
            default,
            deserialize_with = "Json::even_null",
            skip_serializing_if = "Option::is_none"
        )]
        state: Option<Json>,
    },
    /// From the hub: the others have changed.
    Presence(PresenceUpdate),
    /// To the hub: decide these saves.
    Submit(Submit),
    /// From the hub: the cursor is in the log, and deltas follow from it.
    Resumed {
        /// The subscription that this answers.
        #[serde(default)]
        request: u64,
        /// The room's epoch now.
        epoch: Epoch,
    },
    /// From the hub: the cursor is not in its history, as after a restore from a backup. The
    /// subscription has ended, and the next one should ask to [rewind](Subscribe::rewind).
    Forked {
        /// The subscription that this answers.
        #[serde(default)]
        request: u64,
    },
    /// From the hub: part of the whole room, because the cursor is not in the log.
    SnapshotPage(SnapshotPage),
    /// From the hub: the next accepted saves.
    Delta(Delta),
    /// From the hub: what became of submitted saves.
    Outcomes(Vec<Outcome>),
    /// From the hub: a save, and those behind it, must be submitted again later.
    Deferred(Deferral),
    /// To the hub: send the retained log after an epoch. It needs a subscription.
    ReadLog {
        /// The entries wanted are the ones after this.
        after: Epoch,
    },
    /// From the hub: the answer to that.
    LogPage(LogPage),
    /// From the hub: the subscription has ended, and no unanswered save was answered.
    Unavailable(Unavailable),
    /// A [`Submit`](Self::Submit) with further saves in runs, on a link with [`RUNS`](crate::feature::RUNS).
    /// Those that the hub then accepts get no [`Outcome`] beside their place in the log.
    SubmitRuns(Submit, Vec<Run>),
    /// The same for a [`Delta`](Self::Delta).
    DeltaRuns(Delta, Vec<Run>),
    /// A [`Subscribe`](Self::Subscribe) to part of the room.
    SubscribeTo(Subscribe, Box<Interest>),
    /// From the hub: the subscription was mistaken about what it may read.
    Readable(Readable),
    /// From the hub, in place of a [`Delta`](Self::Delta) for part of the room.
    Excerpt(Box<Excerpt>),
    /// From the hub, on a link with [`HISTORY`](crate::feature::HISTORY): the room that the subscriber had has been deleted.
    /// The page has no cells, and the cursor of that. The subscription has ended, and the saves that the marks lack are never
    /// to be sent.
    Deleted(SnapshotPage),
}

/// Why the hub stopped serving a room on this link. It is not an outcome: queued saves stay queued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unavailable {
    /// The kind of trouble.
    pub cause: Obstacle,
    /// For people.
    pub detail: String,
}

/// What keeps a hub from serving a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// The hub cannot read or write its store.
    Storage,
    /// The room is so far past its quota that the hub records nothing but deletions.
    Full,
    /// The link has as many rooms as it may.
    TooManyRooms,
    /// There is no such room for this link. Whether there is one for others is not told.
    NotFound,
    /// The room has a cell that does not fit the link's frames.
    TooLarge,
    /// The same as [`NotFound`](Self::NotFound), for a subscriber whose cursor is in the room's
    /// history. The hub has all that it had.
    Withdrawn = 6,
    /// The subscriber may now read other cells of the room, or the hub has to read the room again. It should subscribe again at once.
    RightsChanged,
    /// A cause that this version does not know.
    #[serde(other)]
    Other = 5,
}
