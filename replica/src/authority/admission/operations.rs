//! What each operation on admissions checks and writes. Each runs as a mutator.

use serde::{Deserialize, Serialize};
use syncline_wire::native::{
    Admission, AdmissionState, Operation, Reason, ReasonCode, Reply, Rights,
};
use syncline_wire::{AdmissionId, Epoch, IdempotencyKey, RoomName, RoomPattern};

use super::{
    ADMISSIONS, CLOSED, ENDED, PENDING, claim_key, fence_key, hashed_id, invitations, leases,
    state_at,
};
use crate::authority::access::Caller;
use crate::limits::{micros, micros_since_1970};
use crate::{Denial, Expect, Limits, Mutation, Principal, Timing};

/// A request that ends ungranted keeps its rights only if they are this few.
const KEPT_PATTERNS: usize = 8;

/// An operation, and who asks for it.
#[derive(Debug)]
pub(crate) struct AdmissionRequest {
    pub(crate) caller: Caller,
    pub(crate) request_id: IdempotencyKey,
    /// `None` closes the hub, which only a restore does.
    pub(crate) operation: Option<Operation>,
    /// For a revocation of tokens: the latest date that the hub has seen on one, in microseconds.
    pub(crate) latest_token: u64,
}

/// What an operation has made, as its save's result has it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Done {
    Admission(Option<AdmissionId>),
    Reply(Reply),
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    principal: Principal,
    requested_at: u64,
}

/// Whether `caller` may decide on all of `rights`. A claim counts while its token may write the room.
pub(crate) fn is_owner(
    caller: &Caller,
    rights: &Rights,
    claimant: impl Fn(&str) -> Option<Principal>,
) -> bool {
    let has_claimed = |rooms: &RoomPattern| {
        caller.token_has(|access| access.rights.write.covers(rooms))
            && claimant(&claim_key(rooms.as_str())).as_ref() == Some(caller.principal())
    };
    let mut patterns = rights.patterns().peekable();
    caller.is_operator()
        || (patterns.peek().is_some()
            && patterns.all(|rooms| caller.owns(rooms) || has_claimed(rooms)))
}

pub(super) fn forbidden(detail: impl Into<String>) -> Denial {
    Denial::new(ReasonCode::Forbidden, detail)
}

pub(super) fn check_open(room: &Mutation<'_>) -> Result<(), Denial> {
    let detail = "the hub was restored, and admits nobody until an operator reopens it";
    room.get(CLOSED).map_or(Ok(()), |_| Err(Denial::new(ReasonCode::Closed, detail)))
}

