//! Making, redeeming and withdrawing invitations.

use syncline_wire::AdmissionId;
use syncline_wire::native::{
    Admission, AdmissionState, Invitation, ReasonCode, Reply, Rights, Token,
};

use super::operations::{check_open, forbidden, is_owner};
use super::{ADMISSIONS, INVITATIONS, fence_key, hashed, hashed_id};
use crate::authority::access::Caller;
use crate::limits::micros_since_1970;
use crate::{Denial, Expect, Limits, Mutation, Principal};

/// That is 128 bits in base64.
const SHORTEST_CODE: usize = 22;

pub(super) struct Offer<'a> {
    pub(super) rights: &'a Rights,
    pub(super) lasts_micros: u64,
    pub(super) uses: u32,
    pub(super) note: &'a str,
}

fn id_of(code: &Token) -> AdmissionId {
    hashed_id(&["invitation", code.expose()])
}

/// What the keys that list a principal's invitations start with.
fn list_of(inviter: &str) -> String {
    format!("inviters/{}/", hashed(&[inviter]))
}

pub(super) fn invite(
    room: &mut Mutation<'_>,
    caller: &Caller,
    code: Option<&Token>,
    Offer { rights, lasts_micros, uses, note }: Offer<'_>,
    limits: &Limits,
) -> Result<Reply, Denial> {
    let invalid = |detail: &str| Denial::new(ReasonCode::Invalid, detail);
    let code = code.filter(|code| code.expose().len() >= SHORTEST_CODE);
    let code = code.ok_or_else(|| invalid("an invitation's code has at least 22 characters"))?;
    if rights.patterns().next().is_none() || lasts_micros == 0 || uses == 0 {
        return Err(invalid("an invitation needs a room, a time to last and at least one use"));
    }
    if !is_owner(caller, rights, |key| room.get_as(key).ok()?) {
        return Err(forbidden(
            "only the owner of all its rooms may make an invitation; own them by a token or a claim",
        ));
    }
    check_open(room)?;
    let (inviter, now) = (caller.principal().to_string(), micros_since_1970(room.now()));
    let (list, limit) = (list_of(&inviter), limits.invitations_per_principal);
    if sweep(room, &list, now)? >= limit {
        let detail =
            format!("this principal is at its limit of {limit} invitations; withdraw some");
        return Err(Denial::new(ReasonCode::RoomFull, detail));
    }
    let (id, expires_at) = (id_of(code), now.saturating_add(lasts_micros));
    let mut invitation = Invitation::new(id.clone(), inviter, rights.clone(), [now, expires_at]);
    (invitation.uses, invitation.note) = (uses, note.to_owned());
    room.put_if(&format!("{INVITATIONS}{id}"), &invitation, Expect::Absent)?;
    room.put(&format!("{list}{id}"), &expires_at)?;
    invitation.code = Some(code.clone());
    Ok(Reply::Invited(Box::new(invitation)))
}

/// Forgets the expired ones of a list, and counts the others.
fn sweep(room: &mut Mutation<'_>, list: &str, now: u64) -> Result<usize, Denial> {
    let mut count = 0;
    for key in room.keys(list) {
        if room.get_as::<u64>(key.as_str())?.is_some_and(|expires_at| expires_at > now) {
            count += 1;
        } else {
            room.delete(key.as_str())?;
            room.delete(&key.as_str().replacen(list, INVITATIONS, 1))?;
        }
    }
    Ok(count)
}

/// A principal has one admission for each invitation, so redeeming it again takes no further use.
pub(super) fn redeem(room: &mut Mutation<'_>, code: &Token) -> Result<Reply, Denial> {
    let (id, me, now) = (id_of(code), room.principal().to_string(), micros_since_1970(room.now()));
    let admitted = hashed_id(&[&me, "invitation", id.as_str()]);
    let (key, own_key) = (format!("{INVITATIONS}{id}"), format!("{ADMISSIONS}{admitted}"));
    if let Some(mut earlier) = room.get_as::<Admission>(&own_key)? {
        earlier.revision = room.revision(&own_key).unwrap_or_default();
        return match earlier.state {
            AdmissionState::Approved => Ok(Reply::Admitted(Box::new(earlier))),
            _ => Err(forbidden("what this invitation gave this principal has been revoked")),
        };
    }
    let unknown =
        || forbidden("there is no such invitation; it may have expired or been withdrawn");
    let mut invitation: Invitation = room.get_as(&key)?.ok_or_else(unknown)?;
    let fence =
        room.get_as::<(Principal, u64)>(&fence_key(&Principal::new(&*invitation.inviter)))?;
    // Whoever had stolen one of the revoked tokens may have made it.
    if fence.is_some_and(|(_, revoked_at)| invitation.created_at <= revoked_at) {
        return Err(unknown());
    }
    check_open(room)?;
    if invitation.expires_at <= now {
        return Err(Denial::new(ReasonCode::Expired, "the invitation has expired"));
    }
    if invitation.inviter == me {
        return Err(Denial::new(ReasonCode::Invalid, "the invitation is this principal's own"));
    }
    let used_up = || Denial::conflict("the invitation has been used up");
    invitation.uses = invitation.uses.checked_sub(1).ok_or_else(used_up)?;
    let mut admission = Admission::pending(admitted, me, invitation.rights.clone(), now);
    (admission.state, admission.invitation) = (AdmissionState::Approved, Some(id));
    admission.decided_by = Some(invitation.inviter.clone());
    room.put(&key, &invitation)?;
    room.put(&own_key, &admission)?;
    Ok(Reply::Admitted(Box::new(admission)))
}

pub(super) fn may_withdraw(
    caller: &Caller,
    invitation: &Invitation,
    claimant: impl Fn(&str) -> Option<Principal>,
) -> bool {
    invitation.inviter == caller.principal().as_str()
        || is_owner(caller, &invitation.rights, claimant)
}

pub(super) fn withdraw(
    room: &mut Mutation<'_>,
    caller: &Caller,
    id: &AdmissionId,
) -> Result<(), Denial> {
    let key = format!("{INVITATIONS}{id}");
    let found =
        room.get_as(&key)?.filter(|it| may_withdraw(caller, it, |key| room.get_as(key).ok()?));
    let found = found.ok_or_else(|| {
        forbidden(format!("there is no invitation {id} for this principal to withdraw"))
    })?;
    room.delete(&format!("{}{id}", list_of(&found.inviter)))?;
    Ok(room.delete(&key)?)
}
