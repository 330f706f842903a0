//! Refusing a save past the limit while its line is parsed, before the rest is read or any edit is made.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use syncline::{Edit, EditError, Key, Limits};

/// A save spends at least this on a changed cell and on a condition, besides the key.
const CELL_BYTES: usize = 128;
const CONDITION_BYTES: usize = 64;

/// The least that a save will take. The replica judges whatever passes here.
#[derive(Default)]
struct Tally {
    cells: HashMap<Key, usize>,
    bytes: usize,
}

/// Parses an array of edits. The inner error is for one that is too large.
pub fn parse(json: &str) -> serde_json::Result<Result<Vec<Edit>, EditError>> {
    let (mut tally, mut parser) = (Tally::default(), serde_json::Deserializer::from_str(json));
    let edits = parser.deserialize_seq(&mut tally);
    match tally.check() {
        Ok(()) => edits.and_then(|edits| parser.end().map(|()| Ok(edits))),
        Err(excess) => Ok(Err(excess)),
    }
}

impl Tally {
    fn add(&mut self, edit: &Edit) {
        let key = edit.key();
        if let Edit::Expect { .. } = edit {
            self.bytes += CONDITION_BYTES + key.as_str().len();
            return;
        }
        let (cell, empty) =
            (self.cells.entry(key.clone()).or_default(), CELL_BYTES + key.as_str().len());
        self.bytes -= *cell;
        *cell = match edit {
            Edit::Put { value, .. } => empty + value.size(),
            Edit::Delete { .. } => 0,
            other => empty.max(*cell) + other.added_bytes(),
        };
        self.bytes += *cell;
    }

    fn check(&self) -> Result<(), EditError> {
        let (bytes, limit) = (self.bytes, Limits::default().save_bytes);
        if bytes > limit { Err(EditError::TooLarge { bytes, limit }) } else { Ok(()) }
    }
}

impl<'de> Visitor<'de> for &mut Tally {
    type Value = Vec<Edit>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an array of edits")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Edit>, A::Error> {
        let mut edits = Vec::new();
        while let Some(edit) = items.next_element()? {
            self.add(&edit);
            self.check().map_err(de::Error::custom)?;
            edits.push(edit);
        }
        Ok(edits)
    }
}
