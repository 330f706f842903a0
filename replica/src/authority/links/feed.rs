//! One link's place in one room.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{
    Excerpt, Interest, KindSet, Prefixes, PresenceUpdate, RoomFrame, SaveId, Subscribe, WriterId,
};
use syncline_wire::{Codec, Epoch, PeerId};

use super::encoding::Content;
use crate::Limits;
use crate::authority::room::{Cut, Had, Published, Snapshot, Start};
use crate::authority::rooms::RoomPresence;
use crate::limits::OVERHEAD_BYTES;

/// How many stretches of its own saves a link is spared.
const MOST_OWN: usize = 32;

#[derive(Debug)]
pub(crate) struct Feed {
    pub(crate) request: u64,
    pub(crate) place: Place,
    /// The saves that the subscriber wants snapshots to account for.
    unanswered: Vec<SaveId>,
    kinds: KindSet,
    /// `None` if it follows the whole room.
    cut: Option<Arc<Cut>>,
    /// For one that follows part of it: the epoch up to which no unsent save concerns it. `None` is all that are published.
    clear: Option<Epoch>,
    takes_runs: bool,
    takes_windows: bool,
    /// The last stretches that it has submitted in runs, each as its first save and its length.
    own: Vec<(SaveId, u64)>,
    /// Where it wants to read the log from. It is one place, so asking often queues nothing.
    pub(crate) log_wanted: Option<Epoch>,
    /// Set once it has asked for presence.
    pub(crate) awareness: Option<Box<Awareness>>,
    /// The room's epoch when it was first placed.
    pub(crate) followed_from: Option<Epoch>,
    pub(crate) has_turn: bool,
    /// Whether its link was refused the room before.
    pub(crate) was_hidden: bool,
}

#[derive(Debug)]
pub(crate) enum Place {
    /// It starts once the room is loaded, with no commit under way.
    Starting(Box<Start>),
    Snapshot(Box<Snapshot>),
    /// It has been sent the log through this epoch.
    Log(Epoch),
}

/// What feeds read of a room.
#[derive(Clone, Copy)]
pub(crate) struct RoomView<'a> {
    pub(crate) log: &'a Published,
    pub(crate) presence: &'a RoomPresence,
    /// The latest epoch that is known to be on disk, which another hub may have written.
    pub(crate) epoch: Epoch,
}

/// What one link has been told of presence, and has yet to be. A slow one gets only the latest of each peer.
#[derive(Debug, Default)]
pub(crate) struct Awareness {
    changed: BTreeSet<PeerId>,
    told: BTreeSet<PeerId>,
}

pub(crate) enum Next {
    /// A delta that is encoded already.
    Delta(Bytes),
    Presence(PresenceUpdate),
    Content(Content),
    Nothing,
    FallenBehind,
    /// It has had all of its snapshot's window.
    Spent(Had),
}

impl Feed {
    pub(crate) fn new(
        subscribe: Subscribe,
        (cut, interest): (Option<Arc<Cut>>, Option<Interest>),
        kinds: KindSet,
        takes_runs: bool,
    ) -> Self {
        let Subscribe { request, mut cursor, mut unanswered, rewind, mut bookmark } = subscribe;
        unanswered.sort_unstable();
        unanswered.dedup_by_key(|first| first.writer);
        let [keys, readable] =
            cut.as_ref().map_or([&Prefixes::ALL; 2], |cut| [&cut.keys, &cut.readable]);
        if let Some(cut) = &cut {
            cut.mask(&mut cursor);
            bookmark.iter_mut().for_each(|bookmark| cut.mask(&mut bookmark.cursor));
        }
        let takes_windows = interest.is_some();
        let start = Start {
            cursor,
            rewind,
            bookmark,
            unanswered: unanswered.clone(),
            kinds,
            takes_windows,
            sent: None,
            followed_from: None,
            cut: cut.clone(),
            is_mistaken: interest.as_ref().is_some_and(|it| it.readable != *readable),
            held: interest
                .filter(|it| !it.held.includes(keys))
                .map(|it| it.held.intersection(keys)),
        };
        let place = Place::Starting(Box::new(start));
        Self {
            request,
            place,
            unanswered,
            kinds,
            cut,
            clear: Some(Epoch::ZERO),
            takes_runs,
            takes_windows,
            own: Vec::new(),
            log_wanted: None,
            awareness: None,
            followed_from: None,
            has_turn: false,
            was_hidden: false,
        }
    }

    /// Goes back to waiting, for a snapshot or for the rest of one.
    pub(crate) fn start_over(&mut self, sent: Option<Had>) {
        let (unanswered, cut) = (self.unanswered.clone(), self.cut.clone());
        let Self { kinds, takes_windows, followed_from, .. } = *self;
        let start = Start {
            unanswered,
            kinds,
            cut,
            takes_windows,
            sent,
            followed_from,
            ..Start::default()
        };
        self.place = Place::Starting(Box::new(start));
        self.clear = Some(Epoch::ZERO);
    }

