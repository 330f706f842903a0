//! A cell in the form in which it is read and edited. A CRDT is decoded when it is first needed so.

use std::sync::{Arc, OnceLock};

use syncline_crdt::PeerId;
use syncline_wire::native::{Cell, Content, Value};
use syncline_wire::{Epoch, Key};

use super::held::{Held, footprint};
use super::kind::CrdtError;
use super::value::{CellKind, CellValue};
use crate::cell::Live;

/// A CRDT with no more bytes, or no more operations, decodes quickly, and takes far more memory decoded.
const SMALL_BYTES: usize = 2048;
const SMALL_CLOCK: u64 = 512;

#[derive(Debug)]
pub(crate) enum Visible {
    Value(Value),
    Crdt(Live),
    Stored(Stored),
}

/// An encoded CRDT.
#[derive(Debug)]
pub(crate) struct Stored {
    cell: Arc<Cell>,
    peer: PeerId,
    /// What its clock was when it was last decoded.
    clock: u64,
    /// It holds nothing if the cell is unreadable.
    decoded: OnceLock<Option<Box<Live>>>,
}

impl Stored {
    fn decode(&self) -> Option<Live> {
        let Content::Crdt { kind, state, deltas } = &self.cell.content else { return None };
        let mut live = Live::restore(*kind, self.peer, state, deltas).ok()?;
        live.advance_clock(self.clock);
        Some(live)
    }
}

impl Visible {
    /// Decodes a stored cell, in which local edits are by `peer`.
    pub(crate) fn decode(content: &Content, peer: PeerId) -> Result<Self, CrdtError> {
        Ok(match content {
            Content::Value(value) => Self::Value(value.clone()),
            Content::Crdt { kind, state, deltas } => {
                Self::Crdt(Live::restore(*kind, peer, state, deltas)?)
            }
        })
    }

    /// The same, but not yet.
    pub(crate) fn stored(held: Held<'_>, peer: PeerId) -> Self {
        match &*held.content() {
            Content::Value(value) => Self::Value(value.clone()),
            Content::Crdt { .. } => Self::Stored(Stored {
                cell: held.shared(),
                peer,
                clock: 0,
                decoded: OnceLock::new(),
            }),
        }
    }

    /// The same for a cell that is only to be read.
    pub(crate) fn to_read(cell: Arc<Cell>) -> Self {
        match &cell.content {
            Content::Value(value) => Self::Value(value.clone()),
            Content::Crdt { .. } => Self::Stored(Stored {
                cell,
                peer: Live::READER,
                clock: 0,
                decoded: OnceLock::new(),
            }),
        }
    }

    pub(crate) fn is_slow_to_decode(cell: &Cell) -> bool {
        matches!(cell.content, Content::Crdt { .. }) && footprint(cell) > SMALL_BYTES
    }

    /// What a stored cell shows.
    pub(crate) fn value_of(content: &Content) -> Result<CellValue, CrdtError> {
        Ok(match content {
            Content::Value(value) => value.clone().into(),
            Content::Crdt { kind, state, deltas } => {
                Live::restore(*kind, Live::READER, state, deltas)?.value()
            }
        })
    }

    pub(crate) fn kind(&self) -> CellKind {
        match self {
            Self::Value(_) => CellKind::Value,
            Self::Crdt(live) => CellKind::Crdt(live.kind()),
            Self::Stored(stored) => CellKind::of(&stored.cell.content),
        }
    }

    /// `None` if it is unreadable.
    pub(crate) fn value(&self) -> Option<CellValue> {
        match self {
            Self::Value(value) => Some(value.clone().into()),
            Self::Stored(stored)
                if stored.decoded.get().is_none() && footprint(&stored.cell) <= SMALL_BYTES =>
            {
                stored.decode().map(|live| live.value())
            }
            _ => self.crdt().map(Live::value),
        }
    }

    pub(crate) fn crdt(&self) -> Option<&Live> {
        match self {
            Self::Value(_) => None,
            Self::Crdt(live) => Some(live),
            Self::Stored(stored) => {
                stored.decoded.get_or_init(|| stored.decode().map(Box::new)).as_deref()
            }
        }
    }

    pub(crate) fn live(&mut self) -> Option<&mut Live> {
        if let Self::Stored(stored) = self {
            *self = Self::Crdt(
                stored.decoded.take().flatten().map(|live| *live).or_else(|| stored.decode())?,
            );
        }
        if let Self::Crdt(live) = self { Some(live) } else { None }
    }

    /// For a CRDT: a counter that no local operation has passed.
    pub(crate) fn clock(&self) -> Option<u64> {
        match self {
            Self::Value(_) => None,
            Self::Crdt(live) => Some(live.clock()),
            Self::Stored(stored) => Some(stored.clock),
        }
    }

    /// Has local edits be by another peer.
    pub(crate) fn edit_as(&mut self, peer: PeerId) {
        match self {
            Self::Value(_) => {}
            Self::Crdt(live) => *live = live.fork(peer),
            Self::Stored(stored) => {
                (stored.peer, stored.clock, stored.decoded) = (peer, 0, OnceLock::new())
            }
        }
    }

    /// `stored` is the same cell, if that is to be had without encoding it.
    pub(crate) fn encode_if_small(&mut self, key: &Key, stored: Option<&Arc<Cell>>) {
        let Self::Crdt(live) = self else { return };
        let cell = match stored {
            Some(cell) if footprint(cell) <= SMALL_BYTES => Arc::clone(cell),
            None if live.clock() <= SMALL_CLOCK => {
                let content = Content::Crdt {
                    kind: live.kind(),
                    state: live.encode().into_boxed_slice().into(),
                    deltas: Vec::new(),
                };
                Arc::new(Cell {
                    key: key.clone(),
                    generation: Epoch::ZERO,
                    revision: Epoch::ZERO,
                    content,
                })
            }
            _ => return,
        };
        *self = Self::Stored(Stored {
            cell,
            peer: live.peer(),
            clock: live.clock(),
            decoded: OnceLock::new(),
        });
    }
}
