//! Invitations and leases.

use serde::{Deserialize, Serialize};

use super::{Rights, Token};
use crate::{AdmissionId, Key, RoomName};

/// An offer of rights to whoever has its code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Invitation {
    /// Its name on the hub, which is no secret.
    pub id: AdmissionId,
    /// What redeems it. Only the reply that makes it has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Token>,
    /// Who made it.
    pub inviter: String,
    /// What it grants.
    pub rights: Rights,
    /// The inviter's words.
    #[serde(default)]
    pub note: String,
    /// How many more principals may redeem it.
    pub uses: u32,
    /// When it was made, in microseconds since 1970.
    pub created_at: u64,
    /// When it ends, likewise.
    pub expires_at: u64,
}

impl Invitation {
    /// One with no code, no note and no uses yet, that lasts between two times.
    pub fn new(id: AdmissionId, inviter: String, rights: Rights, times: [u64; 2]) -> Self {
        let [created_at, expires_at] = times;
        Self {
            id,
            code: None,
            inviter,
            rights,
            note: String::new(),
            uses: 0,
            created_at,
            expires_at,
        }
    }
}

/// One holder's claim to a name. A save that is made under it is refused once another has taken over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lease {
    /// The name. Whoever may write a room of that name may hold it.
    pub name: RoomName,
    /// Tells this holder from the others. A later one's is higher.
    pub fence: u64,
    /// When another may take it, unless it is renewed: in microseconds since 1970, on the hub's clock.
    pub expires_at: u64,
}

impl Lease {
    /// What the key in a [condition](super::Condition::Revision) on a lease starts with.
    pub const PREFIX: &str = "$leases/";

    /// Takes the fields in their order.
    pub fn new(name: RoomName, fence: u64, expires_at: u64) -> Self {
        Self { name, fence, expires_at }
    }

    /// A save is under the lease if it expects this key to be at the revision [`fence`](Self::fence).
    pub fn key(&self) -> Result<Key, crate::NameError> {
        format!("{}{}", Self::PREFIX, self.name).parse()
    }
}
