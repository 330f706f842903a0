//! Names for [`Handshake::features`](crate::Handshake::features). A newer cell kind has
//! [one of its own](crate::native::CrdtKind::feature).

/// The link carries [`native`](crate::native) envelopes instead of plain frames.
pub const ROOMS: &str = "syncline-rooms-v1";
/// A native link starts with a token. Replicas offer it, and so do hubs that check tokens.
pub const TOKENS: &str = "syncline-tokens-v1";
/// A hub says whom a token names, with [`AuthenticatedAs`](crate::native::Envelope::AuthenticatedAs).
pub const PRINCIPALS: &str = "syncline-principals-v1";
/// A long native frame travels as [`Part`](crate::native::Part)s.
pub const PARTS: &str = "syncline-parts-v1";
/// A hub tells a former reader when a room is [`Withdrawn`](crate::native::Obstacle::Withdrawn).
pub const WITHDRAWALS: &str = "syncline-withdrawals-v1";
/// A replica offers the blobs that a save names inside JSON, and a hub waits for that.
pub const ATTACHMENTS: &str = "syncline-attachments-v1";
/// Saves may travel in [`Run`](crate::native::Run)s.
pub const RUNS: &str = "syncline-runs-v1";
/// A save may have the conditions [`Present`](crate::native::Condition::Present) and
/// [`Move`](crate::native::Condition::Move), and its edits follow a cell that has moved.
pub const MOVES: &str = "syncline-moves-v1";
/// A hub tells its [`Limits`](crate::native::Envelope::Limits).
pub const LIMITS: &str = "syncline-limits-v1";
/// A hub has invitations, leases and approvals of less than was asked, and looks operations up.
pub const SHARING: &str = "syncline-sharing-v1";
/// A subscription may have an [`Interest`](crate::native::Interest) in part of a room.
pub const SELECTIONS: &str = "syncline-selections-v1";
/// A hub answers each [`Inquiry`](crate::native::Inquiry), and tells when a room has been [`Deleted`](crate::native::RoomFrame::Deleted).
pub const HISTORY: &str = "syncline-history-v1";
/// A native link is between two peers of a mesh.
pub const MESH: &str = "syncline-mesh-v1";
/// Plain JSON frames write byte strings in base64, not as arrays.
pub const JSON_BASE64: &str = "json-base64";
/// The link may carry commands.
pub const COMMANDS: &str = "command-plane-v1";
/// Both sides can resolve a [`BlobRef`](crate::plain::BlobRef).
pub const SHARED_BLOB: &str = "shared-blob";