    /// Whether the subscriber has said that it may send a writer's saves.
    pub(crate) fn names(&self, writer: WriterId) -> bool {
        self.unanswered.binary_search_by_key(&writer, |first| first.writer).is_ok()
    }

    pub(crate) fn readable(&self) -> &Prefixes {
        self.cut.as_ref().map_or(&Prefixes::ALL, |cut| &cut.readable)
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.cut.is_some()
    }

    /// A save after this epoch concerns it.
    pub(crate) fn note_news(&mut self, after: Epoch) {
        self.clear.get_or_insert(after);
    }

    pub(crate) fn note_own(&mut self, accepted: &[(SaveId, u64)]) {
        self.own.extend_from_slice(accepted);
        self.own.drain(..self.own.len().saturating_sub(MOST_OWN));
    }

    pub(crate) fn next(&mut self, room: RoomView<'_>, codec: Codec, limits: &Limits) -> Next {
        let (is_current, readable) = (
            matches!(self.place, Place::Log(sent) if sent >= room.log.epoch()),
            self.readable().clone(),
        );
        if is_current {
            self.own.clear();
            self.clear.take_if(|_| self.cut.as_ref().is_some_and(|cut| !cut.counts_saves()));
        }
        // After any delta, so that a cursor comes no sooner than its text.
        if let Some(awareness) = self.awareness.as_mut().filter(|_| is_current)
            && let Some(update) =
                awareness.next_update(room.presence, &readable, limits.batch_bytes)
        {
            return Next::Presence(update);
        }
        Next::Content(match (self.log_wanted.take(), &mut self.place) {
            (Some(after), _) => {
                Content::Log(Box::new(room.log.excerpt(after, readable, limits.batch_bytes)))
            }
            (None, Place::Snapshot(snapshot)) => {
                if let Some(sent) = snapshot.spent(limits.batch_bytes) {
                    return Next::Spent(sent);
                }
                let mut page = snapshot.next_page(self.request, limits.batch_bytes);
                if page.last {
                    self.place = Place::Log(page.cursor.epoch);
                }
                if let Some(cut) = &self.cut {
                    cut.mask(&mut page.cursor);
                    page.bookmark.iter_mut().for_each(|bookmark| cut.mask(&mut bookmark.cursor));
                }
                Content::Snapshot(Box::new(page))
            }
            (None, Place::Log(sent))
                if let Some(cut) = self.cut.as_ref().filter(|_| !is_current) =>
            {
                let epochs = [*sent, self.clear.unwrap_or(room.log.epoch())];
                let Some((delta, epochs)) =
                    room.log.cut((cut, self.kinds), epochs, limits.batch_bytes)
                else {
                    return Next::FallenBehind;
                };
                *sent = delta.cursor.epoch;
                Content::Cut(Box::new(match cut.counts_saves() {
                    true => RoomFrame::Delta(delta),
                    false => {
                        RoomFrame::Excerpt(Box::new(Excerpt::new(self.request, delta, epochs)))
                    }
                }))
            }
            (None, Place::Log(sent)) if *sent < room.log.epoch() => {
                let Some(segment) = room.log.segments.starting_at(*sent) else {
                    return Next::FallenBehind;
                };
                *sent = segment.epoch();
                let packs = self.takes_runs && segment.has_runs();
                let own = if packs { self.own.clone() } else { Vec::new() };
                match segment.ready_frame((codec, self.kinds, packs)).filter(|_| own.is_empty()) {
                    Some(frame) => return Next::Delta(frame),
                    None => Content::Delta(segment.clone(), packs.then_some(own)),
                }
            }
            _ => return Next::Nothing,
        })
    }
}

impl Awareness {
    pub(crate) fn new(present: impl Iterator<Item = PeerId>) -> Self {
        Self { changed: present.collect(), told: BTreeSet::new() }
    }

    pub(crate) fn note(&mut self, peer: PeerId, is_present: bool) {
        match is_present || self.told.contains(&peer) {
            true => self.changed.insert(peer),
            false => self.changed.remove(&peer),
        };
    }

    fn next_update(
        &mut self,
        presence: &RoomPresence,
        readable: &Prefixes,
        batch_bytes: usize,
    ) -> Option<PresenceUpdate> {
        let (mut update, mut bytes) = (PresenceUpdate::default(), 0);
        while bytes <= batch_bytes
            && let Some(peer) = self.changed.pop_first()
        {
            if let Some(presence) = presence.shown_to(readable, peer) {
                bytes += OVERHEAD_BYTES + presence.principal.len() + presence.state.as_str().len();
                self.told.insert(peer);
                update.present.push(presence.clone());
            } else if self.told.remove(&peer) {
                bytes += OVERHEAD_BYTES;
                update.gone.push(peer);
            }
        }
        (bytes > 0).then_some(update)
    }
}
