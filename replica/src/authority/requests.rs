//! Passing each frame from a link to the part of the hub that it is for.

use std::cmp::Reverse;

use syncline_wire::native::{
    Deferral, Envelope, Follower, Interest, Obstacle, Operation, Presence, Question, Reason,
    ReasonCode, Reply, RoomFrame, Save, Submit, Subscribe,
};
use syncline_wire::{Epoch, RoomName, feature};
use web_time::Instant;

use super::Authority;
use super::access::{Caller, LinkId};
use super::admission::{ADMISSIONS_ROOM, AdmissionRequest, is_reserved};
use super::blob_task::{BlobTask, BlobWork, no_such_room};
use super::links::{Decoded, Feed};
use super::rate_limit::{MOMENT, later};
use super::room::{Cut, Submission};
use super::rooms::{Request, Slot};
use crate::LinkError;
use crate::limits::{MOST_PREFIXES, OVERHEAD_BYTES, micros};

/// Where a frame is from.
pub(super) struct Origin {
    pub(super) link: LinkId,
    pub(super) caller: Caller,
    /// What the frame counts for in the link's backlog.
    pub(super) bytes: usize,
    pub(super) now: Instant,
}

impl Authority {
    pub(super) fn route(
        &mut self,
        id: LinkId,
        decoded: Decoded,
        now: Instant,
    ) -> Result<(), LinkError> {
        let (Some(link), bytes) = (self.links.wake(id), decoded.bytes) else { return Ok(()) };
        let Some(envelope) = link.read(decoded, now)? else { return Ok(()) };
        let from = Origin { link: id, caller: link.identity.caller()?.clone(), bytes, now };
        link.tell_limits(&self.settings.limits);
        match (envelope, &mut self.cluster) {
            (Envelope::Room { room, frame }, _) => return self.route_to_room(from, &room, frame),
            (Envelope::Ping { nonce }, None) => link.answer_ping(nonce),
            (Envelope::Ping { nonce }, Some(cluster)) => {
                cluster.surveys.waiting.next.pings.insert(id, nonce);
            }
            (Envelope::Ask { nonce, question }, _) => {
                return self.take_question(from, nonce, *question);
            }
            _ => return Err(LinkError::WrongDirection),
        }
        Ok(())
    }

    /// On a shared store, the first page of a list waits for a fresh read.
    pub(super) fn take_question(
        &mut self,
        from: Origin,
        nonce: u64,
        question: Question,
    ) -> Result<(), LinkError> {
        let (round, is_of_registry) = match (&question, &mut self.cluster) {
            (Question::Rooms { after: None, .. }, Some(it)) => (&mut it.surveys.waiting, false),
            (
                Question::Admissions { after: None } | Question::Invitations { after: None },
                Some(it),
            ) => (&mut it.registry, true),
            _ => return self.ask(from, nonce, question),
        };
        let Some(link) = self.links.get_mut(from.link) else { return Ok(()) };
        link.waiting_bytes += from.bytes + OVERHEAD_BYTES;
        round.next.questions.push((from.link, nonce, question, from.bytes + OVERHEAD_BYTES));
        if is_of_registry {
            self.want_fresh_registry();
        }
        Ok(())
    }

    fn route_to_room(
        &mut self,
        from: Origin,
        name: &RoomName,
        frame: RoomFrame,
    ) -> Result<(), LinkError> {
        let (id, limits) = (from.link, &self.settings.limits);
        let Some(link) = self.links.get_mut(id) else { return Ok(()) };
        match frame {
            RoomFrame::Unsubscribe => {
                link.end_feed(name);
                self.rooms.unsubscribe(id, name, &mut self.links);
            }
            _ if !link.has_space_for(name, limits) => {
                let detail = format!("a link may follow {} rooms", limits.rooms_per_link);
                link.refuse(name, Obstacle::TooManyRooms, detail);
            }
            RoomFrame::Subscribe(subscribe) => {
                self.subscribe(&from, name, subscribe, Interest::default())
            }
            RoomFrame::SubscribeTo(_, interest)
                if interest.keys.iter().count() > 4 * MOST_PREFIXES =>
            {
                link.refuse(
                    name,
                    Obstacle::TooLarge,
                    "the subscription has too many prefixes".into(),
                );
                self.rooms.unsubscribe(id, name, &mut self.links);
            }
            RoomFrame::SubscribeTo(subscribe, interest) => {
                self.subscribe(&from, name, subscribe, *interest)
            }
            RoomFrame::Submit(submit) => self.submit(from, name, submit, false),
            RoomFrame::SubmitRuns(submit, _) => self.submit(from, name, submit, true),
            RoomFrame::SetPresence { state } if link.feed(name).is_some() => {
                // One that is past this hub's limit is not shown.
                let state = state.filter(|state| state.as_str().len() <= limits.presence_bytes);
                let (peer, principal) = (self.links.peer(id), from.caller.principal());
                let presence = state.map(|state| Presence::new(peer, principal.to_string(), state));
                let readable = self.gate.registry.readable(&from.caller, name);
                self.rooms.update(name, |slot| {
                    slot.subscribers.presence.limit(peer, readable);
                    slot.subscribers.presence.watch(id, name, &mut self.links);
                    slot.subscribers.presence.set(peer, presence, name, &mut self.links);
                });
            }
            RoomFrame::SetPresence { .. } => {}
            RoomFrame::ReadLog { after } => {
                link.feed(name).into_iter().for_each(|feed| feed.log_wanted = Some(after));
                link.offer_turn(name);
            }
            _ => return Err(LinkError::WrongDirection),
        }
        Ok(())
    }

