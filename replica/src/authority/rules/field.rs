//! Where the states that a rule governs are.

use serde::de::Error;
use syncline_crdt::pointer_step;
use syncline_wire::native::{Json, JsonError};
use syncline_wire::{Key, RoomName};

use super::{Denial, Mutation, RulesError};
use crate::CellValue;
use crate::json_text::{Path, members, string, text_of};
use crate::pattern::{BadPattern, Pattern};

/// One field of some cells.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) rooms: Result<Pattern, BadPattern>,
    keys: Result<Pattern, BadPattern>,
    pub(super) path: Vec<String>,
}

impl Field {
    pub(super) fn of(keys: &str) -> Self {
        Self { rooms: Pattern::of_rooms("*"), keys: Pattern::of_keys(keys), path: Vec::new() }
    }

    /// Those of its rooms and its keys.
    pub(super) fn patterns(&self) -> Result<(&Pattern, &Pattern), RulesError> {
        Ok((self.rooms.as_ref().map_err(Clone::clone)?, self.keys.as_ref().map_err(Clone::clone)?))
    }

    pub(super) fn is_in(&self, room: &RoomName, key: &Key) -> Result<bool, Denial> {
        let (rooms, keys) = self.patterns().map_err(|error| Denial::fault(error.to_string()))?;
        Ok(keys.matches(key.as_str()) && rooms.matches(room.as_str()))
    }

    /// It stays text, so that no number is rounded into another state.
    pub(super) fn read(&self, cell: Option<CellValue>) -> Result<String, JsonError> {
        let json = Json::new(&cell)?;
        Ok(self.path.iter().try_fold(json.as_str(), |json, name| member(json, name))?.to_owned())
    }

    /// Leaves the rest of the cell as it is.
    pub(super) fn write(
        &self,
        room: &mut Mutation<'_>,
        key: &str,
        state: &Json,
    ) -> Result<(), Denial> {
        let within =
            |json: &str| Path::from_iter(&self.path).replace(json, state.as_str()).parse::<Json>();
        match room.get(key) {
            Some(CellValue::Document(_)) => {
                let pointer = String::from_iter(self.path.iter().map(|name| pointer_step(name)));
                room.document(key)?.set(&pointer, state)?
            }
            Some(cell @ CellValue::Register(_)) => room.assign(key, &within(&text_of(&cell))?)?,
            cell => room.put(key, &within(&cell.as_ref().map_or("null".into(), text_of))?)?,
        }
        Ok(())
    }
}

/// Finds a member of an object. Readers differ on an array or a repeated name, so those are errors.
fn member<'a>(json: &'a str, name: &str) -> Result<&'a str, serde_json::Error> {
    if json != "null" && !json.starts_with('{') {
        return Err(Error::custom(format_args!("what should have {name:?} is no object")));
    }
    let mut found = members(json).filter(|(it, _)| string(it).is_some_and(|it| it == name));
    match (found.next(), found.next()) {
        (first, None) => Ok(first.map_or("null", |(_, value)| value)),
        _ => Err(Error::custom(format_args!("it has {name:?} twice"))),
    }
}
