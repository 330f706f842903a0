//! One link's place in one room.

use bytes::Bytes;
use syncline_wire::native::{Bookmark, Cursor, Envelope, RoomFrame, SaveId, Subscribe};
use syncline_wire::{Epoch, RoomName, Session};

use super::presence::Awareness;
use super::slot::Slot;
use super::snapshot::Snapshot;
use crate::{Limits, LinkError};

#[derive(Debug)]
pub(super) struct Feed {
    pub(super) request: u64,
    pub(super) place: Place,
    /// The saves that the subscriber wants snapshots to account for.
    pub(super) unanswered: Vec<SaveId>,
    /// Where it wants to read the log from. It is one place, so asking often queues nothing.
    pub(super) log_wanted: Option<Epoch>,
    /// Set once it has asked for presence.
    pub(super) awareness: Option<Box<Awareness>>,
    pub(super) has_turn: bool,
}

#[derive(Debug)]
pub(super) enum Place {
    /// It starts once the room is loaded, with no commit under way.
    Starting(Box<Start>),
    Snapshot(Box<Snapshot>),
    /// It has been sent the log through this epoch.
    Log(Epoch),
}

/// What a subscriber has. The default is nothing.
#[derive(Debug, Default)]
pub(super) struct Start {
    pub(super) cursor: Cursor,
    pub(super) rewind: bool,
    pub(super) bookmark: Option<Bookmark>,
}

pub(super) enum Next {
    Frame(Bytes),
    Nothing,
    FallenBehind,
}

impl Feed {
    pub(super) fn new(subscribe: Subscribe) -> Self {
        let Subscribe { request, cursor, mut unanswered, rewind, bookmark } = subscribe;
        unanswered.sort_unstable();
        unanswered.dedup_by_key(|first| first.writer);
        let place = Place::Starting(Box::new(Start { cursor, rewind, bookmark }));
        Self { request, place, unanswered, log_wanted: None, awareness: None, has_turn: false }
    }

    pub(super) fn next(
        &mut self,
        name: &RoomName,
        slot: Option<&Slot>,
        session: &Session,
        limits: &Limits,
    ) -> Result<Next, LinkError> {
        let Some((slot, room)) = slot.and_then(|slot| Some((slot, slot.room()?))) else {
            return Ok(Next::Nothing);
        };
        // After any delta, so that a cursor comes no sooner than its text.
        let is_current = matches!(self.place, Place::Log(sent) if sent >= room.log.published());
        if let Some(awareness) = self.awareness.as_mut().filter(|_| is_current)
            && let Some(update) = awareness.next_update(&slot.company, limits.batch_bytes)
        {
            let frame = RoomFrame::Presence(update);
            return Ok(Next::Frame(session.encode(&Envelope::Room { room: name.clone(), frame })?));
        }
        let frame = match (self.log_wanted.take(), &mut self.place) {
            (Some(after), _) => match room.log_page(after, limits) {
                Ok(page) => RoomFrame::LogPage(page),
                Err(error) => return Err(LinkError::Unavailable(error.to_string())),
            },
            (None, Place::Snapshot(snapshot)) => {
                let page = snapshot.next_page(self.request, limits.batch_bytes);
                if page.last {
                    self.place = Place::Log(page.cursor.epoch);
                }
                RoomFrame::SnapshotPage(page)
            }
            (None, Place::Log(sent)) if *sent < room.log.published() => {
                // A segment that no longer fits a frame is passed over too.
                let segment = room.log.segment_after(*sent);
                let Some((epoch, Ok(frame))) =
                    segment.map(|segment| (segment.epoch(), segment.frame(session)))
                else {
                    self.place = Place::Starting(Box::default());
                    return Ok(Next::FallenBehind);
                };
                *sent = epoch;
                return Ok(Next::Frame(frame));
            }
            _ => return Ok(Next::Nothing),
        };
        Ok(Next::Frame(session.encode(&Envelope::Room { room: name.clone(), frame })?))
    }
}
