//! Reading a plane, directly or for a derived view.

use std::ops::Bound;

use syncline_wire::plain::Payload;
use syncline_wire::{Key, NodeId};

use super::{Cell, CrdtPlane};
use crate::derived::{Reader, Touch};

pub(super) fn inline(state: &Payload) -> Option<&[u8]> {
    if let Payload::Inline(bytes) = state { Some(bytes) } else { None }
}

impl CrdtPlane {
    /// The winning state of a cell.
    pub fn get(&self, key: &str) -> Option<&Payload> {
        self.keyed.get(key)?.winner().map(|op| &op.state)
    }

    /// The same, if it came in the frame.
    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        inline(self.get(key)?)
    }

    /// The winning state of a cell that has no key.
    pub fn get_unkeyed(&self, node: NodeId) -> Option<&Payload> {
        self.unkeyed.get(&node)?.winner().map(|op| &op.state)
    }

    /// The cells whose keys start with `prefix`, in key order.
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = (&Key, &Payload)> {
        self.cells(prefix).filter_map(|(key, cell)| Some((key, &cell.winner()?.state)))
    }

    pub(super) fn cells(&self, prefix: &str) -> impl Iterator<Item = (&Key, &Cell)> {
        let from = self.keyed.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.as_str().starts_with(prefix))
    }
}

impl<'a> Reader<'a, CrdtPlane> {
    /// See [`CrdtPlane::get`].
    pub fn get(&self, key: &str) -> Option<&'a Payload> {
        self.note(Touch::Key(key)).get(key)
    }

    /// See [`CrdtPlane::bytes`].
    pub fn bytes(&self, key: &str) -> Option<&'a [u8]> {
        self.note(Touch::Key(key)).bytes(key)
    }

    /// See [`CrdtPlane::get_unkeyed`].
    pub fn get_unkeyed(&self, node: NodeId) -> Option<&'a Payload> {
        self.note(Touch::Node(node)).get_unkeyed(node)
    }

    /// See [`CrdtPlane::scan`].
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = (&'a Key, &'a Payload)> {
        self.note_prefix(prefix).scan(prefix)
    }
}
