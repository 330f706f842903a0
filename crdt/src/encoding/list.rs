//! Deltas that are a list of parts, and snapshots that are such a list compressed.

use super::{Format, Reader, Writer, ensure, read_block, seal, write_block};
use crate::id::{Anchor, Id};
use crate::{DecodeError, Element, JsonValue};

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

    /// What the operation `by` names, which is older.
    pub(crate) fn anchor(&mut self, by: Id, anchor: Anchor) {
        let Some(id) = anchor.id() else { return self.byte(0) };
        let is_foreign = id.peer != by.peer;
        self.byte(1 + u8::from(anchor == Anchor::Before(id)) + 2 * u8::from(is_foreign));
        if is_foreign {
            self.peer(id.peer);
        }
        self.number(by.counter - id.counter);
    }

    /// As text, in which a room finds the names of blobs.
    pub(crate) fn json(&mut self, value: &JsonValue) {
        match value {
            JsonValue::Number(number) => self.bytes(number.as_str().as_bytes()),
            _ => self.bytes(&serde_json::to_vec(value).expect("its keys are strings")),
        }
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn anchor(&mut self, by: Id) -> Result<Anchor, DecodeError> {
        let (side, peer) = match self.byte()? {
            0 => return Ok(Anchor::Edge),
            side @ 1..=2 => (side, by.peer),
            side @ 3..=4 => (side, self.peer()?),
            _ => return Err(DecodeError::BadData("an anchor is unknown")),
        };
        let age = self.number()?;
        ensure((1..by.counter).contains(&age), "a counter is out of range")?;
        let id = Id::new(by.counter - age, peer);
        Ok(if side % 2 == 1 { Anchor::After(id) } else { Anchor::Before(id) })
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, DecodeError> {
        str::from_utf8(self.bytes()?).map_err(|_| DecodeError::BadData("text is not UTF-8"))
    }

    pub(crate) fn json(&mut self, levels: usize) -> Result<JsonValue, DecodeError> {
        JsonValue::parse(self.text()?, levels)
            .map_err(|_| DecodeError::BadData("a value is not JSON, or nests too deeply"))
    }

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

    pub fn seal_block(&self, block: &Writer) -> Vec<u8> {
        let mut writer = self.writer();
        write_block(&mut writer, block.as_slice());
        seal(writer)
    }

    pub fn open_block(&self, bytes: &[u8]) -> Result<Vec<u8>, DecodeError> {
        let mut reader = self.sealed_reader(bytes)?;
        let block = read_block(&mut reader)?;
        reader.finish().map(|()| block)
    }

    pub fn load<P: Part>(&self, bytes: &[u8]) -> Result<P, DecodeError> {
        read_all(Reader::new(&self.open_block(bytes)?))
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
