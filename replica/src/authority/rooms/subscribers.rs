//! The links that follow a room.

use std::collections::BTreeSet;

use syncline_wire::native::{Obstacle, Readable, RoomFrame, SnapshotPage};
use syncline_wire::{Epoch, RoomName, feature};

use super::audience::Audience;
use super::presence::RoomPresence;
use crate::LinkError;
use crate::authority::access::LinkId;
use crate::authority::links::{Links, Place, Response};
use crate::authority::room::{Placement, Published, Start, Wish};
use crate::cell::CellMap;

#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    all: BTreeSet<LinkId>,
    /// Those whose feeds are at [`Place::Starting`].
    starting: BTreeSet<LinkId>,
    /// Those of them that the batch under way starts. They were there before a shared store was asked for news.
    in_batch: BTreeSet<LinkId>,
    pub(crate) audience: Audience,
    pub(crate) presence: RoomPresence,
}

impl Subscribers {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = LinkId> {
        self.all.iter().copied()
    }

    pub(crate) fn has_starting(&self) -> bool {
        !self.starting.is_empty()
    }

    /// Has a link served from its start, or again from a snapshot.
    pub(crate) fn start(&mut self, id: LinkId) {
        self.all.insert(id);
        self.audience.add(id);
        self.starting.insert(id);
        self.in_batch.remove(&id);
    }

    pub(crate) fn remove(&mut self, id: LinkId, name: &RoomName, links: &mut Links) {
        self.presence.leave(id, name, links);
        self.all.remove(&id);
        self.audience.remove(id);
        self.starting.remove(&id);
        self.in_batch.remove(&id);
    }

    /// Puts all that are starting in the next batch.
    pub(crate) fn close_batch(&mut self) {
        self.in_batch = self.starting.clone();
    }

    /// Starts the batch's plain links if `cells` has theirs, and returns what the others wait for.
    pub(crate) fn take_batch(
        &mut self,
        name: &RoomName,
        (epoch, cells): (Epoch, &CellMap),
        links: &mut Links,
    ) -> Vec<(LinkId, Wish)> {
        let mut starts = Vec::new();
        self.in_batch.retain(|id| {
            let Some(link) = links.wake(*id) else { return false };
            let wish = match (link.plain.as_deref_mut(), &link.direct) {
                (Some(plain), _) => {
                    (!plain.update(epoch, cells)).then(|| Wish::Cells(plain.readable.clone()))
                }
                (_, Some(direct)) => {
                    direct.reading.clone().map(|it| Wish::Image(it, direct.readable.clone()))
                }
                _ => link.feed(name).and_then(|feed| match &feed.place {
                    Place::Starting(start) => Some(Wish::Feed(Start::clone(start))),
                    _ => None,
                }),
            };
            let waits = wish.map(|wish| starts.push((*id, wish))).is_some();
            if !waits {
                self.starting.remove(id);
            }
            waits
        });
        starts
    }

    /// Starts a feed in a room at `epoch`, unless it has ended or started over since its batch was taken.
    pub(crate) fn place(
        &mut self,
        (id, placement): (LinkId, Placement),
        (name, epoch): (&RoomName, Epoch),
        links: &mut Links,
    ) {
        if !self.in_batch.remove(&id) {
            return;
        }
        self.starting.remove(&id);
        let Some(link) = links.wake(id) else { return };
        let placement = match (placement, link.plain.as_deref_mut(), &mut link.direct) {
            (Placement::Image(image), _, Some(direct)) if image.readable == direct.readable => {
                let image = direct.reading.take().map(|_| Response::Image(image));
                return direct.responses.extend(image);
            }
            (Placement::Cells(Some(cells)), Some(plain), _) => match plain.update(epoch, &cells) {
                true => return,
                false => return self.start(id),
            },
            (Placement::Cells(None), ..) => {
                let cause = "the cells that it may read are too many for one frame";
                return link.close(LinkError::Unavailable(cause.into()));
            }
            // Its rights have changed meanwhile.
            (Placement::Image(_), ..) => return self.start(id),
            (Placement::Astray, ..) => return self.turn_away(id, name, links),
            (other, ..) => other,
        };
        let knows_deletions = link.has(feature::HISTORY);
        let Some(feed) = link.feed(name) else { return };
        let request = feed.request;
        let is_resumed;
        (feed.place, is_resumed) = match placement {
            Placement::Log(after) => (Place::Log(after), true),
            Placement::Snapshot { snapshot, is_refill } => (Place::Snapshot(snapshot), is_refill),
            Placement::Image(_) | Placement::Cells(_) | Placement::Astray => return,
            // An older replica drops a room that is not found, and has its queue settled. It is never told of the room again.
            Placement::Deleted(_) if !knows_deletions => {
                link.refuse(name, Obstacle::NotFound, "the room has been deleted".into());
                return self.remove(id, name, links);
            }
            Placement::Forked | Placement::Mistaken { .. } | Placement::Deleted(_) => {
                let frame = match placement {
                    Placement::Deleted(page) => {
                        RoomFrame::Deleted(SnapshotPage { request, ..*page })
                    }
                    Placement::Mistaken { is_vouched } => RoomFrame::Readable(Readable::new(
                        request,
                        feed.readable().clone(),
                        is_vouched,
                    )),
                    _ => RoomFrame::Forked { request },
                };
                link.await_subscription(name);
                link.reply(name, frame);
                return self.remove(id, name, links);
            }
        };
        feed.followed_from.get_or_insert(epoch);
        if is_resumed {
            link.reply(name, RoomFrame::Resumed { request, epoch });
        }
        link.offer_turn(name);
    }

    /// Tells those whom it concerns that the room has moved on from an epoch.
    pub(crate) fn notify(
        &mut self,
        name: &RoomName,
        (before, log, cells): (Epoch, &Published, &CellMap),
        links: &mut Links,
    ) {
        let mut lacking = Vec::new();
        for id in &self.audience.whole {
            let Some(link) = links.wake(*id) else { continue };
            match link.plain_feed() {
                Some(plain) => lacking.extend((!plain.update(log.epoch(), cells)).then_some(*id)),
                None => link.offer_turn(name),
            }
        }
        lacking.into_iter().for_each(|id| self.start(id));
        for id in self.audience.concerned(log, before) {
            let Some(link) = links.wake(id) else { continue };
            link.feed(name).into_iter().for_each(|feed| feed.note_news(before));
            link.offer_turn(name);
        }
    }

    /// Those that have started may be in another history than the store, so they have to ask again.
    pub(crate) fn dismiss(&mut self, name: &RoomName, links: &mut Links) {
        for id in &self.all - &self.starting {
            self.turn_away(id, name, links);
        }
    }

    fn turn_away(&mut self, id: LinkId, name: &RoomName, links: &mut Links) {
        self.remove(id, name, links);
        if let Some(link) = links.wake(id) {
            // No failure of the store is behind it, but an older replica knows no other cause for asking again.
            let asks_at_once = link.has(feature::SELECTIONS) || link.direct.is_some();
            let cause = if asks_at_once { Obstacle::RightsChanged } else { Obstacle::Storage };
            link.refuse(name, cause, "the hub has to read the room again".into());
        }
    }
}
