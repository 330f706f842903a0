//! The JSON form of a rich text's edits, in a cell of its own or in a document.

use std::ops::Range;

use syncline_crdt::{Attributes, Block, JsonValue, MarkType, RichContent, RichEdit};
use syncline_wire::Key;

use crate::cell::edit::json::{Fields, needed};

pub(crate) const VERBS: [&str; 7] =
    ["rich_splice", "mark", "unmark", "split_block", "set_block", "rich_format", "rich_quill"];

pub(crate) fn read(verb: &str, fields: &mut Fields) -> Result<RichEdit, String> {
    let content = |fields: &mut Fields| {
        RichContent::from_quill(&fields.take_tree()?).map_err(|error| error.to_string())
    };
    Ok(match verb {
        "rich_splice" if fields.value.is_some() => RichEdit::Replace {
            pos: needed(fields.pos.take(), "pos")?,
            delete: fields.delete.take().unwrap_or_default(),
            content: content(fields)?,
        },
        "rich_splice" => fields.take_splice().map(|(pos, delete, text)| RichEdit::Splice {
            pos,
            delete,
            text,
        })?,
        "mark" | "unmark" => {
            let range = needed(fields.start.take(), "start")?..needed(fields.end.take(), "end")?;
            let mut mark = MarkType::new(needed(fields.name.take(), "name")?);
            mark.growth = fields.grows.take().unwrap_or(mark.growth);
            mark.overlaps = fields.overlaps.take().unwrap_or(mark.overlaps);
            (if verb == "mark" { RichEdit::Mark } else { RichEdit::Unmark })(
                range,
                mark,
                fields.take_tree()?,
            )
        }
        "split_block" | "set_block" => {
            let mut block = Block::new(needed(fields.kind.take(), "type")?)
                .within(fields.within.take().unwrap_or_default());
            block.attributes = fields.attributes.take().unwrap_or_default();
            let edit =
                if verb == "split_block" { RichEdit::SplitBlock } else { RichEdit::SetBlock };
            edit(needed(fields.pos.take(), "pos")?, block)
        }
        "rich_format" => RichEdit::Format(needed(fields.pos.take(), "pos")?, content(fields)?),
        _ => RichEdit::Quill(fields.take_tree()?),
    })
}

/// `verbs` are [`VERBS`], or what stands for them.
pub(crate) fn write(edit: RichEdit, key: Key, verbs: &[&'static str]) -> Fields {
    let new = |verb: usize| Fields::new(verbs[verb], key.clone());
    let of_mark = |verb, range: Range<usize>, mark: MarkType, value: JsonValue| {
        let usual = MarkType::new(&*mark.name);
        Fields {
            start: Some(range.start),
            end: Some(range.end),
            grows: Some(mark.growth).filter(|growth| *growth != usual.growth),
            overlaps: Some(mark.overlaps).filter(|overlaps| *overlaps != usual.overlaps),
            name: Some(mark.name),
            ..new(verb).holding(&value)
        }
    };
    let of_block = |verb, pos, Block { kind, path, attributes, .. }| Fields {
        pos: Some(pos),
        kind: Some(kind),
        within: Some(path).filter(|path: &Vec<String>| !path.is_empty()),
        attributes: Some(attributes).filter(|all: &Attributes| !all.is_empty()),
        ..new(verb)
    };
    match edit {
        RichEdit::Splice { pos, delete, text } => {
            Fields { pos: Some(pos), delete: Some(delete), text: Some(text), ..new(0) }
        }
        RichEdit::Replace { pos, delete, content } => {
            Fields { pos: Some(pos), delete: Some(delete), ..new(0).holding(&content) }
        }
        RichEdit::Mark(range, mark, value) => of_mark(1, range, mark, value),
        RichEdit::Unmark(range, mark, value) => of_mark(2, range, mark, value),
        RichEdit::SplitBlock(pos, block) => of_block(3, pos, block),
        RichEdit::SetBlock(pos, block) => of_block(4, pos, block),
        RichEdit::Format(pos, content) => Fields { pos: Some(pos), ..new(5).holding(&content) },
        RichEdit::Quill(delta) => new(6).holding(&delta),
        _ => unreachable!("the crates are released together"),
    }
}
