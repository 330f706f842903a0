//! What passes between the **host** of a room, which has its store and its link, and its **guests**.
//!
//! A guest is a replica in memory, such as a browser's tab. Its confirmed cells are what the host shows, and its queue
//! has the saves that the host has not taken yet. The host takes each into its own queue under the guest's writer id,
//! so its operations keep their ids. One that no longer fits is made again by identity, as a draft would be.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use syncline_crdt::packing::{Reader, Writer};
use syncline_wire::native::{Cell, Prefixes, SaveId};
use syncline_wire::{Epoch, Key, Protobuf};

use crate::draft::MadeDelta;
use crate::storage_error::StorageError;
use crate::store::{Extent, Renames};
use crate::{Draft, Ticket};

/// A guest's save, or a draft that it keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    /// It has the guest's ticket.
    pub(crate) draft: Draft,
    /// `None` if it is only kept.
    pub(crate) save: Option<SaveId>,
    pub(crate) deltas: Vec<MadeDelta>,
    /// The generations of the cells that it edits, deletes or moves, where the hub has given them one.
    pub(crate) generations: Vec<(Key, Epoch)>,
    pub(crate) deadline: Option<u64>,
    pub(crate) ties: Vec<Tie>,
    /// What the host has made in place of earlier work, which this and the rest of its batch may still name.
    pub(crate) renames: Renames,
    /// The last deletion of the room that the guest had heard of.
    #[serde(default)]
    pub(crate) deleted_at: Epoch,
}

/// An earlier save, by its ticket at the host if it has one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Tie {
    Taken(Ticket),
    Untaken(Ticket),
}

/// What the host has made of one [`Work`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Taken {
    /// Its ticket at the guest.
    pub local: Ticket,
    /// Its ticket at the host, as a save or as a draft.
    pub ticket: Ticket,
    /// `None` if it is a save with the very operations that the guest has made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) renames: Option<Renames>,
}

/// How the host's cells have changed, or all of them.
#[derive(Debug, Default)]
pub(crate) struct News {
    pub(crate) is_whole: bool,
    /// Whether the host takes no more saves of the writers that it has seen.
    pub(crate) retires_writers: bool,
    /// The size of its queue and drafts.
    pub(crate) held_bytes: usize,
    /// Its extent and where the app may edit, if those are news.
    pub(crate) scope: Option<(Extent, Prefixes)>,
    /// See [`Room::deleted_at`](crate::Room::deleted_at).
    pub(crate) deleted_at: Epoch,
    pub(crate) cells: Vec<CellNews>,
}

#[derive(Debug)]
pub(crate) struct CellNews {
    pub(crate) content: Shown,
    /// Whether a save in the host's queue changes it.
    pub(crate) is_pending: bool,
    pub(crate) is_rollback: bool,
}

/// A generation or a revision of zero says that the hub has not given one yet.
#[derive(Debug)]
pub(crate) enum Shown {
    Gone(Key),
    Whole(Cell),
    /// A CRDT with only its further deltas.
    Edited(Cell),
}

impl Shown {
    pub(crate) fn key(&self) -> &Key {
        match self {
            Self::Gone(key) | Self::Whole(Cell { key, .. }) | Self::Edited(Cell { key, .. }) => key,
        }
    }
}

impl News {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Writer::default();
        bytes.byte(
            u8::from(self.is_whole)
                | u8::from(self.retires_writers) << 1
                | u8::from(self.scope.is_some()) << 2
                | u8::from(self.deleted_at > Epoch::ZERO) << 3,
        );
        bytes.number(self.held_bytes as u64);
        if self.deleted_at > Epoch::ZERO {
            bytes.number(self.deleted_at.get());
        }
        if let Some(scope) = &self.scope {
            bytes.bytes(&serde_json::to_vec(scope).expect("it has only lists of texts"));
        }
        for CellNews { content, is_pending, is_rollback } in &self.cells {
            let (form, body) = match content {
                Shown::Gone(key) => (0, key.as_str().into()),
                Shown::Whole(cell) => (1, cell.to_protobuf()),
                Shown::Edited(cell) => (2, cell.to_protobuf()),
            };
            bytes.byte(u8::from(*is_pending) | u8::from(*is_rollback) << 1 | form << 2);
            bytes.bytes(&body);
        }
        bytes.into_vec()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, StorageError> {
        Self::read(&mut Reader::new(bytes))
            .map_err(|cause| StorageError::Damaged(format!("the host's news: {cause}")))
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self, Box<dyn std::error::Error>> {
        let (flags, held_bytes, mut cells) =
            (bytes.byte()?, bytes.number()?.try_into()?, Vec::new());
        let deleted_at = Epoch::new(if flags & 8 > 0 { bytes.number()? } else { 0 });
        let scope = if flags & 4 > 0 { serde_json::from_slice(bytes.bytes()?)? } else { None };
        while !bytes.is_empty() {
            let (flags, body) = (bytes.byte()?, bytes.bytes()?);
            let cell = || Cell::from_own_protobuf(Bytes::copy_from_slice(body));
            let content = match flags >> 2 {
                0 => Shown::Gone(str::from_utf8(body)?.parse()?),
                1 => Shown::Whole(cell()?),
                _ => Shown::Edited(cell()?),
            };
            cells.push(CellNews { content, is_pending: flags & 1 > 0, is_rollback: flags & 2 > 0 });
        }
        Ok(Self {
            is_whole: flags & 1 > 0,
            retires_writers: flags & 2 > 0,
            held_bytes,
            scope,
            deleted_at,
            cells,
        })
    }
}
