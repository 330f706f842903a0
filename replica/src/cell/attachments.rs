//! Blobs that are named inside JSON, as in `{"title":"Plan","file":"HASH-SIZE"}`.
//!
//! Any string that is a blob's name counts, wherever in a value it is. If the replica or the hub has that
//! blob in the room, it travels and is kept like a blob cell's. Otherwise the string is only text.

use syncline_crdt::{JsonValue, RichSpan, RichText, pointer_step};
use syncline_wire::native::{Blob, Cell, Content, Json, Op, Save, Value};

use super::visible::Visible;
use crate::cell::CellMap;
use crate::cell::{Live, LiveDelta};

const HASH_DIGITS: usize = 64;
const SIZE_DIGITS: usize = 20;

/// [`Json`] spells each string one way, so a name is the same bytes in whatever holds it.
pub(crate) fn in_bytes(bytes: &[u8]) -> impl Iterator<Item = Blob> {
    memchr::memchr_iter(b'-', bytes).filter_map(|hyphen| {
        let start = hyphen.checked_sub(HASH_DIGITS + 1).filter(|at| bytes[*at] == b'"')? + 1;
        let end =
            hyphen + bytes[hyphen..].iter().take(SIZE_DIGITS + 2).position(|byte| *byte == b'"')?;
        str::from_utf8(&bytes[start..end]).ok()?.parse().ok()
    })
}

/// Those in its values, in the elements of its edits, which deltas hold as they are, and in its call.
pub(crate) fn of_save(save: &Save) -> impl Iterator<Item = Blob> {
    let changes = save.changes.iter().filter_map(|change| match &change.op {
        Op::Put(Value::Json(json)) => Some(json.as_str().as_bytes()),
        Op::Edit { kind, delta } if Live::holds_json(*kind) => Some(&delta[..]),
        _ => None,
    });
    let arguments = save.call.iter().flat_map(|call| &call.arguments);
    changes.chain(arguments.map(|json| json.as_str().as_bytes())).flat_map(in_bytes)
}

/// Every blob that one of the loaded cells names.
pub(crate) fn named_in(cells: &CellMap) -> impl Iterator<Item = Blob> {
    cells.loaded().flat_map(|held| named_by(&held.shared()))
}

/// Every blob that a cell names, as its value or inside it.
pub(crate) fn named_by(cell: &Cell) -> Vec<Blob> {
    let elements: Vec<Json> = match &cell.content {
        Content::Value(Value::Blob(blob)) => return vec![*blob],
        Content::Value(Value::Json(json)) => return in_bytes(json.as_str().as_bytes()).collect(),
        Content::Crdt { kind, .. } if Live::holds_json(*kind) => Visible::value_of(&cell.content)
            .map_or(Vec::new(), |value| Live::elements(*kind, value)),
        _ => Vec::new(),
    };
    elements.iter().flat_map(|json| in_bytes(json.as_str().as_bytes())).collect()
}

/// All that a save could [attach](attached_to) to a cell, however its deltas spell them.
pub(crate) fn brought_by(save: &Save) -> Vec<Blob> {
    let mut blobs = Vec::from_iter(save.blobs().chain(of_save(save)));
    for change in &save.changes {
        if let Op::Edit { kind, delta } = &change.op
            && Live::holds_json(*kind)
            && let Ok(delta) = LiveDelta::decode(*kind, delta)
        {
            blobs.extend(in_bytes(&delta.encode()));
        }
    }
    blobs
}

/// Those of a cell's blobs whose names were given as values. A name in a text can be put together from many edits.
pub(crate) fn attached_to(cell: &Cell) -> Vec<Blob> {
    let mut blobs = named_by(cell);
    if let (Content::Crdt { kind, state, deltas }, [_, ..]) = (&cell.content, &blobs[..])
        && let Ok(live) = Live::restore(*kind, Live::READER, state, deltas)
    {
        if let Some(document) = live.document() {
            blobs.clear();
            in_value(&document.value(), Some((&live, String::new())), &mut blobs);
        } else if let Some(text) = live.rich_text(None) {
            blobs.clear();
            in_rich_text(text, &mut blobs);
        }
    }
    blobs
}

/// `place` is a document, and the value's path in it.
fn in_value(value: &JsonValue, place: Option<(&Live, String)>, blobs: &mut Vec<Blob>) {
    if let Some(text) = place.as_ref().and_then(|(live, path)| live.rich_text(Some(path))) {
        return in_rich_text(text, blobs);
    }
    let within = |step: &str| {
        place.as_ref().map(|(live, path)| (*live, format!("{path}{}", pointer_step(step))))
    };
    match value {
        // No longer one is found in a delta.
        JsonValue::String(text) if text.len() <= HASH_DIGITS + 1 + SIZE_DIGITS => {
            blobs.extend(text.parse::<Blob>())
        }
        JsonValue::List(items) => (items.iter().enumerate())
            .for_each(|(index, item)| in_value(item, within(&index.to_string()), blobs)),
        JsonValue::Map(members) => {
            members.iter().for_each(|(name, member)| in_value(member, within(name), blobs))
        }
        _ => {}
    }
}

fn in_rich_text(text: &RichText, blobs: &mut Vec<Blob>) {
    for span in text.content().spans() {
        let (embed, attributes) = match span {
            RichSpan::Text(_, marks) => (None, marks),
            RichSpan::Embed(embed, marks) => (Some(embed), marks),
            RichSpan::Marker(block) => (None, &block.attributes),
        };
        embed.into_iter().chain(attributes.values()).for_each(|value| in_value(value, None, blobs));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_string_names_a_blob() {
        let blob = Blob { hash: [0xab; 32], size: u64::MAX };
        let found = |json: String| Vec::from_iter(in_bytes(json.as_bytes()));
        assert_eq!(found(format!(r#""{blob}""#)), [blob]);
        assert_eq!(found(format!(r#"{{"a-b":[{{"{blob}":"{blob}"}}]}}"#)), [blob; 2]);
        for text in
            [format!(r#""see {blob}""#), format!(r#""{blob}.png""#), format!(r#""{blob}0""#)]
        {
            assert_eq!(found(text), []);
        }
    }
}
