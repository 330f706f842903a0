//! The operation that formats a rich text.

use std::sync::Arc;

use compact_str::CompactString;

use crate::encoding::{Reader, Writer, ensure};
use crate::id::{Anchor, Id};
use crate::{DecodeError, EditError, JsonValue};

const MAX_NAME_BYTES: usize = 256;
const MAX_VALUE_DEPTH: usize = 16;
/// As JSON. Each span under a mark repeats its value.
const MAX_MARK_BYTES: usize = 4096;

/// A style for all that is between two points, now or later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::text) struct Mark {
    pub start: Anchor,
    pub end: Anchor,
    pub style: Arc<Style>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::text) struct Style {
    pub effect: Effect,
    pub name: CompactString,
    pub value: JsonValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::text) enum Effect {
    /// The name has this one value, or none for `null`.
    Set,
    /// The name has this value, beside any others.
    Add,
    /// It no longer has.
    Remove,
    /// As `Set`, for a property of one block marker or embed: the character after the start.
    Attribute,
}

/// Of the marks with one key on a character, that with the greatest id counts.
pub(in crate::text) type StyleKey<'a> = (&'a str, Option<&'a JsonValue>);

impl Style {
    pub fn new(effect: Effect, name: &str, value: JsonValue) -> Result<Arc<Self>, EditError> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let problem =
                format!("the name of a mark or an attribute has 1 to {MAX_NAME_BYTES} bytes");
            return Err(EditError::BadValue(problem.into()));
        }
        match value.fits(MAX_VALUE_DEPTH) {
            true if effect != Effect::Attribute && value.to_string().len() > MAX_MARK_BYTES => {
                let problem = format!("the value of a mark has at most {MAX_MARK_BYTES} bytes");
                Err(EditError::BadValue(problem.into()))
            }
            true => Ok(Arc::new(Self { effect, name: name.into(), value })),
            false => Err(EditError::TooDeep { limit: MAX_VALUE_DEPTH }),
        }
    }

    pub fn overlaps(&self) -> bool {
        matches!(self.effect, Effect::Add | Effect::Remove)
    }

    pub fn key(&self) -> StyleKey<'_> {
        (&self.name, self.overlaps().then_some(&self.value))
    }

    pub fn is_removal(&self) -> bool {
        self.effect == Effect::Remove || self.value == JsonValue::Null
    }

    /// The style with the same key that shows nothing.
    pub fn removal(&self) -> Arc<Self> {
        let (effect, value) = match self.effect {
            Effect::Add | Effect::Remove => (Effect::Remove, self.value.clone()),
            same => (same, JsonValue::Null),
        };
        Arc::new(Self { effect, name: self.name.clone(), value })
    }

    pub fn write(&self, writer: &mut Writer) {
        writer.byte(self.effect as u8);
        writer.bytes(self.name.as_bytes());
        writer.json(&self.value);
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Arc<Self>, DecodeError> {
        let effects = [Effect::Set, Effect::Add, Effect::Remove, Effect::Attribute];
        let effect = effects.get(usize::from(reader.byte()?));
        let effect = *effect.ok_or(DecodeError::BadData("a mark has an unknown effect"))?;
        Self::new(effect, reader.text()?, reader.json(MAX_VALUE_DEPTH)?)
            .map_err(|_| DecodeError::BadData("a mark's name or value has a bad length"))
    }
}

impl Mark {
    pub fn on_character(id: Id, style: Arc<Style>) -> Self {
        Self { start: Anchor::Before(id), end: Anchor::After(id), style }
    }

    /// The character that it is an attribute of.
    pub fn character(&self) -> Option<Id> {
        self.start.id().filter(|_| self.style.effect == Effect::Attribute)
    }

    pub fn neighbours(&self) -> impl Iterator<Item = Id> {
        [self.start, self.end].into_iter().filter_map(Anchor::id)
    }

    /// Writes all but the style of the operation `id`.
    pub fn write_range(&self, writer: &mut Writer, id: Id) {
        writer.anchor(id, self.start);
        if self.character().is_none() {
            writer.anchor(id, self.end);
        }
    }

    pub fn read_range(
        reader: &mut Reader<'_>,
        id: Id,
        style: Arc<Style>,
    ) -> Result<Self, DecodeError> {
        match (reader.anchor(id)?, style.effect) {
            (Anchor::Before(character), Effect::Attribute) => {
                Ok(Self::on_character(character, style))
            }
            (start, effect) => {
                ensure(effect != Effect::Attribute, "an attribute has no character")?;
                Ok(Self { start, end: reader.anchor(id)?, style })
            }
        }
    }
}
