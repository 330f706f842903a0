//! One link's place in one room.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use syncline_wire::native::{KindSet, Presence, PresenceUpdate, SaveId, Subscribe};
use syncline_wire::{Codec, Epoch, PeerId};

use super::encoding::Content;
use crate::Limits;
use crate::authority::room::{Published, Snapshot, Start};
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
    takes_runs: bool,
    /// The last stretches that it has submitted in runs, each as its first save and its length.
    own: Vec<(SaveId, u64)>,
    /// Where it wants to read the log from. It is one place, so asking often queues nothing.
    pub(crate) log_wanted: Option<Epoch>,
    /// Set once it has asked for presence.
    pub(crate) awareness: Option<Box<Awareness>>,
    pub(crate) has_turn: bool,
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
    pub(crate) present: &'a BTreeMap<PeerId, Presence>,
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
}

impl Feed {
    pub(crate) fn new(subscribe: Subscribe, kinds: KindSet, takes_runs: bool) -> Self {
        let Subscribe { request, cursor, mut unanswered, rewind, bookmark } = subscribe;
        unanswered.sort_unstable();
        unanswered.dedup_by_key(|first| first.writer);
        let start = Start {
            cursor,
            rewind,
            bookmark,
            unanswered: unanswered.clone(),
            kinds,
            reading: None,
        };
        let place = Place::Starting(Box::new(start));
        Self {
            request,
            place,
            unanswered,
            kinds,
            takes_runs,
            own: Vec::new(),
            log_wanted: None,
            awareness: None,
            has_turn: false,
        }
    }

    /// Goes back to waiting, for a snapshot.
    pub(crate) fn start_over(&mut self) {
        let (unanswered, kinds) = (self.unanswered.clone(), self.kinds);
        self.place = Place::Starting(Box::new(Start { unanswered, kinds, ..Start::default() }));
    }

    pub(crate) fn note_own(&mut self, accepted: &[(SaveId, u64)]) {
        self.own.extend_from_slice(accepted);
        self.own.drain(..self.own.len().saturating_sub(MOST_OWN));
    }

    pub(crate) fn next(&mut self, room: RoomView<'_>, codec: Codec, limits: &Limits) -> Next {
        if matches!(self.place, Place::Log(sent) if sent >= room.log.epoch) {
            self.own.clear();
        }
        // After any delta, so that a cursor comes no sooner than its text.
        let is_current = matches!(self.place, Place::Log(sent) if sent >= room.log.epoch);
        if let Some(awareness) = self.awareness.as_mut().filter(|_| is_current)
            && let Some(update) = awareness.next_update(room.present, limits.batch_bytes)
        {
            return Next::Presence(update);
        }
        Next::Content(match (self.log_wanted.take(), &mut self.place) {
            (Some(after), _) => Content::Log(Box::new(room.log.excerpt(after, limits.batch_bytes))),
            (None, Place::Snapshot(snapshot)) => {
                let page = snapshot.next_page(self.request, limits.batch_bytes);
                if page.last {
                    self.place = Place::Log(page.cursor.epoch);
                }
                Content::Snapshot(Box::new(page))
            }
            (None, Place::Log(sent)) if *sent < room.log.epoch => {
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
        present: &BTreeMap<PeerId, Presence>,
        batch_bytes: usize,
    ) -> Option<PresenceUpdate> {
        let (mut update, mut bytes) = (PresenceUpdate::default(), 0);
        while bytes <= batch_bytes
            && let Some(peer) = self.changed.pop_first()
        {
            bytes += OVERHEAD_BYTES;
            if let Some(presence) = present.get(&peer) {
                bytes += presence.principal.len() + presence.state.as_str().len();
                self.told.insert(peer);
                update.present.push(presence.clone());
            } else {
                self.told.remove(&peer);
                update.gone.push(peer);
            }
        }
        (bytes > 0).then_some(update)
    }
}
