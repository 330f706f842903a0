//! What the syncer needs of a room.

use std::io::Read;
use std::time::Duration;

use syncline_replica::{CellValue, EditError, Room, Ticket, Transaction};
use syncline_wire::native::Blob;
use syncline_wire::{Epoch, Key};

use super::index::Entry;
use super::version::{Version, content_of};
use super::{FileError, names};
use crate::Error;

pub(super) trait Cells {
    fn read<T>(&self, read: impl FnOnce(&Room) -> T) -> T;
    fn edit(
        &mut self,
        expires_in: Option<Duration>,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Ticket, Error>;
    fn discard(&mut self, draft: Ticket) -> Result<(), Error>;
    /// Waits until the replica's disk has all that was read or saved so far.
    fn flush(&mut self) -> Result<(), Error>;
    /// Whether a save may name a file's blob now. If not, a later pass gets its key when it may.
    fn offer(&mut self, key: &Key, blob: Blob) -> Result<bool, FileError>;
    /// Whether the replica has a cell's blob now. If not, a later pass gets its key when it has.
    fn fetch(&mut self, key: &Key, blob: Blob) -> Result<bool, FileError>;
    fn open(&mut self, blob: Blob) -> Result<Box<dyn Read>, FileError>;
}

/// A file's cells, as they were at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub(super) version: Option<Version>,
    pub(super) revision: Option<Epoch>,
    pub(super) is_text: bool,
    /// Whether the cell of the executable bit is there, which it can be without the file's.
    pub(super) is_marked: bool,
}

/// What a cell holds, unless it is of a kind that no file is.
pub(super) fn content(value: &CellValue) -> Option<Blob> {
    match value {
        CellValue::Text(text) => Some(content_of(text.as_bytes())),
        CellValue::Blob(blob) => Some(*blob),
        _ => None,
    }
}

pub(super) fn is_marked(room: &Room, key: &Key) -> bool {
    names::marker(key).is_some_and(|marker| room.contains(marker.as_str()))
}

/// Whether the room shows something other than what the hub has confirmed of a file.
pub(super) fn is_unsure(room: &Room, key: &Key, entry: &Entry) -> bool {
    room.is_pending(key)
        || !room.held().covers(key.as_str())
        || names::marker(key).is_some_and(|marker| room.is_pending(&marker))
        || entry.sent.and_then(|sent| sent.ticket).is_some_and(|ticket| room.is_queued(ticket))
        // A room that is loading, or was taken away, has cells that it does not show.
        || (entry.base.is_some() && !room.is_ready())
}

impl Cell {
    pub(super) fn read(room: &Room, key: &Key) -> Result<Self, FileError> {
        let (value, is_marked) = (room.get(key.as_str()), is_marked(room, key));
        let content = value.as_ref().map(|value| content(value).ok_or(FileError::OtherKind));
        Ok(Self {
            version: content
                .transpose()?
                .map(|content| Version { content, is_executable: is_marked }),
            revision: room.revision(key.as_str()),
            is_text: matches!(value, Some(CellValue::Text(_))),
            is_marked,
        })
    }

    pub(super) fn content(&self) -> Option<Blob> {
        self.version.map(|version| version.content)
    }

    /// Its text, if it is one. It is an error if the cell has changed since.
    pub(super) fn text(&self, cells: &impl Cells, key: &Key) -> Result<Option<String>, FileError> {
        match self.is_text.then(|| cells.read(|room| room.get(key.as_str()))) {
            None => Ok(None),
            Some(Some(CellValue::Text(text)))
                if Some(content_of(text.as_bytes())) == self.content() =>
            {
                Ok(Some(text))
            }
            Some(_) => Err(FileError::Busy),
        }
    }
}
