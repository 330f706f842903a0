//! What waits for a room to decide it, and the answers that wait for their commit.

use std::collections::VecDeque;
use std::iter::repeat_with;
use std::mem;
use std::time::Duration;

use syncline_wire::native::{
    Cursor, Deferral, Envelope, Obstacle, Outcome, Prefixes, RoomFrame, SaveId, WriterId,
};
use syncline_wire::{IdempotencyKey, RoomName};

use super::errands::Asked;
use crate::authority::access::{Caller, LinkId};
use crate::authority::admission::{AdmissionRequest, Permission, Registry, Reliance, is_reserved};
use crate::authority::blob_task::BlobTask;
use crate::authority::links::{Link, Links};
use crate::authority::rate_limit::{MOMENT, later};
use crate::authority::room::{Answer, Proposal, Stop, Submission};
use crate::history::Amendment;
use crate::limits::{OVERHEAD_BYTES, verdict_size};
use crate::store::{Edition, StorageError};
use crate::{Limits, Principal};

/// How long a peer waits before it asks a hub with failing storage again.
const STORAGE_PAUSE: Duration = Duration::from_secs(1);

const AGAIN: &str = "the hub has to decide it again";

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    waiting: VecDeque<(Sender, Request)>,
    /// How many of them the next batch decides. If any, a shared store has the room locked.
    ready: usize,
    /// The state of the admissions that the first of them are waiting for, and how many are.
    needed: Option<(Edition, usize)>,
    /// Who sent the batch that is being decided or committed, and once it is decided, their answers.
    senders: Vec<Sender>,
    answers: Vec<Answer>,
    /// Those of them who could write when it was taken.
    writers: Vec<(Caller, Permission)>,
    leases: Reliance,
}

#[derive(Debug)]
pub(crate) enum Request {
    Saves(Submission),
    /// An operation on admissions, and the nonce of its question.
    Admission(Box<AdmissionRequest>, u64),
    /// A question for the answer to one of a principal's earlier operations.
    LookUp(Principal, IdempotencyKey, u64),
    Proposal(Box<(Caller, Proposal)>),
    /// The cursor of a subscriber that may not read the room.
    Cursor(Cursor),
    /// Whether one of these cells names the blob that a task is to read.
    Blob(Box<BlobTask>, Prefixes),
    Inquiry(Box<Asked>),
    /// What a chore has made.
    Amendment(Box<Amendment>),
}

/// A link, and how much of its backlog one request takes up.
#[derive(Clone, Copy, Debug)]
struct Sender {
    link: LinkId,
    bytes: usize,
    /// Set if the request was a question.
    nonce: Option<u64>,
    /// Set if it was saves.
    first: Option<SaveId>,
}

impl Sender {
    fn release(self, links: &mut Links) -> Option<&mut Link> {
        let link = links.wake(self.link)?;
        link.waiting_bytes -= self.bytes;
        Some(link)
    }
}

impl Inbox {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(crate) fn push(
        &mut self,
        id: LinkId,
        link: &mut Link,
        request: Request,
        frame_bytes: usize,
    ) {
        let (count, first, nonce) = match &request {
            Request::Saves(it) => {
                (it.submit.saves.len(), it.submit.saves.first().map(|save| save.id), None)
            }
            // It has no id until it is decided, and its sender needs none.
            Request::Proposal(_) => {
                (1, Some(SaveId { writer: WriterId::from_random(0), sequence: 0 }), None)
            }
            Request::Admission(_, nonce) | Request::LookUp(.., nonce) => (0, None, Some(*nonce)),
            Request::Cursor(_) | Request::Amendment(_) => (0, None, None),
            Request::Inquiry(asked) => (0, None, Some(asked.nonce)),
            Request::Blob(task, _) => (0, None, Some(task.nonce)),
        };
        let bytes = frame_bytes + OVERHEAD_BYTES * (1 + count);
        link.waiting_bytes += bytes;
        self.waiting.push_back((Sender { link: id, bytes, nonce, first }, request));
    }