impl AdmissionRequest {
    /// Its name in the log.
    pub(crate) fn name(&self) -> &'static str {
        match &self.operation {
            Some(Operation::Claim { .. }) => "claim",
            Some(Operation::Request { .. }) => "request",
            Some(Operation::Approve { .. }) => "approve",
            Some(Operation::Refuse { .. }) => "refuse",
            Some(Operation::Revoke { .. }) => "revoke",
            Some(Operation::RevokeTokens { .. }) => "revoke_tokens",
            Some(Operation::Grant { .. }) => "grant",
            Some(Operation::Invite { .. }) => "invite",
            Some(Operation::Redeem { .. }) => "redeem",
            Some(Operation::Withdraw { .. }) => "withdraw",
            Some(Operation::Acquire { .. }) => "acquire",
            Some(Operation::Renew { .. }) => "renew",
            Some(Operation::Release { .. }) => "release",
            Some(_) => "reopen",
            None => "close",
        }
    }

    /// Gives its size.
    pub(crate) fn check_size(&self, limits: &Limits) -> Result<usize, Reason> {
        let bytes = serde_json::to_vec(&self.operation).map_or(usize::MAX, |json| json.len());
        let detail =
            || format!("it has {bytes} bytes, and the limit is {}", limits.admission_bytes);
        let fits = bytes <= limits.admission_bytes;
        if fits { Ok(bytes) } else { Err(Reason::new(ReasonCode::TooLarge, detail())) }
    }

    /// What a repetition must have too. A renewal has nothing, since it can be repeated as it is, and is too
    /// frequent to be remembered.
    pub(crate) fn body(&self) -> Option<Vec<u8>> {
        let mut operation = self.operation.clone();
        match &mut operation {
            Some(Operation::Renew { .. }) => return None,
            Some(Operation::Invite { code, .. }) => *code = None,
            _ => {}
        }
        Some(serde_json::to_vec(&operation).expect("it has only string keys"))
    }

    pub(crate) fn run(
        &self,
        room: &mut Mutation<'_>,
        limits: &Limits,
        timing: &Timing,
    ) -> Result<Done, Denial> {
        use AdmissionState::{Approved, Pending, Refused, Revoked};
        let (caller, nothing) = (&self.caller, |()| Done::Admission(None));
        let Some(operation) = &self.operation else { return Ok(nothing(room.put(CLOSED, &())?)) };
        let mut decide = |id: &AdmissionId, revision: &Epoch, states, granted| {
            self.decide(room, (id, *revision), states, granted, timing)
                .map(|()| Done::Admission(Some(id.clone())))
        };
        match operation {
            Operation::Approve { id, revision } => decide(id, revision, (Pending, Approved), None),
            Operation::Grant { id, revision, rights } => {
                decide(id, revision, (Pending, Approved), Some(rights))
            }
            Operation::Refuse { id, revision } => decide(id, revision, (Pending, Refused), None),
            Operation::Revoke { id, revision } => decide(id, revision, (Approved, Revoked), None),
            Operation::Claim { room: name } => self.claim(room, name).map(nothing),
            Operation::Request { rights, note } => {
                self.request(room, rights, note, limits, timing).map(|id| Done::Admission(Some(id)))
            }
            Operation::Invite { code, rights, lasts_micros, uses, note } => {
                let offer =
                    invitations::Offer { rights, lasts_micros: *lasts_micros, uses: *uses, note };
                invitations::invite(room, caller, code.as_ref(), offer, limits).map(Done::Reply)
            }
            Operation::Redeem { code } => invitations::redeem(room, code).map(Done::Reply),
            Operation::Withdraw { id } => invitations::withdraw(room, caller, id).map(nothing),
            Operation::Acquire { name, lasts_micros } => {
                leases::acquire(room, name, *lasts_micros).map(Done::Reply)
            }
            Operation::Renew { name, fence, lasts_micros } => {
                leases::renew(room, name, *fence, *lasts_micros).map(Done::Reply)
            }
            Operation::Release { name, fence } => leases::release(room, name, *fence).map(nothing),
            other => self.operate_hub(room, other).map(nothing),
        }
    }

    fn claim(&self, room: &mut Mutation<'_>, name: &RoomName) -> Result<(), Denial> {
        if !self.caller.token_has(|access| access.rights.may_write(name)) {
            return Err(forbidden(format!("only a token that may write {name:?} can claim it")));
        }
        check_open(room)?;
        let key = claim_key(name.as_str());
        match room.get(&key) {
            Some(_) => Err(Denial::conflict(format!("{name:?} has been claimed already"))),
            None => Ok(room.put(&key, self.caller.principal())?),
        }
    }

    fn request(
        &self,
        room: &mut Mutation<'_>,
        rights: &Rights,
        note: &str,
        limits: &Limits,
        timing: &Timing,
    ) -> Result<AdmissionId, Denial> {
        check_open(room)?;
        if rights.patterns().next().is_none() {
            return Err(Denial::new(ReasonCode::Invalid, "the request names no room"));
        }
        let (principal, requested_at) = (self.caller.principal(), micros_since_1970(room.now()));
        let waiting = sweep(room, timing)?;
        let own = waiting.iter().filter(|other| *other == principal).count();
        for (count, limit, whose) in [
            (own, limits.pending_admissions_per_principal, "this principal"),
            (waiting.len(), limits.pending_admissions, "the hub"),
        ] {
            if count >= limit {
                let detail = format!("{whose} is at its limit of {limit} pending requests");
                return Err(Denial::new(ReasonCode::RoomFull, detail));
            }
        }
        let id = hashed_id(&[principal.as_str(), self.request_id.as_str()]);
        let mut admission =
            Admission::pending(id.clone(), principal.to_string(), rights.clone(), requested_at);
        admission.note = note.to_owned();
        // The condition outlasts the idempotency key, so that no replay revives a revoked grant.
        room.put_if(&format!("{ADMISSIONS}{id}"), &admission, Expect::Absent)?;
        room.put(
            &format!("{PENDING}{id}"),
            &Waiting { principal: principal.clone(), requested_at },
        )?;
        Ok(admission.id)
    }

    fn decide(
        &self,
        room: &mut Mutation<'_>,
        (id, revision): (&AdmissionId, Epoch),
        (from, to): (AdmissionState, AdmissionState),
        granted: Option<&Rights>,
        timing: &Timing,
    ) -> Result<(), Denial> {
        let (key, me) = (format!("{ADMISSIONS}{id}"), self.caller.principal());
        // Whoever asked may withdraw, or give the rights up.
        let may_decide = |admission: &Admission| {
            (to != AdmissionState::Approved && admission.principal == me.as_str())
                || is_owner(&self.caller, &admission.rights, |key| room.get_as(key).ok()?)
        };
        let Some(mut admission) = room.get_as(&key)?.filter(may_decide) else {
            return Err(forbidden(format!(
                "there is no admission {id} for {me:?} to decide",
                me = me.as_str()
            )));
        };
        if to == AdmissionState::Approved {
            check_open(room)?;
        }
        let state = state_at(&admission, timing, room.now());
        if state != from {
            let code = match state {
                AdmissionState::Expired => ReasonCode::Expired,
                _ => ReasonCode::Contested,
            };
            return Err(Denial::new(code, format!("admission {id} is {state}, not {from}")));
        }
        room.expect(&key, Expect::Revision(revision))?;
        if let Some(granted) = granted.filter(|granted| **granted != admission.rights) {
            if granted.patterns().next().is_none() || !admission.rights.covers(granted) {
                let detail = "an approval grants some of what was asked for, and nothing else";
                return Err(Denial::new(ReasonCode::Invalid, detail));
            }
            admission.asked = Some(std::mem::replace(&mut admission.rights, granted.clone()));
        }
        admission.decided_by = Some(me.to_string());
        conclude(room, admission, to)
    }

    fn operate_hub(&self, room: &mut Mutation<'_>, operation: &Operation) -> Result<(), Denial> {
        if !self.caller.is_operator() {
            return Err(forbidden("only an operator, whose token owns \"*\", may do that"));
        }
        match operation {
            Operation::RevokeTokens { principal } => {
                let principal = Principal::new(&**principal);
                let key = fence_key(&principal);
                // A clock that has gone back lowers no fence.
                let earlier = room.get_as::<(Principal, u64)>(&key)?.map_or(0, |(_, time)| time);
                let time = micros_since_1970(room.now()).max(earlier).max(self.latest_token);
                Ok(room.put(&key, &(principal, time))?)
            }
            Operation::Reopen { revision } => {
                room.expect(CLOSED, Expect::Revision(*revision))?;
                Ok(room.delete(CLOSED)?)
            }
            _ => Err(Denial::new(ReasonCode::Invalid, "this hub does not know the operation")),
        }
    }
}

