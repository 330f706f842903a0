//! Many small deltas of one CRDT in one string of bytes, which gives each back as it was.

use crate::DecodeError;
pub use crate::encoding::{Reader, Writer, read_block, write_block};

/// Packs encoded deltas of any type.
pub fn pack<'a>(deltas: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let (mut plain, mut packed) = (Writer::default(), Writer::default());
    deltas.for_each(|delta| plain.bytes(delta));
    write_block(&mut packed, plain.as_slice());
    packed.into_vec()
}

/// Gives `take` each of the `count` deltas that [`pack`] was given.
pub fn unpack(packed: &[u8], count: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), DecodeError> {
    let mut reader = Reader::new(packed);
    let plain = read_block(&mut reader)?;
    reader.finish()?;
    let mut reader = Reader::new(&plain);
    (0..count).try_for_each(|_| reader.bytes().map(&mut *take))?;
    reader.finish()
}
