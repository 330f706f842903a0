//! Patches as `Patch` in `cells.ts`.

use std::ops::Range;

use serde::Serialize;
use syncline_replica::binding::{Span, spans_of};
use syncline_replica::{DocumentPatch, JsonValue, Patch, RichPatch, SequenceEdit};
use syncline_wire::native::Json;

/// Each row is a member that some patches have.
macro_rules! shown_patch {
    ($($name:ident: $type:ty,)*) => {
        #[derive(Default, Serialize)]
        pub struct ShownPatch {
            r#type: &'static str,
            $(#[serde(skip_serializing_if = "Option::is_none")] $name: Option<$type>,)*
        }
    };
}

shown_patch! {
    from: String,
    path: String,
    pos: usize,
    delete: usize,
    to: usize,
    text: String,
    spans: Vec<Span>,
    amount: i128,
    value: Json,
}

fn of(r#type: &'static str) -> ShownPatch {
    ShownPatch { r#type, ..ShownPatch::default() }
}

fn splice(r#type: &'static str, utf16: &Range<usize>) -> ShownPatch {
    ShownPatch { pos: Some(utf16.start), delete: Some(utf16.len()), ..of(r#type) }
}

fn holding(r#type: &'static str, value: Json) -> ShownPatch {
    ShownPatch { value: Some(value), ..of(r#type) }
}

/// `None` for a tree's, whose watchers get the whole cell.
pub fn shown(patch: Patch) -> Option<ShownPatch> {
    Some(match patch {
        Patch::Splice { text, utf16, .. } => {
            ShownPatch { text: Some(text), ..splice("splice", &utf16) }
        }
        Patch::Add(amount) => ShownPatch { amount: Some(amount), ..of("add") },
        Patch::SetAdd(value) => holding("set_add", value),
        Patch::SetRemove(value) => holding("set_remove", value),
        Patch::Assign(value) => holding("assign", value.unwrap_or_else(Json::null)),
        Patch::Sequence(pos, edit) => ShownPatch { pos: Some(pos), ..in_sequence(edit)? },
        Patch::Rich(patch) => in_rich_text(&patch)?,
        Patch::Document(patch) => in_document(patch)?,
        _ => return None,
    })
}

fn in_sequence(edit: SequenceEdit) -> Option<ShownPatch> {
    Some(match edit {
        SequenceEdit::Insert(value) => holding("sequence_insert", value),
        SequenceEdit::Replace(value) => holding("sequence_replace", value),
        SequenceEdit::Move(to) => ShownPatch { to: Some(to), ..of("sequence_move") },
        SequenceEdit::Remove => of("sequence_remove"),
        _ => return None,
    })
}

fn in_rich_text(patch: &RichPatch) -> Option<ShownPatch> {
    let shown = match patch {
        RichPatch::Splice { utf16, .. } => splice("rich_splice", utf16),
        RichPatch::Format { utf16, .. } => {
            ShownPatch { pos: Some(utf16.start), ..of("rich_format") }
        }
        _ => return None,
    };
    Some(ShownPatch { spans: Some(spans_of(patch.content())), ..shown })
}

fn in_document(patch: DocumentPatch) -> Option<ShownPatch> {
    let node = |r#type, value: JsonValue| Some(holding(r#type, Json::new(&value).ok()?));
    let (path, shown) = match patch {
        DocumentPatch::Set { path, value } => (path, node("doc_set", value)?),
        DocumentPatch::Insert { path, value } => (path, node("doc_insert", value)?),
        DocumentPatch::Remove { path } => (path, of("doc_remove")),
        DocumentPatch::Move { from, path } => {
            (path, ShownPatch { from: Some(from), ..of("doc_move") })
        }
        DocumentPatch::Add { path, amount } => (path, shown(Patch::Add(amount.into()))?),
        DocumentPatch::Splice { path, text, utf16, .. } => {
            (path, ShownPatch { text: Some(text), ..splice("splice", &utf16) })
        }
        DocumentPatch::Rich { path, patch } => (path, in_rich_text(&patch)?),
        _ => return None,
    };
    Some(ShownPatch { path: Some(path), ..shown })
}