    fn subscribe(
        &mut self,
        from: &Origin,
        name: &RoomName,
        subscribe: Subscribe,
        interest: Interest,
    ) {
        let (id, cursor) = (from.link, subscribe.cursor);
        let Some(link) = self.links.get_mut(id) else { return };
        let readable = self.gate.registry.readable(&from.caller, name);
        if !readable.is_empty() {
            let interest = link.has(feature::SELECTIONS).then_some(interest);
            let cut = Cut::new(from.caller.principal(), readable, interest.as_ref(), &subscribe);
            link.set_feed(
                name,
                Feed::new(subscribe, (cut.clone(), interest), link.kinds, link.has(feature::RUNS)),
            );
            self.rooms.open(name, |slot| {
                slot.subscribers.presence.leave(id, name, &mut self.links);
                slot.subscribers.audience.set(id, cut);
                slot.subscribers.start(id);
            });
        } else if cursor.epoch > Epoch::ZERO && link.has(feature::WITHDRAWALS) && !is_reserved(name)
        {
            // Only a former reader has a cursor that a room knows, so nobody else learns anything.
            self.rooms
                .open(name, |slot| slot.inbox.push(id, link, Request::Cursor(cursor), from.bytes));
        } else {
            link.hide(name);
        }
    }

    fn submit(&mut self, from: Origin, name: &RoomName, submit: Submit, is_packed: bool) {
        let Origin { link: id, caller, bytes, now } = from;
        let (Some(link), Some(first)) = (self.links.get_mut(id), submit.saves.first()) else {
            return;
        };
        if (submit.settle || self.gate.registry.writable(&caller, name).is_empty())
            && let Err(wait) =
                self.rates.refusals.take(caller.principal(), runs(&submit.saves), now)
        {
            let detail = "too many of this principal's saves have been forbidden".into();
            let (save, wait_micros) = (first.id, Some(micros(wait)));
            let deferral = Deferral { save, wait_micros, needs_blobs: false, detail };
            return link.reply(name, RoomFrame::Deferred(deferral));
        }
        let (offerer, kinds) = (link.has(feature::ATTACHMENTS).then_some(id), link.kinds);
        let follows_moves = link.has(feature::MOVES);
        // A replica that has heard of a deletion goes on as another writer, so this frame would be from before that.
        let knows_deletions = link.has(feature::HISTORY);
        let feed = link.feed(name).filter(|feed| !knows_deletions || feed.names(first.id.writer));
        let followed_from = feed.and_then(|feed| feed.followed_from);
        let saves = Request::Saves(Submission {
            caller,
            offerer,
            kinds,
            follows_moves,
            is_packed,
            followed_from,
            received: now,
            submit,
        });
        self.rooms.open(name, |slot| slot.inbox.push(id, link, saves, bytes));
    }

