//! A replica is the hub's state at its cursor, cut to its part, and no forbidden byte is sent.

use std::collections::BTreeMap;

use bytes::Bytes;
use syncline_replica::store::MemoryStore;
use syncline_replica::{CellValue, Room, State};
use syncline_wire::native::{Cursor, Envelope, RoomFrame};
use syncline_wire::{Codec, RoomName};

use super::{FOLDERS, OLD, PartsSimulation};
use crate::simulation::paging;
use crate::simulation::referee::{Broken, Promise};

/// Every key that there may be, with what the hub's disk has there.
pub(super) struct Cells(BTreeMap<String, Option<CellValue>>);

/// After each commit, in every history.
pub(super) type States = BTreeMap<(u64, [u8; 16]), Cells>;

pub(super) fn name_of(cursor: Cursor) -> (u64, [u8; 16]) {
    (cursor.epoch.get(), cursor.digest.0)
}

pub(super) fn keys() -> impl Iterator<Item = String> {
    FOLDERS.into_iter().flat_map(|folder| ["t", "v0", "v1"].map(|name| format!("{folder}{name}")))
}

impl Cells {
    pub(super) fn of(store: &MemoryStore, room: &RoomName) -> Self {
        let stored = store.load_hub(room).expect("it was stored");
        Self(keys().map(|key| (key.clone(), stored.get(&key))).collect())
    }

    fn compare(
        &self,
        room: &Room,
        is_held: impl Fn(&str) -> bool,
        device: usize,
    ) -> Result<(), Broken> {
        self.0.iter().try_for_each(|(key, cell)| {
            let (shown, wanted) = (room.get(key), cell.clone().filter(|_| is_held(key)));
            let differs = format_args!("device{device} has {shown:?} at {key}, and not {wanted:?}");
            Promise::MatchesModel.require(shown == wanted, differs)
        })
    }
}

impl PartsSimulation {
    pub(super) fn shown(&self, device: usize) -> &Room {
        self.devices[device].replica.room(&self.room).expect("it is open")
    }

    pub(super) fn check_frame(&mut self, device: usize, frame: &Bytes) -> Result<(), Broken> {
        if self.has_past {
            self.check_tokens_sent(device, frame)?;
        }
        let Some(link) = &self.devices[device].link else { return Ok(()) };
        let sent = match Codec::Protobuf.decode(frame.clone()) {
            Ok(Envelope::Room { frame, .. }) => frame,
            _ => return Ok(()),
        };
        // A digest or an id may spell a key too, but they are printed as numbers.
        let has = |text: &str| {
            frame.windows(text.len()).any(|bytes| bytes == text.as_bytes())
                && format!("{sent:?}").contains(text)
        };
        self.tally.excerpts += u64::from(matches!(sent, RoomFrame::Excerpt(_)));
        self.tally.windows +=
            u64::from(matches!(&sent, RoomFrame::SnapshotPage(it) if paging::moves_on(it)));
        self.tally.widenings +=
            u64::from(matches!(&sent, RoomFrame::SnapshotPage(it) if it.continues && it.last));
        // These quote the keys that an author has named, or the prefixes of its rights.
        let is_refusal = matches!(sent, RoomFrame::Outcomes(_) | RoomFrame::Readable(_));
        let key = keys().find(|key| !link.readable.covers(key) && !is_refusal && has(key));
        let is_closed = |folder: &str| {
            ["v0", "v1"].iter().all(|name| !link.readable.covers(&format!("{folder}{name}")))
        };
        let value = FOLDERS.map(|folder| (is_closed(folder), format!("<{folder}>")));
        let leak = key.or(value
            .into_iter()
            .find(|(is_closed, value)| *is_closed && has(value))
            .map(|it| it.1));
        Promise::DefaultDeny
            .require(leak.is_none(), format_args!("device{device} is sent {leak:?} in {sent:?}"))
    }

    /// All of the device is on its disk.
    pub(super) fn check_exact(&self, device: usize) -> Result<(), Broken> {
        let room = self.shown(device);
        match self.states.get(&name_of(room.stored_head().cursor)) {
            Some(cells) if room.pending() == 0 => {
                cells.compare(room, |key| room.is_synced(key), device)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_ending(&mut self, device: usize) -> Result<(), Broken> {
        let status = self.devices[device].replica.status();
        Promise::Settles.require(
            status.state == State::Synced,
            format_args!("device{device} ends as {status:?}"),
        )?;
        // What counts is what is on the disk.
        self.crash_device(device);
        self.tally.crashes -= 1;
        let (cells, room) = (Cells::of(&self.store, &self.room), self.shown(device));
        let part =
            room.selection().intersection(&self.devices[device].access.rights.readable(&self.room));
        cells.compare(room, |key| part.covers(key), device)?;
        let is_told = device == OLD || keys().all(|key| room.is_synced(&key) == part.covers(&key));
        Promise::TruthfulStatus
            .require(is_told, format_args!("device{device} is wrong about what is synced"))?;
        for (ticket, (key, word)) in &self.devices[device].saves {
            let text = if let Some(CellValue::Text(text)) = &cells.0[key] { &**text } else { "" };
            let ends = text.matches(&**word).count() + usize::from(room.draft(*ticket).is_some());
            Promise::NothingLost
                .require(ends > 0, format_args!("{word} of device{device} has vanished"))?;
            Promise::ExactlyOnce
                .require(ends < 2, format_args!("{word} of device{device} has ended twice"))?;
        }
        Ok(())
    }
}
