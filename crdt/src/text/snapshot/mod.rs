//! The stored form of a text: ids in document order, column by column, and the visible text.
//!
//! Origins are left out. In RGA order, a character's origin is the nearest one before it with a
//! smaller id, so loading works them out again.

mod columns;
mod load;
mod marks;
mod save;

pub(super) use load::load;
pub(super) use save::{save, save_segments, segments};

use super::history::Deletion;
use super::{Direction, History, Span};
use crate::encoding::Format;
use crate::id::Id;

const fn format<const RICH: bool>() -> Format {
    if RICH { Format::RICH_TEXT_SNAPSHOT } else { Format::TEXT_SNAPSHOT }
}

/// Neighbouring characters with consecutive ids and the same fate.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    id: Id,
    len: u32,
    /// The first tick of the deletion that hid them, and its direction.
    deleted: Option<(Id, Direction)>,
    role: Role,
}

/// In a rich text, a handle and its character are brackets around what went before that character.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    /// Nothing else is stored of it.
    Handle,
    /// Its first character has the innermost open handle.
    Closing,
}

impl Segment {
    pub fn new(history: &History, span: Span, deletion: Option<Deletion>) -> Self {
        let deleted = deletion.map(|deletion| (deletion.id, deletion.direction));
        let role = match history.handles.runs.contains_key(&span.start.packed()) {
            true => Role::Closing,
            false if history.is_handle(span.start) => Role::Handle,
            false => Role::Plain,
        };
        Self { id: history.id(span.start), len: span.len, deleted, role }
    }
}
