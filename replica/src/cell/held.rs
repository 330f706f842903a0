//! A confirmed cell, as it is read where it lies.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Cell, Content, CrdtKind, Json, Value};
use syncline_wire::{Epoch, Key};

use crate::CellKind;
use crate::limits::OVERHEAD_BYTES;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Held<'a> {
    pub(crate) key: &'a Key,
    pub(crate) generation: Epoch,
    pub(crate) revision: Epoch,
    /// The bytes of its content.
    pub(crate) size: usize,
    pub(super) form: Form<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Form<'a> {
    Json(&'a str),
    Whole(&'a Arc<Cell>),
}

pub(super) fn content_size(content: &Content) -> usize {
    match content {
        Content::Value(value) => value.size(),
        Content::Crdt { state, deltas, .. } => {
            state.len() + deltas.iter().map(Bytes::len).sum::<usize>()
        }
    }
}

/// The size of a cell, as the limits count it.
pub(crate) fn footprint(cell: &Cell) -> usize {
    OVERHEAD_BYTES + cell.key.as_str().len() + content_size(&cell.content)
}

impl<'a> Held<'a> {
    pub(crate) fn footprint(self) -> usize {
        OVERHEAD_BYTES + self.key.as_str().len() + self.size
    }

    /// The cell, unless it is a small JSON value.
    pub(crate) fn whole(self) -> Option<&'a Arc<Cell>> {
        if let Form::Whole(cell) = self.form { Some(cell) } else { None }
    }

    pub(crate) fn kind(self) -> CellKind {
        self.crdt_kind().map_or(CellKind::Value, CellKind::Crdt)
    }

    pub(crate) fn crdt_kind(self) -> Option<CrdtKind> {
        if let Content::Crdt { kind, .. } = self.whole()?.content { Some(kind) } else { None }
    }

    pub(crate) fn content(self) -> Cow<'a, Content> {
        match self.form {
            Form::Json(json) => Cow::Owned(Content::Value(Value::Json(Json::from_own(json)))),
            Form::Whole(cell) => Cow::Borrowed(&cell.content),
        }
    }

    pub(crate) fn to_cell(self) -> Cell {
        let Self { generation, revision, .. } = self;
        Cell { key: self.key.clone(), generation, revision, content: self.content().into_owned() }
    }

    pub(crate) fn shared(self) -> Arc<Cell> {
        self.whole().map_or_else(|| Arc::new(self.to_cell()), Arc::clone)
    }
}
