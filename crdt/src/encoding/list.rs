//! Deltas that are a list of parts, and snapshots that are such a list compressed.

use super::{Format, Reader, Writer, ensure, read_block, seal, write_block};
use crate::id::Id;
use crate::{DecodeError, Element};

/// Something with an encoding inside a delta.
pub(crate) trait Part: Sized {
    fn write(&self, writer: &mut Writer);
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
}

impl<P: Part> Part for Vec<P> {
    fn write(&self, writer: &mut Writer) {
        writer.count(self.len());
        self.iter().for_each(|part| part.write(writer));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        (0..reader.count()?).map(|_| P::read(reader)).collect()
    }
}

impl<P: Part> Part for Option<P> {
    fn write(&self, writer: &mut Writer) {
        writer.byte(self.is_some().into());
        self.iter().for_each(|part| part.write(writer));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let flag = reader.byte()?;
        ensure(flag <= 1, "a flag is neither 0 nor 1")?;
        (flag == 1).then(|| P::read(reader)).transpose()
    }
}

impl Part for Id {
    fn write(&self, writer: &mut Writer) {
        writer.peer(self.peer);
        writer.number(self.counter);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (peer, counter) = (reader.peer()?, reader.number()?);
        ensure(counter > 0, "counters start at 1")?;
        Ok(Self::new(counter, peer))
    }
}

impl Writer {
    pub(crate) fn element(&mut self, element: &impl Element) {
        self.bytes(&element.to_bytes());
    }

    /// An operation's id, and the counter of its author's operation before it.
    pub(crate) fn link(&mut self, id: Id, previous: u64) {
        id.write(self);
        self.number(id.counter - previous);
    }
}

impl Reader<'_> {
    pub(crate) fn element<T: Element>(&mut self) -> Result<T, DecodeError> {
        T::from_bytes(self.bytes()?).ok_or(DecodeError::BadData("a value is of another type"))
    }

    pub(crate) fn link(&mut self) -> Result<(Id, u64), DecodeError> {
        let (id, ticks) = (Id::read(self)?, self.number()?);
        ensure((1..=id.counter).contains(&ticks), "a counter is out of range")?;
        Ok((id, id.counter - ticks))
    }
}

impl Format {
    pub fn encode(&self, part: &impl Part) -> Vec<u8> {
        let mut writer = self.writer();
        part.write(&mut writer);
        writer.into_vec()
    }

    pub fn decode<P: Part>(&self, bytes: &[u8]) -> Result<P, DecodeError> {
        read_all(self.reader(bytes)?)
    }

    pub fn save(&self, part: &impl Part) -> Vec<u8> {
        let mut block = Writer::default();
        part.write(&mut block);
        self.seal_block(&block)
    }

    /// The same for a list of parts that are made one at a time.
    pub fn save_each(&self, parts: impl ExactSizeIterator<Item: Part>) -> Vec<u8> {
        let mut block = Writer::default();
        block.count(parts.len());
        parts.for_each(|part| part.write(&mut block));
        self.seal_block(&block)
    }

    fn seal_block(&self, block: &Writer) -> Vec<u8> {
        let mut writer = self.writer();
        write_block(&mut writer, block.as_slice());
        seal(writer)
    }

    pub fn load<P: Part>(&self, bytes: &[u8]) -> Result<P, DecodeError> {
        let mut reader = self.sealed_reader(bytes)?;
        let block = read_block(&mut reader)?;
        reader.finish()?;
        read_all(Reader::new(&block))
    }
}

fn read_all<P: Part>(mut reader: Reader<'_>) -> Result<P, DecodeError> {
    let part = P::read(&mut reader)?;
    reader.finish()?;
    Ok(part)
}

pub(crate) const INCOHERENT: DecodeError =
    DecodeError::BadData("a snapshot lacks what it builds on");

/// Implements [`Delta`](crate::Delta) for a struct whose one field is a `Vec` of parts, each with
/// an `author` method.
macro_rules! list_delta {
    ($name:ident$(<$($param:ident),*>)?, $format:expr) => {
        impl$(<$($param),*>)? Default for $name$(<$($param),*>)? {
            fn default() -> Self {
                Self(Vec::new())
            }
        }

        impl$(<$($param: $crate::Element),*>)? $crate::Delta for $name$(<$($param),*>)? {
            fn encode(&self) -> Vec<u8> {
                $format.encode(&self.0)
            }

            fn decode(bytes: &[u8]) -> Result<Self, $crate::DecodeError> {
                $format.decode(bytes).map(Self)
            }

            fn is_empty(&self) -> bool {
                self.0.is_empty()
            }

            fn append(&mut self, later: Self) {
                self.0.extend(later.0);
            }

            fn is_by(&self, peer: $crate::PeerId) -> bool {
                self.0.iter().all(|part| part.author() == Some(peer))
            }
        }
    };
}
pub(crate) use list_delta;
