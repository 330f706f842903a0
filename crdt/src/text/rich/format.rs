//! Giving characters their styles, with marks only where they lack them.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{EMBEDDED, KIND, OWN, PATH, RichText};
use crate::id::{Anchor, Id};
use crate::text::delta::{Effect, Mark, Style};
use crate::{Attributes, Block, EditError, Growth, JsonValue, MarkType, RichContent, RichSpan};

/// All that some neighbouring characters are to show.
#[derive(Clone, Debug)]
pub(super) struct Look {
    pub len: usize,
    /// There are none for a marker, on which they do not show.
    pub marks: Option<Vec<Arc<Style>>>,
    /// Those of a marker or an embed.
    pub attributes: Option<Vec<Arc<Style>>>,
}

impl Look {
    /// It fails for what no mark can hold, so call it before any edit.
    pub fn of(content: &RichContent) -> Result<Vec<Self>, EditError> {
        let look = |span: &RichSpan| {
            let (marks, attributes) = match span {
                RichSpan::Text(_, marks) => (Some(styles_of(marks)?), None),
                RichSpan::Embed(value @ JsonValue::Map(_), marks) => (
                    Some(styles_of(marks)?),
                    Some(vec![Style::new(Effect::Attribute, EMBEDDED, value.clone())?]),
                ),
                RichSpan::Embed(..) => {
                    return Err(EditError::BadValue("an embed is a JSON object".into()));
                }
                RichSpan::Marker(block) => (None, Some(attributes_of(block)?)),
            };
            Ok(Self { len: span.len(), marks, attributes })
        };
        content.spans().iter().map(look).collect()
    }
}

fn styles_of(marks: &Attributes) -> Result<Vec<Arc<Style>>, EditError> {
    let mut styles = Vec::new();
    for (name, value) in marks {
        match (MarkType::new(name).overlaps, value) {
            (_, JsonValue::Null) => {}
            (true, JsonValue::List(values)) => {
                for value in values {
                    styles.push(Style::new(Effect::Add, name, value.clone())?);
                }
            }
            (true, _) => styles.push(Style::new(Effect::Add, name, value.clone())?),
            (false, _) => styles.push(Style::new(Effect::Set, name, value.clone())?),
        }
    }
    Ok(styles)
}

/// A plain paragraph needs none.
pub(super) fn attributes_of(block: &Block) -> Result<Vec<Arc<Style>>, EditError> {
    if block.kind.is_empty() {
        return Err(EditError::BadValue("a block has no type".into()));
    }
    let mut styles = Vec::new();
    if block.kind != Block::PARAGRAPH {
        styles.push(Style::new(Effect::Attribute, KIND, block.kind.as_str().into())?);
    }
    if !block.path.is_empty() {
        let path = block.path.iter().map(|entry| entry.as_str().into()).collect();
        styles.push(Style::new(Effect::Attribute, PATH, JsonValue::List(path))?);
    }
    for (name, value) in block.attributes.iter().filter(|(_, value)| **value != JsonValue::Null) {
        styles.push(Style::new(Effect::Attribute, &format!("{OWN}{name}"), value.clone())?);
    }
    Ok(styles)
}

/// The styles that make `present` show as `wanted` does.
fn differences<'a>(
    present: impl Iterator<Item = &'a Arc<Style>>,
    wanted: &[Arc<Style>],
) -> Vec<Arc<Style>> {
    let present = Vec::from_iter(present);
    // Content does not say which marks overlap. A list of the values that are there asks for just those.
    let values_of = |name: &str| {
        let added =
            present.iter().filter(|style| style.effect == Effect::Add && style.name == name);
        let mut values = Vec::from_iter(added.map(|style| style.value.clone()));
        values.sort();
        JsonValue::List(values)
    };
    let is_listing = |new: &Style| {
        new.effect == Effect::Set
            && matches!(&new.value, JsonValue::List(values) if !values.is_empty())
            && new.value == values_of(&new.name)
    };
    let is_kept = |old: &Style| {
        wanted.iter().any(|new| new.key() == old.key() || new.name == old.name && is_listing(new))
    };
    let gone = present.iter().filter(|old| !is_kept(old)).map(|old| old.removal());
    gone.chain(wanted.iter().filter(|new| !present.contains(new) && !is_listing(new)).cloned())
        .collect()
}

impl RichText {
    /// Fails for content that no rich text can hold.
    pub(crate) fn check_content(content: &RichContent) -> Result<(), EditError> {
        Look::of(content).map(drop)
    }

    pub(super) fn id_at(&mut self, pos: usize) -> Id {
        let place = self.text.order.place_at(pos as u32);
        self.text.history.id(place)
    }

    pub(super) fn put(&mut self, mark: Mark) {
        self.text.merge_mark(self.text.history.next_id(), mark);
        self.index_marks();
    }

    /// For a range that is not empty.
    pub(super) fn put_over(
        &mut self,
        Range { start, end }: Range<usize>,
        style: Arc<Style>,
        growth: Growth,
    ) {
        let (grows_left, grows_right) = growth.edges(style.is_removal());
        let start = match grows_left {
            false => Anchor::Before(self.id_at(start)),
            true => start.checked_sub(1).map(|before| self.id_at(before)).into(),
        };
        let end = match grows_right {
            false => Anchor::After(self.id_at(end - 1)),
            true if end < self.len() => Anchor::Before(self.id_at(end)),
            true => Anchor::Edge,
        };
        self.put(Mark { start, end, style });
    }

    /// The marks of each stretch of a range that is not empty.
    pub(super) fn winners_over(&mut self, range: &Range<usize>) -> Vec<Vec<u32>> {
        let (start, end) =
            (Anchor::Before(self.id_at(range.start)), Anchor::After(self.id_at(range.end - 1)));
        let stretches = self.styles().stretches(start, end, &self.text);
        stretches.into_iter().map(|stretch| stretch.winners.to_vec()).collect()
    }

    pub(super) fn set_attributes(&mut self, character: Id, wanted: &[Arc<Style>]) {
        for style in differences(self.attributes_of(character), wanted) {
            self.put(Mark::on_character(character, style));
        }
    }

    /// Makes the characters from `pos` on look so. Neighbours that lack the same style get one mark.
    pub(super) fn conform(&mut self, mut pos: usize, looks: &[Look]) {
        let mut marks = Vec::<(Range<usize>, Arc<Style>)>::new();
        let mut latest = HashMap::<Arc<Style>, usize>::default();
        for Look { len, marks: wanted, attributes } in looks {
            let range = pos..pos + len;
            if let Some(attributes) = attributes {
                let character = self.id_at(pos);
                self.set_attributes(character, attributes);
            }
            let stretches = wanted.as_ref().map_or(Vec::new(), |_| self.winners_over(&range));
            let wanted = wanted.as_deref().unwrap_or_default();
            for style in
                stretches.iter().flat_map(|winners| differences(self.shown(winners), wanted))
            {
                match latest.get(&style).map(|index| &mut marks[*index].0) {
                    Some(before) if before.end >= pos => before.end = range.end,
                    _ => {
                        latest.insert(style.clone(), marks.len());
                        marks.push((range.clone(), style));
                    }
                }
            }
            pos = range.end;
        }
        for (range, style) in marks {
            let growth = Growth::of(&style.name);
            self.put_over(range, style, growth);
        }
    }
}
