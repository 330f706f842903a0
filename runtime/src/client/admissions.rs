//! Asking for access to rooms, deciding who gets it, and holding leases.

use std::time::Duration;

use syncline_replica::engine::{AdmissionList, CallError, Engine};
use syncline_wire::native::{Admission, Invitation, Lease, Operation, Reason, Reply, Rights};
use syncline_wire::{AdmissionId, Epoch, RoomName};

use crate::{Error, random};

/// A hub's admissions, as this client's token may see and change them, from [`Client::admissions`](crate::Client::admissions).
///
/// Each operation waits until it is on the hub's disk, for as long as that takes. It has a
/// `request_id` of the caller's choice: repeating it, even from another process after a crash, does
/// nothing more and gets the first answer. A refusal is [`Error::Refused`].
#[derive(Clone, Debug)]
pub struct Admissions(pub(super) Engine);

/// What an operation on an admission has left.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Decided {
    /// The admission.
    pub id: AdmissionId,
    /// Its revision just after the operation.
    pub revision: Epoch,
}

/// The answer that an operation has had, from [`Admissions::look_up`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operated {
    /// It was carried out.
    #[non_exhaustive]
    Done {
        /// The admission that it made or changed, if any.
        id: Option<AdmissionId>,
        /// The revision that it left.
        revision: Epoch,
    },
    /// It made an invitation.
    Invited(Box<Invitation>),
    /// It redeemed one.
    Admitted(Box<Admission>),
    /// It took a lease.
    Leased(Lease),
    /// It was refused.
    Refused(Reason),
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Admissions {
    /// Lists them.
    pub async fn list(&self) -> Result<AdmissionList, Error> {
        Ok(self.0.admissions().await?)
    }

    /// Becomes the owner of a room that the token may write. Each name can be claimed once.
    pub async fn claim(&self, request_id: &str, room: impl AsRef<str>) -> Result<(), Error> {
        let room = RoomName::new(room.as_ref())?;
        self.operate(request_id, Operation::Claim { room }).await.map(drop)
    }

    /// Asks whoever owns all of some rooms for access to them. Once that is approved, the rooms
    /// start to sync by themselves.
    pub async fn request(
        &self,
        request_id: &str,
        rights: Rights,
        note: &str,
    ) -> Result<Decided, Error> {
        self.decide(request_id, Operation::Request { rights, note: note.to_owned() }).await
    }

    /// Grants a pending request.
    pub async fn approve(
        &self,
        request_id: &str,
        id: &AdmissionId,
        revision: Epoch,
    ) -> Result<Decided, Error> {
        self.decide(request_id, Operation::Approve { id: id.clone(), revision }).await
    }

    /// Grants it only some of what it asks for.
    pub async fn grant(
        &self,
        request_id: &str,
        id: &AdmissionId,
        revision: Epoch,
        rights: Rights,
    ) -> Result<Decided, Error> {
        self.decide(request_id, Operation::Grant { id: id.clone(), revision, rights }).await
    }

    /// Turns one down. Whoever made it may do so too.
    pub async fn refuse(
        &self,
        request_id: &str,
        id: &AdmissionId,
        revision: Epoch,
    ) -> Result<Decided, Error> {
        self.decide(request_id, Operation::Refuse { id: id.clone(), revision }).await
    }

    /// Ends an approved one for good, and cuts its principal's links.
    pub async fn revoke(
        &self,
        request_id: &str,
        id: &AdmissionId,
        revision: Epoch,
    ) -> Result<Decided, Error> {
        self.decide(request_id, Operation::Revoke { id: id.clone(), revision }).await
    }

    /// For an operator: refuses every token issued to a principal so far, and cuts its links.
    pub async fn revoke_tokens(&self, request_id: &str, principal: &str) -> Result<(), Error> {
        let principal = principal.to_owned();
        self.operate(request_id, Operation::RevokeTokens { principal }).await.map(drop)
    }

    /// For an operator: lets a restored hub admit again.
    pub async fn reopen(&self, request_id: &str, revision: Epoch) -> Result<(), Error> {
        self.operate(request_id, Operation::Reopen { revision }).await.map(drop)
    }

    /// Makes an invitation to rooms that the token owns. Up to `uses` principals can redeem its [code](Invitation::code) while it lasts.
    pub async fn invite(
        &self,
        request_id: &str,
        rights: Rights,
        lasts: Duration,
        uses: u32,
        note: &str,
    ) -> Result<Invitation, Error> {
        let (code, lasts_micros, note) = (Some(random::name()?), micros(lasts), note.to_owned());
        match self
            .operate(request_id, Operation::Invite { code, rights, lasts_micros, uses, note })
            .await?
        {
            Reply::Invited(invitation) => Ok(*invitation),
            _ => Err(Error::BadReply),
        }
    }

    /// Turns one use of an invitation into an approved admission. Redeeming it again takes no other, and gives the same.
    pub async fn redeem(&self, request_id: &str, code: &str) -> Result<Admission, Error> {
        match self.operate(request_id, Operation::Redeem { code: code.trim().parse()? }).await? {
            Reply::Admitted(admission) => Ok(*admission),
            _ => Err(Error::BadReply),
        }
    }

    /// Ends an invitation. Those who have redeemed it stay until they are [revoked](Self::revoke).
    pub async fn withdraw(&self, request_id: &str, id: &AdmissionId) -> Result<(), Error> {
        self.operate(request_id, Operation::Withdraw { id: id.clone() }).await.map(drop)
    }

    /// The invitations that the token has made or may withdraw, oldest first and without their codes.
    pub async fn invitations(&self) -> Result<Vec<Invitation>, Error> {
        Ok(self.0.invitations().await?)
    }

    /// Takes a lease on a name that the token could write as a room, unless another holds it. Make saves
    /// [under](crate::SaveBuilder::under) it.
    pub async fn acquire(
        &self,
        request_id: &str,
        name: impl AsRef<str>,
        lasts: Duration,
    ) -> Result<Lease, Error> {
        self.lease(
            request_id,
            Operation::Acquire { name: RoomName::new(name.as_ref())?, lasts_micros: micros(lasts) },
        )
        .await
    }

    /// Keeps it for this long from now, unless another has taken it. Repeating that is harmless, so it needs no id.
    pub async fn renew(&self, lease: &Lease, lasts: Duration) -> Result<Lease, Error> {
        let operation = Operation::Renew {
            name: lease.name.clone(),
            fence: lease.fence,
            lasts_micros: micros(lasts),
        };
        self.lease(&random::name::<String>()?, operation).await
    }

    /// Gives it up, if it is still held.
    pub async fn release(&self, lease: &Lease) -> Result<(), Error> {
        let operation = Operation::Release { name: lease.name.clone(), fence: lease.fence };
        self.operate(&random::name::<String>()?, operation).await.map(drop)
    }

    /// What has become of one of this principal's operations, if the hub has recorded it. It carries nothing out.
    pub async fn look_up(&self, request_id: &str) -> Result<Option<Operated>, Error> {
        Ok(Some(match self.0.look_up(request_id).await {
            Err(CallError::Refused(reason)) if reason.code.uses_key() => Operated::Refused(reason),
            reply => match reply? {
                Reply::Unknown => return Ok(None),
                Reply::Done { revision, id } => Operated::Done { id, revision },
                Reply::Invited(invitation) => Operated::Invited(invitation),
                Reply::Admitted(admission) => Operated::Admitted(admission),
                Reply::Leased(lease) => Operated::Leased(lease),
                _ => return Err(Error::BadReply),
            },
        }))
    }

    async fn lease(&self, request_id: &str, operation: Operation) -> Result<Lease, Error> {
        match self.operate(request_id, operation).await? {
            Reply::Leased(lease) => Ok(lease),
            _ => Err(Error::BadReply),
        }
    }

    async fn decide(&self, request_id: &str, operation: Operation) -> Result<Decided, Error> {
        match self.operate(request_id, operation).await? {
            Reply::Done { id: Some(id), revision } => Ok(Decided { id, revision }),
            _ => Err(Error::BadReply),
        }
    }

    async fn operate(&self, request_id: &str, operation: Operation) -> Result<Reply, Error> {
        Ok(self.0.operate(request_id, operation).await?)
    }
}
