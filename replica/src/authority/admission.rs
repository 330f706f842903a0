//! Admissions. They are the cells of one room that no link can name, so they are ordered, stored,
//! deduplicated and backed up as any save is.
//!
//! | Key | Holds |
//! |---|---|
//! | `admissions/ID` | An [`Admission`], but for its revision |
//! | `pending/ID` | Who is waiting, and until when |
//! | `ended/TIME/ID` | Nothing. It lets refused and expired requests be forgotten in their order |
//! | `claims/ROOM` | The room's owner |
//! | `fences/PRINCIPAL` | The principal, and the time up to which its tokens are revoked |
//! | `invitations/ID` | An [`Invitation`](syncline_wire::native::Invitation), but for its code, whose hash is its id |
//! | `inviters/PRINCIPAL/ID` | When that one expires |
//! | `leases/NAME` | A [`Lease`](syncline_wire::native::Lease), and its holder |
//! | `closed` | Nothing. A restore puts it there |
//!
//! `ROOM`, `PRINCIPAL` and `NAME` are hashed, since they may not fit a key.

mod invitations;
mod leases;
mod operations;
mod registry;

use std::sync::LazyLock;

use syncline_wire::native::{Admission, AdmissionState};
use syncline_wire::{AdmissionId, RoomName};
use web_time::SystemTime;

pub(crate) use self::leases::{Leases, Reliance};
pub(crate) use self::operations::{AdmissionRequest, Done};
pub(crate) use self::registry::{Permission, Reach, Registry};
use crate::limits::{micros, micros_since_1970};
use crate::{Principal, Timing};

const ADMISSIONS: &str = "admissions/";
const PENDING: &str = "pending/";
const ENDED: &str = "ended/";
const FENCES: &str = "fences/";
const INVITATIONS: &str = "invitations/";
const LEASES: &str = "leases/";
const CLOSED: &str = "closed";

/// The room that holds a hub's admissions.
pub static ADMISSIONS_ROOM: LazyLock<RoomName> =
    LazyLock::new(|| RoomName::new("$admissions").expect("a valid name"));

/// Names that start with `$` are the hub's own.
pub(crate) fn is_reserved(room: &RoomName) -> bool {
    room.as_str().starts_with('$')
}

fn hashed(parts: &[&str]) -> String {
    let json = serde_json::to_vec(parts).expect("they are strings");
    blake3::hash(&json).to_hex()[..32].to_owned()
}

fn hashed_id(parts: &[&str]) -> AdmissionId {
    hashed(parts).parse().expect("hexadecimal digits")
}

fn claim_key(room: &str) -> String {
    format!("claims/{}", hashed(&[room]))
}

fn fence_key(principal: &Principal) -> String {
    format!("{FENCES}{}", hashed(&[principal.as_str()]))
}

/// A request expires by the clock, whether or not that has been written down.
fn state_at(admission: &Admission, timing: &Timing, now: SystemTime) -> AdmissionState {
    let end = admission.requested_at.saturating_add(micros(timing.admission));
    match admission.state {
        AdmissionState::Pending if end <= micros_since_1970(now) => AdmissionState::Expired,
        state => state,
    }
}
