//! Serving direct links. They have the same rights, rules and limits as any other.

use syncline_wire::native::{Reason, ReasonCode, Verdict};
use syncline_wire::{Epoch, RoomName};
use web_time::Instant;

use super::Authority;
use super::access::LinkId;
use super::links::{Credential, Link, Request, Response};
use super::requests::Origin;
use super::room::{FORBIDDEN, Proposal, Reading};
use super::rooms;
use crate::LinkError;

#[doc(hidden)]
impl Authority {
    /// Adds a direct link. It may make requests once it is [let in](Self::is_let_in).
    pub fn connected_direct(&mut self, credential: impl Into<Credential>, now: Instant) -> LinkId {
        self.add(Link::direct(credential.into(), now))
    }

    /// Takes its next request, which must wait for the response to the last.
    pub fn request(&mut self, id: LinkId, request: Request, now: Instant) {
        let Some(link) = self.links.wake(id) else { return };
        let served = link.caller_now(now).and_then(|caller| {
            let from = Origin { link: id, caller, bytes: 0, now };
            match request {
                Request::Ask(question) => return self.take_question(from, 0, question),
                Request::Read(room, reading) => self.read(&from, &room, reading),
                Request::Write(room, proposal) => self.propose(from, &room, proposal),
            }
            Ok(())
        });
        served.unwrap_or_else(|error| self.links.close(id, error));
    }

    /// Its next response, or why it has been closed.
    pub fn poll_response(&mut self, id: LinkId) -> Option<Result<Response, LinkError>> {
        let link = self.links.get_mut(id)?;
        let closing = link.closing.clone().filter(|_| link.is_cut() || link.waiting_bytes == 0);
        link.direct.as_mut()?.responses.pop_front().map(Ok).or(closing.map(Err))
    }

    /// How far the room that it follows is on disk.
    pub fn followed_epoch(&self, id: LinkId) -> Option<Epoch> {
        let room = self.links.get(id)?.direct.as_ref()?.room.as_ref()?;
        Some(self.rooms.get(room)?.view()?.log.epoch())
    }

    fn read(&mut self, from: &Origin, name: &RoomName, reading: Reading) {
        let Some(link) = self.links.get_mut(from.link) else { return };
        let readable = self.gate.registry.readable(&from.caller, name);
        if readable.is_empty() {
            return link.hide(name);
        }
        let Some(direct) = &mut link.direct else { return };
        (direct.reading, direct.readable) = (Some(reading), readable);
        if let Some(other) = direct.room.replace(name.clone()).filter(|other| other != name) {
            self.rooms.unsubscribe(from.link, &other, &mut self.links);
        }
        self.rooms.open(name, |slot| slot.subscribers.start(from.link));
    }

    fn propose(&mut self, from: Origin, name: &RoomName, proposal: Proposal) {
        let Some(link) = self.links.get_mut(from.link) else { return };
        if self.gate.registry.writable(&from.caller, name).is_empty() {
            let verdict = Verdict::Returned(Reason::new(ReasonCode::Forbidden, FORBIDDEN));
            return link
                .direct
                .iter_mut()
                .for_each(|direct| direct.responses.push_back(Response::Verdict(verdict.clone())));
        }
        let (bytes, request) =
            (proposal.encode().len(), rooms::Request::Proposal(Box::new((from.caller, proposal))));
        self.rooms.open(name, |slot| slot.inbox.push(from.link, link, request, bytes));
    }
}