    /// No link waits for this.
    pub(crate) fn push_amendment(&mut self, amendment: Amendment) {
        let sender = Sender { link: LinkId::NONE, bytes: 0, nonce: None, first: None };
        self.waiting.push_back((sender, Request::Amendment(Box::new(amendment))));
    }

    /// Puts all that waits in the next batch.
    pub(crate) fn close_batch(&mut self) {
        self.ready = self.waiting.len();
    }

    pub(crate) fn has_batch(&self) -> bool {
        self.ready > 0
    }

    /// Empties the batch if the store has newer admissions than are in force, and returns whether so.
    /// A save waits only for the first state that was read after it came, so that a stream of changes cannot stop it for good.
    pub(crate) fn await_admissions(&mut self, in_force: Edition, stored: Edition) -> bool {
        let earlier = self.needed.take().filter(|(needed, _)| stored.includes(*needed));
        if !in_force.includes(stored) {
            let (needed, count) = earlier.unwrap_or((stored, self.ready));
            match in_force.includes(needed) {
                true => self.ready = count,
                false => (self.needed, self.ready) = (Some((needed, count)), 0),
            }
        }
        !self.has_batch()
    }

    /// The batch, and its size. Rights are asked only now, so that no save outlives a revocation by waiting here.
    pub(crate) fn take_batch(
        &mut self,
        name: &RoomName,
        registry: &Registry,
    ) -> (Vec<(Request, Permission)>, usize) {
        self.writers.clear();
        // It counts from the front, and a batch can be taken without asking it.
        self.needed.take_if(|_| self.ready > 0);
        let judge = |(sender, request)| {
            let writer = match &request {
                Request::Saves(saves) => Some(&saves.caller),
                Request::Proposal(proposal) => Some(&proposal.0),
                Request::Inquiry(asked) => {
                    asked.petition.inquiry.request_id().map(|_| &asked.petition.caller)
                }
                _ => None,
            };
            let permission = match (writer, &request) {
                (Some(writer), _) => registry.permission(writer, name),
                (_, Request::Admission(it, _)) if registry.is_fenced(&it.caller) => {
                    Permission::Revoked
                }
                _ => Permission::Write(Default::default()),
            };
            let writer = writer.filter(|_| matches!(permission, Permission::Write(_)));
            self.writers.extend(writer.map(|writer| (writer.clone(), permission.clone())));
            (sender, (request, permission))
        };
        let requests;
        (self.senders, requests) =
            self.waiting.drain(..mem::take(&mut self.ready)).map(judge).unzip();
        (requests, self.senders.iter().map(|sender| sender.bytes).sum())
    }

    /// Whether a writer of the batch has other rights by now.
    pub(crate) fn is_outdated(
        &self,
        name: &RoomName,
        registry: &Registry,
        is_holding: bool,
    ) -> bool {
        let is_holding = is_holding && !is_reserved(name);
        let is_barred =
            |(writer, then): &(_, _)| is_holding || registry.permission(writer, name) != *then;
        self.writers.iter().any(is_barred) || self.leases.is_outdated(&registry.leases)
    }

    /// Replaces the batch's answers, if it has any, by one that has each request sent again.
    pub(crate) fn defer_batch(&mut self) {
        let again = |(sender, answer): (&Sender, Answer)| {
            let detail = AGAIN.into();
            let deferral = sender.first.map(|save| Deferral {
                save,
                wait_micros: Some(0),
                needs_blobs: false,
                detail,
            });
            Answer {
                stop: deferral.map(Stop::Deferred),
                reply: sender.nonce.map(|_| Box::new(later(MOMENT, AGAIN))),
                blob_task: answer.blob_task,
                ..Answer::default()
            }
        };
        let answers = mem::take(&mut self.answers).into_iter().chain(repeat_with(Answer::default));
        self.answers = self.senders.iter().zip(answers).map(again).collect();
    }

