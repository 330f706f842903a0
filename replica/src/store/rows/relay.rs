//! A hub's commit as one string of bytes, for the other hubs on its store: a line of JSON, and then the
//! log's frames and the cells. It is kept only briefly, so its form may change with the store's version.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use syncline_wire::native::{Cell, Cursor, SaveId};
use syncline_wire::{Epoch, IdempotencyKey, Key, Protobuf, RoomName};

use super::{Damage, Row, labelled, to_json};
use crate::Principal;
use crate::history::Index;
use crate::store::{
    CellWrite, Decision, Edition, HistoryWrites, HubCommit, KeyedVerdict, LogSegment, StorageError,
    Term, WriterMark,
};

#[derive(Serialize, Deserialize)]
struct Label {
    room: RoomName,
    base: Edition,
    horizon: Cursor,
    trims: bool,
    cursor: Cursor,
    log: Vec<(Epoch, Cursor, usize)>,
    cells: Vec<Write>,
    cell_bytes: usize,
    marks: Vec<WriterMark>,
    decisions: Vec<Decision>,
    forgotten: Vec<SaveId>,
    forgotten_keys: Vec<(Principal, IdempotencyKey)>,
    keyed: Vec<KeyedVerdict>,
    terms: Vec<Term>,
    index: Option<Arc<Index>>,
}

/// The last number is the length of the cell.
#[derive(Serialize, Deserialize)]
enum Write {
    Replace(usize),
    Append(usize, usize),
    Remove(Key),
}

impl HubCommit {
    /// Encodes it, for a shared store to pass on as [news](crate::store::News). One that erases is not passed on, so the other hubs load its room again.
    #[doc(hidden)]
    pub fn encode(&self) -> Vec<u8> {
        if self.history.erases {
            return Vec::new();
        }
        let mut rest = Vec::new();
        let mut add = |bytes: &[u8]| {
            rest.extend_from_slice(bytes);
            bytes.len()
        };
        let label = Label {
            room: self.room.clone(),
            base: self.base,
            horizon: self.horizon,
            trims: self.trims,
            cursor: self.cursor,
            log: self.log.iter().map(|it| (it.base_epoch, it.cursor, add(&it.frame))).collect(),
            cells: Vec::from_iter(self.cells.iter().map(|write| match write {
                CellWrite::Replace(cell) | CellWrite::Put(cell) => {
                    Write::Replace(add(&cell.to_protobuf()))
                }
                CellWrite::Append { after, part } => {
                    Write::Append(*after, add(&part.to_protobuf()))
                }
                CellWrite::Remove(key) => Write::Remove(key.clone()),
                CellWrite::Fill(_) => unreachable!("only a replica installs a snapshot"),
            })),
            cell_bytes: self.cell_bytes,
            marks: self.marks.clone(),
            decisions: self.decisions.clone(),
            forgotten: self.forgotten.clone(),
            forgotten_keys: self.forgotten_keys.clone(),
            keyed: self.keyed.clone(),
            terms: self.terms.clone(),
            index: self.history.index.clone(),
        };
        labelled(to_json(&label), &rest)
    }

    /// Reads what [`encode`](Self::encode) wrote.
    #[doc(hidden)]
    pub fn decode(bytes: &[u8]) -> Result<Self, StorageError> {
        Ok(decode(bytes)?)
    }
}

fn decode(bytes: &[u8]) -> Result<HubCommit, Damage> {
    let mut row = Row { kind: 0, part: 0, body: Bytes::copy_from_slice(bytes) };
    let label: Label = row.take_label()?;
    let mut rest = &*row.body;
    // Copied, because each part would otherwise keep all the others alive.
    let mut take = |length| {
        rest.split_off(..length).map(Bytes::copy_from_slice).ok_or("a commit is cut short")
    };
    let mut log = Vec::new();
    for (base_epoch, cursor, length) in label.log {
        log.push(LogSegment { base_epoch, cursor, frame: take(length)? });
    }
    let mut cells = Vec::new();
    for write in label.cells {
        cells.push(match write {
            Write::Replace(length) => {
                CellWrite::Replace(Cell::from_own_protobuf(take(length)?)?.into())
            }
            Write::Append(after, length) => {
                CellWrite::Append { after, part: Cell::from_own_protobuf(take(length)?)? }
            }
            Write::Remove(key) => CellWrite::Remove(key),
        });
    }
    Ok(HubCommit {
        room: label.room,
        base: label.base,
        horizon: label.horizon,
        trims: label.trims,
        cursor: label.cursor,
        log,
        cells,
        cell_bytes: label.cell_bytes,
        marks: label.marks,
        decisions: label.decisions,
        forgotten: label.forgotten,
        forgotten_keys: label.forgotten_keys,
        keyed: label.keyed,
        terms: label.terms,
        history: HistoryWrites { index: label.index, ..HistoryWrites::default() },
    })
}
