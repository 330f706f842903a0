//! Passing inquiries to their rooms, and taking what work on the past has made.

use std::sync::Arc;
use std::time::Duration;

use syncline_wire::RoomName;
use syncline_wire::native::{Inquiry, Reason, ReasonCode, Reply, Rights};

use super::Authority;
use super::admission::is_reserved;
use super::blob_task::no_such_room;
use super::known_blobs::Fact;
use super::rate_limit::{MOMENT, later};
use super::requests::Origin;
use super::room::Petition;
use super::rooms::{Asked, Done, Request, Slot, Tending};
use crate::Retention;
use crate::history::{Conclusion, Deed, Setback};
use crate::store::StorageError;

#[doc(hidden)]
impl Authority {
    /// Has it keep history. Its jobs then need a store that can [read](crate::store::HistoryStore) that.
    #[must_use]
    pub fn with_history(mut self, retention: Retention) -> Self {
        Arc::make_mut(&mut self.settings).retention = retention;
        self
    }

    /// Has it do a room's chores, as for one that is not in use and whose history is [overdue](Retention::overdue).
    pub fn tend(&mut self, name: &RoomName) {
        self.rooms.open(name, |slot| slot.tend());
    }

    /// Whether it is still at that.
    pub fn is_tending(&self, name: &RoomName) -> bool {
        self.rooms.get(name).is_some_and(|slot| slot.is_tending())
    }

    /// Returns the reply, unless the room has to give it.
    pub(super) fn inquire(
        &mut self,
        from: &Origin,
        nonce: u64,
        name: &RoomName,
        inquiry: Inquiry,
    ) -> Option<Reply> {
        let (registry, caller) = (&self.gate.registry, from.caller.clone());
        let readable = registry.readable(&caller, name);
        let petition = Petition { caller, inquiry, deed: None };
        if readable.is_empty() || is_reserved(name) {
            return Some(no_such_room());
        }
        if petition.erases()
            && !registry.is_owner(&from.caller, &Rights::default().write(name.clone().into()))
        {
            return Some(Reply::Refused(Reason::new(
                ReasonCode::Forbidden,
                "only the room's owner may do that",
            )));
        }
        if !self.rooms.errands.has_space_for(from.link) {
            return Some(later(10 * MOMENT, "the hub is answering this link's earlier inquiries"));
        }
        self.queue(name, Asked { link: from.link, nonce, readable, era: 0, petition }, from.bytes);
        None
    }

    fn queue(&mut self, name: &RoomName, asked: Asked, bytes: usize) {
        if let (id, Some(link)) = (asked.link, self.links.get_mut(asked.link)) {
            self.rooms.open(name, |slot| {
                slot.inbox.push(id, link, Request::Inquiry(Box::new(asked)), bytes)
            });
        }
    }

    pub(super) fn errand_done(&mut self, name: &RoomName, done: Done) {
        self.rooms.errands.end(&done);
        match done {
            Done::Answer(asked, conclusion) => self.conclude(name, *asked, conclusion),
            Done::Chore(made) => self.rooms.open(name, |slot| {
                slot.tending = if made.is_ok() { Tending::Idle } else { Tending::Failed };
                made.into_iter().for_each(|amendment| slot.inbox.push_amendment(amendment));
            }),
        }
    }

    fn conclude(
        &mut self,
        name: &RoomName,
        mut asked: Asked,
        conclusion: Result<Conclusion, Setback>,
    ) {
        let Some(link) = self.links.wake(asked.link).filter(|link| !link.is_cut()) else { return };
        let Some(caller) = link.identity.caller.clone() else { return };
        let room = self.rooms.get(name).and_then(Slot::view);
        let reply = match conclusion {
            Ok(_) if room.is_some_and(|room| room.log.era > asked.era) => {
                later(MOMENT, "part of the room's past has just been erased")
            }
            _ if self.gate.registry.readable(&caller, name) != asked.readable => {
                later(MOMENT, "the rights of this token have changed")
            }
            Ok(Conclusion::Found(finding)) => Reply::Found(Box::new(finding)),
            Ok(Conclusion::Deed(deed)) => {
                if let (Deed::Restore(restoration), Some((now, _))) = (&deed, self.clock) {
                    for blob in &restoration.blobs {
                        self.blobs.note(name, *blob, Fact::Stored, now);
                        if restoration.attached.contains(blob) {
                            let sender = Fact::SentBy(caller.principal().clone());
                            self.blobs.note(name, *blob, sender, now);
                        }
                    }
                }
                (asked.petition.caller, asked.petition.deed) = (caller, Some(deed));
                return self.queue(name, asked, 0);
            }
            Err(Setback::Refused(reason)) => Reply::Refused(reason),
            Err(Setback::Outdated) => later(2 * MOMENT, Setback::Outdated.to_string()),
            Err(Setback::Storage(error @ StorageError::Failed(_))) => {
                later(Duration::from_secs(1), error.to_string())
            }
            Err(Setback::Storage(error)) => {
                Reply::Refused(Reason::new(ReasonCode::NotKept, error.to_string()))
            }
        };
        link.send_reply(asked.nonce, reply);
    }
}
