//! The operations of a sequence.

use crate::encoding::{Format, Part, Reader, Writer, ensure, list_delta};
use crate::id::Id;
use crate::{DecodeError, Element, PeerId};

/// Edits of a [`Sequence`](super::Sequence).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SequenceDelta<T>(pub(super) Vec<Op<T>>);

list_delta!(SequenceDelta<T>, Format::SEQUENCE_DELTA);

impl<T> SequenceDelta<T> {
    /// Its highest counter, which a receiver's clock moves up to.
    pub fn last_counter(&self) -> u64 {
        self.0.iter().map(|op| op.id.counter).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Op<T> {
    pub id: Id,
    /// The counter of the author's operation before this one, or 0.
    pub previous: u64,
    pub action: Action,
    /// For an insertion or a replacement, until it is superseded.
    pub value: Option<T>,
    /// What superseded the value. A receiver needs that too, or it would lack the item.
    pub superseded_by: Option<Id>,
}

/// An item is named by its insertion. An origin is the insertion or move that made the slot before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Insert { origin: Option<Id> },
    Move { item: Id, origin: Option<Id> },
    Replace { item: Id },
    Remove { item: Id },
}

impl Action {
    pub fn item(self) -> Option<Id> {
        match self {
            Self::Insert { .. } => None,
            Self::Move { item, .. } | Self::Replace { item } | Self::Remove { item } => Some(item),
        }
    }

    /// `None` if it makes no slot.
    pub fn origin(self) -> Option<Option<Id>> {
        match self {
            Self::Insert { origin } | Self::Move { origin, .. } => Some(origin),
            Self::Replace { .. } | Self::Remove { .. } => None,
        }
    }
}

impl<T> Op<T> {
    pub fn author(&self) -> Option<PeerId> {
        Some(self.id.peer)
    }
}

impl<T: Element> Part for Op<T> {
    fn write(&self, writer: &mut Writer) {
        let kind = match self.action {
            Action::Insert { .. } => 0,
            Action::Replace { .. } => 2,
            Action::Move { .. } => 4,
            Action::Remove { .. } => 6,
        };
        writer.byte(kind | u8::from(self.value.is_some()));
        writer.link(self.id, self.previous);
        self.action.item().iter().for_each(|item| item.write(writer));
        self.action.origin().iter().for_each(|origin| origin.write(writer));
        match &self.value {
            Some(value) => writer.element(value),
            None => self.superseded_by.write(writer),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (kind, (id, previous)) = (reader.byte()?, reader.link()?);
        let action = match kind {
            0 | 1 => Action::Insert { origin: Part::read(reader)? },
            2 | 3 => Action::Replace { item: Part::read(reader)? },
            4 => Action::Move { item: Part::read(reader)?, origin: Part::read(reader)? },
            6 => Action::Remove { item: Part::read(reader)? },
            _ => return Err(DecodeError::BadData("an operation is unknown")),
        };
        let mut bases = action.item().into_iter().chain(action.origin().flatten());
        ensure(bases.all(|base| base.counter < id.counter), "an operation comes before its base")?;
        let value = (kind & 1 == 1).then(|| reader.element()).transpose()?;
        let superseded_by = if value.is_some() { None } else { Part::read(reader)? };
        Ok(Self { id, previous, action, value, superseded_by })
    }
}