    pub(super) fn ask(
        &mut self,
        from: Origin,
        nonce: u64,
        question: Question,
    ) -> Result<(), LinkError> {
        let (caller, limits) = (&from.caller, &self.settings.limits);
        let reply = match question {
            Question::Admissions { ref after } | Question::Invitations { ref after } => {
                self.gate.want_registry(&mut self.rooms);
                // After a commit with an unknown result, the disk may have more than was last seen of it.
                let is_current = self.rooms.get(&ADMISSIONS_ROOM).and_then(Slot::view).is_some();
                Some(match self.clock.filter(|_| is_current) {
                    Some((then, wall)) => {
                        let wall = wall + from.now.saturating_duration_since(then);
                        let (registry, after) = (&self.gate.registry, after.as_ref());
                        match question {
                            Question::Invitations { .. } => {
                                registry.invitations(caller, after, limits, wall)
                            }
                            _ => {
                                registry.list(caller, after, (limits, &self.settings.timing), wall)
                            }
                        }
                    }
                    None => later(MOMENT, "the hub is reading its admissions"),
                })
            }
            Question::Operate { request_id, operation } => {
                let latest_token = self.gate.early_tokens.latest_for(&operation);
                let (caller, operation) = (caller.clone(), Some(operation));
                self.operate(
                    &from,
                    nonce,
                    AdmissionRequest { caller, request_id, operation, latest_token },
                )
            }
            Question::LookUp { request_id } => {
                self.queue_for_registry(
                    &from,
                    Request::LookUp(caller.principal().clone(), request_id, nonce),
                );
                None
            }
            Question::Rooms { prefix, after } => {
                let may_read = |room: &_| self.gate.registry.may_read(caller, room);
                Some(self.directory.page(from.link, (&prefix, after.as_ref()), may_read, limits))
            }
            Question::Followers { room } => Some(self.followers(caller, &room)),
            Question::History { room, inquiry } => self.inquire(&from, nonce, &room, *inquiry),
            Question::PutBlob { room, blob, offset, chunk } => self.queue_blob_task(
                &from,
                BlobTask::new(room, (blob, offset), BlobWork::Put(chunk), nonce),
            ),
            Question::GetBlob { room, blob, offset, length } => {
                let work =
                    BlobWork::Get((length as usize).min(limits.frame_bytes / 2).min(1 << 20));
                self.queue_blob_task(&from, BlobTask::new(room, (blob, offset), work, nonce))
            }
            _ => return Err(LinkError::WrongDirection),
        };
        if let (Some(reply), Some(link)) = (reply, self.links.get_mut(from.link)) {
            link.send(&Envelope::Reply { nonce, reply: Box::new(reply) });
        }
        Ok(())
    }

    /// Returns the reply, unless it has to wait for a commit.
    fn operate(&mut self, from: &Origin, nonce: u64, request: AdmissionRequest) -> Option<Reply> {
        let bytes = match request.check_size(&self.settings.limits) {
            Ok(bytes) => bytes,
            Err(reason) => return Some(Reply::Refused(reason)),
        };
        let mut cost = 1;
        // An owner's work is paced as saves are, so that no revocation has to wait for long. So is a writer's on its leases.
        let is_paced_as_saves = match &request.operation {
            Some(Operation::Request { .. } | Operation::Redeem { .. }) => false,
            // Its answer is kept whole for as long as its request id, under no quota.
            Some(Operation::Invite { .. }) => {
                cost += bytes >> 10;
                false
            }
            Some(
                Operation::Acquire { name, .. }
                | Operation::Renew { name, .. }
                | Operation::Release { name, .. },
            ) => {
                if !self.gate.registry.writable(&from.caller, name).is_all() {
                    let detail = format!(
                        "only a token that may write a room {name:?} can hold a lease of that name"
                    );
                    return Some(Reply::Refused(Reason::new(ReasonCode::Forbidden, detail)));
                }
                true
            }
            _ => from.caller.token_has(|access| !access.rights.write.is_empty()),
        };
        if !is_paced_as_saves
            && let Err(wait) = self.rates.requests.take(from.caller.principal(), cost, from.now)
        {
            return Some(later(wait, "this principal has asked too often"));
        }
        self.queue_for_registry(from, Request::Admission(Box::new(request), nonce));
        None
    }

    fn queue_for_registry(&mut self, from: &Origin, request: Request) {
        self.gate.want_registry(&mut self.rooms);
        if let Some(link) = self.links.get_mut(from.link) {
            self.rooms.open(&ADMISSIONS_ROOM, |slot| {
                slot.inbox.push(from.link, link, request, from.bytes)
            });
        }
    }

    fn followers(&self, caller: &Caller, name: &RoomName) -> Reply {
        if !self.gate.registry.readable(caller, name).is_all() {
            return no_such_room();
        }
        let slot = self.rooms.get(name);
        let epoch = slot.and_then(Slot::view).map(|room| room.log.epoch()).unwrap_or_default();
        let follower = |id: LinkId| {
            let link = self.links.get(id)?;
            let principal = link.identity.caller.as_ref()?.principal().to_string();
            let lag = epoch.get().saturating_sub(link.sent(name)?.get());
            Some(Follower { peer: self.links.peer(id), principal, lag, is_plain: link.is_plain() })
        };
        let mut followers: Vec<_> =
            slot.iter().flat_map(|slot| slot.subscribers.iter()).filter_map(follower).collect();
        let count = followers.len() as u64;
        followers.sort_by_key(|follower| Reverse(follower.lag));
        followers.truncate(self.settings.limits.batch_bytes / (8 * OVERHEAD_BYTES) + 1);
        Reply::Followers { epoch, count, followers }
    }
}

/// How many stretches of consecutive saves by one writer there are. Each takes a record of its own.
fn runs(saves: &[Save]) -> usize {
    let follows = |one: &Save, next: &Save| {
        one.id.writer == next.id.writer && one.id.sequence.checked_add(1) == Some(next.id.sequence)
    };
    saves.chunk_by(follows).count()
}
