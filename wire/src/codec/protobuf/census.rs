//! Counting a frame's list items before any is allocated.
//!
//! An empty message takes two bytes on the wire and a hundred in memory, so a frame's size alone
//! bounds its decoded size too loosely.

use prost::decode_length_delimiter;

use super::malformed;
use crate::DecodeError;

/// A frame may have this many list items, and one more for every [`BYTES_PER_ITEM`] of its size.
const FREE_ITEMS: usize = 1 << 16;
const BYTES_PER_ITEM: usize = 8;

/// The fields of a message that are lists or messages. No message contains itself.
pub struct Layout(pub &'static [Field]);

/// A field's number, whether it is a list, and its layout if it is a message.
pub struct Field(pub usize, pub bool, pub Option<&'static Layout>);

pub(super) fn check(frame: &[u8], layout: &Layout) -> Result<(), DecodeError> {
    let (mut items, limit) = (0, FREE_ITEMS + frame.len() / BYTES_PER_ITEM);
    if frame.len() > 2 * FREE_ITEMS {
        count(frame, layout, &mut items)
            .ok_or_else(|| malformed("a field is cut short or of an unknown type"))?;
    }
    if items > limit {
        return Err(malformed(format_args!(
            "it has {items} list items, and the limit at its size is {limit}"
        )));
    }
    Ok(())
}

fn count(mut message: &[u8], layout: &Layout, items: &mut usize) -> Option<()> {
    while !message.is_empty() {
        let tag = decode_length_delimiter(&mut message).ok()?;
        let length = match tag & 7 {
            0 => message.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            2 => decode_length_delimiter(&mut message).ok()?,
            5 => 4,
            _ => return None,
        };
        let content = message.split_off(..length)?;
        if let Some(Field(_, is_list, inner)) = layout.0.iter().find(|field| field.0 == tag >> 3) {
            *items += usize::from(*is_list);
            inner.map_or(Some(()), |inner| count(content, inner, items))?;
        }
    }
    Some(())
}