    /// Takes an answer for each request of the batch.
    pub(crate) fn withhold(&mut self, answers: Vec<Answer>, leases: Reliance) {
        (self.answers, self.leases) = (answers, leases);
    }

    /// Sends them. Returns the links whose subscriptions have thereby ended.
    pub(crate) fn answer(
        &mut self,
        name: &RoomName,
        links: &mut Links,
        limits: &Limits,
    ) -> Vec<LinkId> {
        let mut refused = Vec::new();
        for (sender, mut answer) in self.senders.drain(..).zip(mem::take(&mut self.answers)) {
            if sender.nonce.is_none() {
                links.counts.add_outcomes(&answer.outcomes);
                links.counts.accepted += answer.logged.iter().map(|(_, count)| count).sum::<u64>();
                links.counts.deferrals += u64::from(matches!(answer.stop, Some(Stop::Deferred(_))));
            }
            let Some(link) = sender.release(links) else { continue };
            if let Some(task) = answer.blob_task.take() {
                link.push_blob_task(*task);
                continue;
            }
            if let Some(nonce) = sender.nonce {
                let reply = answer.into_reply().map(Box::new);
                reply.into_iter().for_each(|reply| link.send(&Envelope::Reply { nonce, reply }));
                continue;
            }
            let Answer { outcomes, logged, stop, .. } = answer;
            link.feed(name).into_iter().for_each(|feed| feed.note_own(&logged));
            // One that follows part of the room may need to be brought to an outcome's epoch.
            link.offer_turn(name);
            in_frames(outcomes, limits).for_each(|frame| link.reply(name, frame));
            match stop {
                Some(Stop::Deferred(deferral)) => link.reply(name, RoomFrame::Deferred(deferral)),
                Some(Stop::Full) => {
                    let detail = format!("it is past its quota of {} bytes", limits.room_bytes);
                    link.refuse(name, Obstacle::Full, detail);
                    refused.push(sender.link);
                }
                // With a feed, it has been admitted and has subscribed again meanwhile.
                Some(Stop::Hidden(cause)) if link.feed(name).is_none() => link.hide_as(name, cause),
                _ => {}
            }
        }
        refused
    }

    /// Has every question asked again later. Returns the links that have sent anything else.
    pub(crate) fn fail(self, error: &StorageError, links: &mut Links) -> Vec<LinkId> {
        let mut others = Vec::new();
        for sender in self.waiting.iter().map(|(sender, _)| *sender).chain(self.senders) {
            match (sender.release(links), sender.nonce) {
                (Some(link), Some(nonce)) => {
                    let reply = Box::new(later(STORAGE_PAUSE, error.to_string()));
                    link.send(&Envelope::Reply { nonce, reply })
                }
                _ => others.push(sender.link),
            }
        }
        others
    }
}

fn in_frames(outcomes: Vec<Outcome>, limits: &Limits) -> impl Iterator<Item = RoomFrame> {
    let mut rest = outcomes.into_iter().peekable();
    std::iter::from_fn(move || {
        let (mut frame, mut bytes) = (Vec::new(), 0);
        while let Some(outcome) = rest.next_if(|_| bytes <= limits.batch_bytes) {
            bytes += verdict_size(&outcome.verdict);
            frame.push(outcome);
        }
        (!frame.is_empty()).then_some(RoomFrame::Outcomes(frame))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_waits_for_the_admissions_that_were_stored_when_it_came_and_no_later_ones() {
        let mut inbox = Inbox::default();
        let mut decided = |waiting, in_force, stored| {
            let edition = |commits| Edition { commits, ..Edition::default() };
            inbox.ready = waiting;
            inbox.await_admissions(edition(in_force), edition(stored));
            inbox.ready
        };
        assert_eq!(decided(1, 5, 6), 0);
        // Two more have come, after another change.
        assert_eq!(decided(3, 6, 7), 1);
        assert_eq!(decided(2, 6, 7), 0);
        assert_eq!(decided(4, 7, 7), 4);
    }
}
