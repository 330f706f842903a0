//! One link's place in one room.

use std::ops::Bound;

use bytes::Bytes;
use syncline_wire::native::{Cell, Cursor, Envelope, Mark, RoomFrame, SaveId, SnapshotPage};
use syncline_wire::{Epoch, Key, RoomName, Session};

use super::log::Log;
use crate::cell::CellMap;
use crate::limits::OVERHEAD_BYTES;
use crate::{Limits, LinkError};

#[derive(Debug)]
pub(super) struct Feed {
    pub(super) place: Place,
    /// The saves that the subscriber wants snapshots to account for.
    pub(super) unanswered: Vec<SaveId>,
    pub(super) has_turn: bool,
}

#[derive(Debug)]
pub(super) enum Place {
    /// It starts from this cursor once the room is loaded, with no commit under way.
    Starting(Cursor),
    Snapshot(Box<Snapshot>),
    /// It has been sent the log through this epoch.
    Log(Epoch),
}

pub(super) enum Next {
    Frame(Bytes),
    Nothing,
    FallenBehind,
}

impl Feed {
    pub(super) fn next(
        &mut self,
        room: &RoomName,
        log: Option<&Log>,
        session: &Session,
        limits: &Limits,
    ) -> Result<Next, LinkError> {
        match (&mut self.place, log) {
            (Place::Snapshot(snapshot), _) => {
                let page = snapshot.next_page(limits.batch_bytes);
                if page.last {
                    self.place = Place::Log(page.cursor.epoch);
                }
                let frame = RoomFrame::SnapshotPage(page);
                Ok(Next::Frame(session.encode(&Envelope::Room { room: room.clone(), frame })?))
            }
            (Place::Log(sent), Some(log)) if *sent < log.published() => {
                let Some(segment) = log.segment_after(*sent) else {
                    self.place = Place::Starting(Cursor::default());
                    return Ok(Next::FallenBehind);
                };
                *sent = segment.epoch();
                Ok(Next::Frame(segment.frame(session)?))
            }
            _ => Ok(Next::Nothing),
        }
    }
}

/// A room as it was at one cursor, and how much of it has been sent.
#[derive(Debug)]
pub(super) struct Snapshot {
    cursor: Cursor,
    cells: CellMap,
    marks: Vec<Mark>,
    pages_sent: u64,
    sent_through: Bound<Key>,
}

impl Snapshot {
    pub(super) fn new(cursor: Cursor, cells: CellMap, marks: Vec<Mark>) -> Self {
        Self { cursor, cells, marks, pages_sent: 0, sent_through: Bound::Unbounded }
    }

    fn next_page(&mut self, batch_bytes: usize) -> SnapshotPage {
        let mut rest = self.cells.range((self.sent_through.clone(), Bound::Unbounded)).peekable();
        let (mut cells, mut bytes) = (Vec::<Cell>::new(), 0);
        while let Some((key, held)) = rest.next_if(|_| cells.is_empty() || bytes < batch_bytes) {
            bytes += OVERHEAD_BYTES + key.as_str().len() + held.size;
            cells.push(Cell::clone(&held.cell));
        }
        let last = rest.peek().is_none();
        if let Some(cell) = cells.last() {
            self.sent_through = Bound::Excluded(cell.key.clone());
        }
        let marks = if last { std::mem::take(&mut self.marks) } else { Vec::new() };
        self.pages_sent += 1;
        SnapshotPage { cursor: self.cursor, index: self.pages_sent - 1, cells, last, marks }
    }
}
