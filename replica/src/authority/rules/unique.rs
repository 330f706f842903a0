//! Fields that no two cells may share a value of.

use std::collections::HashMap;
use std::mem;

use syncline_wire::Key;
use syncline_wire::native::ReasonCode;

use super::field::Field;
use super::{Denial, Review, RulesError};
use crate::CellValue;
use crate::authority::judge::{Index, Print};
use crate::json_text::{Order, text_of};
use crate::link::digest;
use crate::pattern::Pattern;

/// A field whose value no two cells of a room may share. A save that would break that comes back conflicted.
///
/// Values are compared as queries compare them, so `1` is `1.0`. Any number of cells may lack the field, or have `null` in it.
///
/// ```
/// use syncline_replica::{Rules, Unique};
///
/// Rules::new().unique(Unique::of("users/*").field("email").ignoring_case()).check()?;
/// # Ok::<(), syncline_replica::RulesError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Unique {
    field: Field,
    ignores_case: bool,
}

impl Unique {
    /// For the whole values of the cells whose keys match a pattern, as in [`Transitions::of`](super::Transitions::of).
    pub fn of(keys: impl Into<String>) -> Self {
        Self { field: Field::of(&keys.into()), ignores_case: false }
    }

    /// Only in the rooms that match such a pattern. A `*` at its very end is all the rest of the name.
    pub fn in_rooms(mut self, pattern: impl Into<String>) -> Self {
        self.field.rooms = Pattern::of_rooms(&pattern.into());
        self
    }

    /// For a member of the cell's object. Call it again to go deeper.
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.field.path.push(name.into());
        self
    }

    /// Takes texts for the same if they are in lower case.
    pub fn ignoring_case(self) -> Self {
        Self { ignores_case: true, ..self }
    }

    pub(super) fn verify(&self) -> Result<(), RulesError> {
        self.field.patterns().map(drop)
    }

    /// The room's cells are read once. From then on it costs as much as the changes.
    pub(super) fn check(&self, save: &Review<'_>, index: &mut Index) -> Result<(), Denial> {
        let mut changed = HashMap::new();
        for key in save.keys() {
            if self.field.is_in(save.room(), key)? {
                changed.insert(key, self.print(key, save.after(key.as_str()))?);
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        self.catch_up(save, index)?;
        let mut counts = HashMap::<Print, usize>::new();
        changed.values().flatten().for_each(|print| *counts.entry(*print).or_default() += 1);
        for key in save.keys() {
            // Cells that were alike before there was a rule may still be edited.
            if let Some(print) =
                changed.get(key).copied().flatten().filter(|print| index.get(key) != Some(*print))
                && (counts[&print] > 1
                    || index.holders(print).any(|other| !changed.contains_key(other)))
            {
                let value = self.field.read(save.after(key.as_str()))?;
                return Err(Denial::conflict(format!(
                    "the {} of {key:?} must be unique, and {value} is taken",
                    self.name()
                )));
            }
        }
        Ok(())
    }

    fn catch_up(&self, save: &Review<'_>, index: &mut Index) -> Result<(), Denial> {
        let mut unread = None;
        if index.prefix.is_none() {
            let keys = self.field.patterns().map_err(|error| Denial::fault(error.to_string()))?.1;
            unread = Some(index.prefix.insert(keys.prefix()).clone());
        }
        let unread = unread.iter().flat_map(|prefix| save.scan(prefix));
        for key in unread.chain(mem::take(&mut index.stale)) {
            if self.field.is_in(save.room(), &key)? {
                index.set(&key, self.print(&key, save.peek(key.as_str())).unwrap_or_default());
            }
        }
        Ok(())
    }

    fn print(&self, key: &Key, cell: Option<CellValue>) -> Result<Option<Print>, Denial> {
        let has_members =
            |cell: &CellValue| self.field.path.is_empty() || text_of(cell).starts_with('{');
        let unclear = |cause| {
            Denial::new(
                ReasonCode::Invalid,
                format!("{key:?} has no clear {}: {cause}", self.name()),
            )
        };
        let value = self.field.read(cell.filter(has_members)).map_err(unclear)?;
        let value = if self.ignores_case { value.to_lowercase() } else { value };
        Ok((value != "null").then(|| digest(blake3::hash(Order::of(&value).as_bytes())).0))
    }

    fn name(&self) -> String {
        if self.field.path.is_empty() { "value".into() } else { self.field.path.join(".") }
    }
}
