//! Services with no replica, as over HTTP. Each redeems one invitation, and then vies for a lease and works under it.
//!
//! A request that gets no answer is made again with its key, at either hub. They stop at a restore, which forgets what they were told.

use std::collections::BTreeSet;

use syncline_replica::direct::{Proposal, Request, Response};
use syncline_replica::store::HubCommit;
use syncline_replica::{LinkId, Principal};
use syncline_wire::native::{
    Lease, Op, Operation, Question, ReasonCode, Reply, Rights, Value, Verdict,
};

use super::referee::{Broken, Promise, delta_of};
use super::{Plant, Simulation};

/// The name of their room and of their lease.
const JOBS: &str = "jobs";
const CODE: &str = "a-code-that-nobody-can-guess";
const USES: usize = 2;

#[derive(Default)]
pub(super) struct Services {
    /// The first makes the invitation.
    each: [Service; 4],
    is_invited: bool,
    admitted: BTreeSet<usize>,
    requests: u64,
    /// The highest fence that has been given out, and the highest in the log.
    granted: u64,
    logged: u64,
    done: BTreeSet<u64>,
}

#[derive(Default)]
struct Service {
    /// Its request with its number, and where that is under way.
    wish: Option<(u64, Request)>,
    link: Option<(usize, LinkId)>,
    has_redeemed: bool,
    /// It never looks at the time, as after a long pause.
    lease: Option<Lease>,
    /// Whether its lease had been taken over when it first asked.
    is_late: bool,
}

impl Services {
    pub(super) fn hub_crashed(&mut self, crashed: usize) {
        self.each
            .iter_mut()
            .for_each(|service| _ = service.link.take_if(|(hub, _)| *hub == crashed));
    }
}

impl Simulation {
    /// A hub's timer has run out, so those that are idle ask there.
    pub(super) fn wake_services(&mut self, hub: usize) {
        for index in 0..self.services.each.len() {
            if self.services.each[index].link.is_some() || self.referee.tally.restores > 0 {
                continue;
            }
            if self.services.each[index].wish.is_none() && self.chance(700) {
                self.services.requests += 1;
                self.services.each[index].wish =
                    self.next_request(index).map(|request| (self.services.requests, request));
            }
            let (service, authority, now) = (
                &mut self.services.each[index],
                &mut self.hubs[hub].authority,
                self.agenda.instant(),
            );
            if let Some((_, request)) = &service.wish {
                let link =
                    authority.connected_direct(Principal::new(format!("service{index}")), now);
                authority.request(link, request.clone(), now);
                service.link = Some((hub, link));
            }
        }
    }

