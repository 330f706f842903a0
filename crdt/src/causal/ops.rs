//! Operations that replace earlier ones, and their encoding.

use smallvec::SmallVec;

use crate::encoding::{Format, Reader, Writer, ensure};
use crate::id::Id;
use crate::{DecodeError, Element, PeerId};

/// What an operation does, beside superseding others.
pub(crate) trait Change: Sized + Clone {
    fn write(&self, writer: &mut Writer);
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
}

pub(crate) fn read_element<T: Element>(reader: &mut Reader<'_>) -> Result<T, DecodeError> {
    T::from_bytes(reader.bytes()?).ok_or(DecodeError::BadData("a value is of another type"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Op<C> {
    pub id: Id,
    /// The counter of the author's operation before this one, or 0.
    pub previous: u64,
    /// The operations that were in force where this one was made, and that it ends.
    pub supersedes: SmallVec<[Id; 1]>,
    pub change: C,
}

pub(crate) fn encode<C: Change>(format: &Format, ops: &[Op<C>]) -> Vec<u8> {
    let mut writer = format.writer();
    writer.count(ops.len());
    for op in ops {
        op.id.write(&mut writer);
        writer.number(op.id.counter - op.previous);
        writer.count(op.supersedes.len());
        op.supersedes.iter().for_each(|id| id.write(&mut writer));
        op.change.write(&mut writer);
    }
    writer.into_vec()
}

pub(crate) fn decode<C: Change>(format: &Format, bytes: &[u8]) -> Result<Vec<Op<C>>, DecodeError> {
    let mut reader = format.reader(bytes)?;
    let ops = (0..reader.count()?).map(|_| read_op(&mut reader)).collect::<Result<_, _>>()?;
    reader.finish()?;
    Ok(ops)
}

fn read_op<C: Change>(reader: &mut Reader<'_>) -> Result<Op<C>, DecodeError> {
    let (id, ticks) = (Id::read(reader)?, reader.number()?);
    ensure((1..=id.counter).contains(&ticks), "a counter is out of range")?;
    let supersedes = (0..reader.count()?).map(|_| Id::read(reader)).collect::<Result<_, _>>()?;
    Ok(Op { id, previous: id.counter - ticks, supersedes, change: C::read(reader)? })
}

impl Id {
    pub fn write(self, writer: &mut Writer) {
        writer.peer(self.peer);
        writer.number(self.counter);
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (peer, counter): (PeerId, u64) = (reader.peer()?, reader.number()?);
        ensure(counter > 0, "counters start at 1")?;
        Ok(Self::new(counter, peer))
    }
}

/// Implements [`Delta`](crate::Delta) for a struct whose one field is `Vec<Op<_>>`.
macro_rules! delta_of_ops {
    ($name:ident, $format:expr) => {
        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(Vec::new())
            }
        }

        impl<T: $crate::Element> $crate::Delta for $name<T> {
            fn encode(&self) -> Vec<u8> {
                $crate::causal::ops::encode(&$format, &self.0)
            }

            fn decode(bytes: &[u8]) -> Result<Self, $crate::DecodeError> {
                $crate::causal::ops::decode(&$format, bytes).map(Self)
            }

            fn is_empty(&self) -> bool {
                self.0.is_empty()
            }

            fn append(&mut self, later: Self) {
                self.0.extend(later.0);
            }

            fn is_by(&self, peer: $crate::PeerId) -> bool {
                self.0.iter().all(|op| op.id.peer == peer)
            }
        }
    };
}
pub(crate) use delta_of_ops;