fn conclude(
    room: &mut Mutation<'_>,
    mut admission: Admission,
    state: AdmissionState,
) -> Result<(), Denial> {
    let id = &admission.id;
    room.delete(&format!("{PENDING}{id}"))?;
    if matches!(state, AdmissionState::Refused | AdmissionState::Expired) {
        let key = format!("{ENDED}{:020}/{id}", micros_since_1970(room.now()));
        room.put(&key, &())?;
        // No cap counts these, so they must be small.
        if admission.rights.patterns().count() > KEPT_PATTERNS {
            admission.rights = Rights::default();
        }
    }
    if state != AdmissionState::Approved {
        admission.note.clear();
    }
    admission.state = state;
    Ok(room.put(&format!("{ADMISSIONS}{}", admission.id), &admission)?)
}

/// Writes down which requests have expired, and forgets those that ended ungranted at least as long
/// ago. Returns whose are still pending.
fn sweep(room: &mut Mutation<'_>, timing: &Timing) -> Result<Vec<Principal>, Denial> {
    let overdue = micros_since_1970(room.now()).saturating_sub(micros(timing.admission));
    let recent = format!("{ENDED}{overdue:020}");
    for key in room.keys(ENDED).iter().take_while(|key| *key.as_str() < *recent) {
        let id = key.as_str().rsplit('/').next().unwrap_or_default();
        room.delete(&format!("{ADMISSIONS}{id}"))?;
        room.delete(key.as_str())?;
    }
    let mut waiting = Vec::new();
    for key in room.keys(PENDING) {
        let Some(Waiting { principal, requested_at }) = room.get_as(key.as_str())? else {
            continue;
        };
        if requested_at > overdue {
            waiting.push(principal);
        } else if let Some(late) = room.get_as(&key.as_str().replacen(PENDING, ADMISSIONS, 1))? {
            conclude(room, late, AdmissionState::Expired)?;
        }
    }
    Ok(waiting)
}