    fn next_request(&mut self, index: usize) -> Option<Request> {
        let Services { each, is_invited, requests, granted, .. } = &mut self.services;
        let (service, name, key) =
            (&mut each[index], JOBS.parse().ok()?, requests.to_string().parse().ok()?);
        let operation = match &service.lease {
            _ if !*is_invited && index > 0 => return None,
            _ if !*is_invited => {
                let rights = Rights::default().write(JOBS.parse().ok()?);
                Operation::Invite {
                    code: CODE.parse().ok(),
                    rights,
                    lasts_micros: 3_600_000_000,
                    uses: USES as u32,
                    note: String::new(),
                }
            }
            _ if index > 0 && !service.has_redeemed => {
                Operation::Redeem { code: CODE.parse().ok()? }
            }
            None => Operation::Acquire { name, lasts_micros: 1_500_000 },
            Some(lease) => {
                service.is_late = lease.fence < *granted;
                let work =
                    format!(r#"{{"op":"put","key":"job","value":[{requests},{}]}}"#, lease.fence);
                let held = format!(
                    r#"{{"op":"expect","key":"{}","if_revision":{}}}"#,
                    lease.key().ok()?,
                    lease.fence
                );
                let edits = [work, held].into_iter().take(if self.plant == Some(Plant::NoFences) {
                    1
                } else {
                    2
                });
                let edits =
                    edits.map(|edit| serde_json::from_str(&edit).expect("an edit")).collect();
                return Some(Request::Write(
                    name,
                    Proposal { edits, call: None, idempotency_key: Some(key) },
                ));
            }
        };
        Some(Request::Ask(Question::Operate { request_id: key, operation }))
    }

    pub(super) fn run_services(&mut self) -> Result<(), Broken> {
        for index in 0..self.services.each.len() {
            let Some((hub, link)) = self.services.each[index].link else { continue };
            let Some(response) = self.hubs[hub].authority.poll_response(link) else { continue };
            self.hubs[hub].authority.disconnected(link);
            self.services.each[index].link = None;
            let is_lost = self.chance(150);
            match response {
                Ok(
                    Response::Reply(Reply::Later { .. })
                    | Response::Deferred(_)
                    | Response::Unavailable(_),
                )
                | Err(_) => {}
                Ok(_) if is_lost => {}
                Ok(response) => self.take_service_response(index, response)?,
            }
        }
        Ok(())
    }

    fn take_service_response(&mut self, index: usize, response: Response) -> Result<(), Broken> {
        self.agenda.note(format_args!("service{index} gets {response:?}"));
        let (Services { each, is_invited, admitted, granted, done, .. }, tally) =
            (&mut self.services, &mut self.referee.tally);
        let service = &mut each[index];
        let (number, _) = service.wish.take().expect("it has asked");
        match response {
            Response::Reply(Reply::Invited(_)) => *is_invited = true,
            Response::Reply(Reply::Admitted(_)) => {
                (service.has_redeemed, tally.redemptions) =
                    (admitted.insert(index), tally.redemptions + 1);
                Promise::ExactlyOnce.require(
                    admitted.len() <= USES,
                    format_args!("the invitation is used too often"),
                )?;
            }
            Response::Reply(Reply::Refused(reason)) if reason.code == ReasonCode::Contested => {
                service.has_redeemed = true
            }
            Response::Reply(Reply::Refused(reason)) if reason.code == ReasonCode::Held => {}
            Response::Reply(Reply::Leased(lease)) => {
                (*granted, service.lease) = (lease.fence.max(*granted), Some(lease))
            }
            Response::Verdict(Verdict::Returned(reason))
                if reason.code == ReasonCode::Superseded =>
            {
                (service.lease, tally.superseded) = (None, tally.superseded + 1);
                Promise::ExactlyOnce.require(
                    !done.contains(&number),
                    format_args!("job {number} is done, and came back too"),
                )?;
            }
            Response::Verdict(Verdict::Accepted { .. } | Verdict::Satisfied { .. }) => {
                Promise::DiskFirst.require(
                    done.contains(&number),
                    format_args!("job {number} is confirmed, and not on disk"),
                )?;
                Promise::DefaultDeny.require(
                    !service.is_late,
                    format_args!("service{index} works under a lease that it has lost"),
                )?;
            }
            other => {
                return Err(
                    Promise::MatchesModel.broken(format_args!("service{index} gets {other:?}"))
                );
            }
        }
        Ok(())
    }

    /// A commit is reaching the disk.
    pub(super) fn check_jobs(&mut self, commit: &HubCommit) -> Result<(), Broken> {
        let saves = commit
            .log
            .iter()
            .filter(|_| commit.room.as_str() == JOBS)
            .filter_map(delta_of)
            .flat_map(|delta| delta.saves);
        for change in saves.flat_map(|save| save.changes) {
            let Op::Put(Value::Json(job)) = change.op else { continue };
            let (number, fence): (u64, u64) = job.to().expect("a service has written it");
            Promise::ExactlyOnce.require(
                self.services.done.insert(number),
                format_args!("job {number} is done twice"),
            )?;
            let last = std::mem::replace(&mut self.services.logged, fence);
            Promise::DefaultDeny.require(
                last <= fence,
                format_args!("job {number} comes after one of a later holder"),
            )?;
            self.referee.tally.jobs += 1;
        }
        Ok(())
    }

    /// No use of the invitation has gone to nobody.
    pub(super) fn check_invitation_is_used(&self) -> Result<(), Broken> {
        let answered = self.services.each.iter().filter(|service| service.has_redeemed).count();
        let is_used =
            self.services.admitted.len() == answered.min(USES) || self.referee.tally.restores > 0;
        Promise::NothingLost.require(is_used, format_args!("a use of the invitation is lost"))
    }
}
