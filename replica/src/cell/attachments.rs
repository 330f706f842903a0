//! Blobs that are named inside JSON, as in `{"title":"Plan","file":"HASH-SIZE"}`.
//!
//! Any string that is a blob's name counts, wherever in a value it is. If the replica or the hub has that
//! blob in the room, it travels and is kept like a blob cell's. Otherwise the string is only text.

use syncline_wire::native::{Blob, Cell, Content, Json, Op, Save, Value};

use super::visible::Visible;
use crate::cell::CellMap;
use crate::cell::Live;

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

/// Every blob that one of the cells names.
pub(crate) fn named_in(cells: &CellMap) -> impl Iterator<Item = Blob> {
    cells.iter().flat_map(|held| named_by(&held.shared()))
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
