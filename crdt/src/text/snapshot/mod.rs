//! The stored form of a text: ids in document order, column by column, and the visible text.
//!
//! Origins are left out. In RGA order, a character's origin is the nearest one before it with a
//! smaller id, so loading works them out again.

mod columns;
mod load;
mod save;

pub(super) use load::load;
pub(super) use save::{save, save_segments, segments};

use super::history::Deletion;
use super::{Direction, History, Span};
use crate::id::Id;

/// Neighbouring characters with consecutive ids and the same fate.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    id: Id,
    len: u32,
    /// The first tick of the deletion that hid them, and its direction.
    deleted: Option<(Id, Direction)>,
}

impl Segment {
    pub fn new(history: &History, span: Span, deletion: Option<Deletion>) -> Self {
        let deleted = deletion.map(|deletion| (deletion.id, deletion.direction));
        Self { id: history.id(span.start), len: span.len, deleted }
    }
}
