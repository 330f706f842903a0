//! Document cells.

mod editor;

use syncline_crdt::revert::Revert;
use syncline_crdt::{
    ApplyError, Crdt, Document, DocumentDelta, DocumentEdit, JsonValue, NodeKind, pointer_step,
};
use syncline_wire::Key;
use syncline_wire::native::Json;

pub use self::editor::DocumentEditor;
use super::rich_text::{json, weight};
use crate::cell::edit::Edit;
use crate::cell::edit::json::{Fields, needed};
use crate::cell::kind::{Aliases, CrdtEditError, CrdtError, Kind, StepOf, Weight};
use crate::cell::patch::{Patch, Patches};
use crate::cell::value::CellValue;

pub(crate) struct DocumentKind;

impl Kind for DocumentKind {
    type Crdt = Document;
    /// It starts with a rich text's, in their order.
    const VERBS: &[&str] = &[
        "doc_rich_splice",
        "doc_mark",
        "doc_unmark",
        "doc_split_block",
        "doc_set_block",
        "doc_rich_format",
        "doc_rich_quill",
        "doc_set",
        "doc_insert",
        "doc_update",
        "doc_remove",
        "doc_move",
        "doc_add",
        "doc_splice",
    ];
    const HOLDS_JSON: bool = true;

    fn value(document: &Document) -> CellValue {
        CellValue::Document(document.value())
    }

    fn elements(value: CellValue) -> Vec<Json> {
        Vec::from_iter(Json::new(&value))
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        let Edit::Document { edit, .. } = edit else { return None };
        Some(match edit {
            DocumentEdit::Set(value) | DocumentEdit::Insert(value) => {
                Weight::Adds(least_bytes(value))
            }
            DocumentEdit::Splice { text, delete: 1.., .. } if text.is_empty() => {
                Weight::OnlyRemoves
            }
            DocumentEdit::Splice { text, .. } => Weight::Adds(text.len()),
            DocumentEdit::Rich(edit) => weight(edit),
            DocumentEdit::Remove => Weight::OnlyRemoves,
            _ => Weight::Adds(0),
        })
    }

    fn edit(
        crdt: &mut Document,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Document { path, edit, .. } = edit else { unreachable!("it was weighed") };
        noting(crdt, patches, |document| document.edit(path, edit))
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        let CellValue::Document(JsonValue::Map(members)) = value else { return Vec::new() };
        members
            .keys()
            .map(|name| Edit::Document {
                key: key.clone(),
                path: pointer_step(name),
                edit: DocumentEdit::Remove,
            })
            .collect()
    }

    /// Plain JSON does not say which nodes are texts or counters, so each of those is then made anew.
    fn fill(key: &Key, document: &Document) -> Vec<Edit> {
        let at =
            |path: &str, edit| Edit::Document { key: key.clone(), path: path.to_owned(), edit };
        let (mut edits, mut open) = (
            vec![at("", DocumentEdit::Set(document.value()))],
            document.children("").unwrap_or_default(),
        );
        while let Some(path) = open.pop().and_then(|node| document.path(node)) {
            open.extend(document.children(&path).unwrap_or_default());
            if let Some(kind @ (NodeKind::Text | NodeKind::RichText | NodeKind::Counter)) =
                document.kind(&path)
            {
                let anew = DocumentEdit::Create(kind, document.get(&path).unwrap_or_default());
                edits.extend([at(&path, DocumentEdit::Remove), at(&path, anew)]);
            }
        }
        edits
    }

    /// A node that is not of its former kind afterwards is made anew, as in [`fill`](Self::fill).
    fn update(key: &Key, from: &Document, to: &Document) -> Result<Vec<Edit>, CrdtEditError> {
        let (mut made, mut edits) = (from.clone(), Vec::new());
        let mut make = |made: &mut Document, path: &str, edit: DocumentEdit| {
            made.edit(path, &edit)?;
            edits.push(Edit::Document { key: key.clone(), path: path.to_owned(), edit });
            Ok::<_, CrdtEditError>(())
        };
        make(&mut made, "", DocumentEdit::Update(to.value()))?;
        let mut open = to.children("").unwrap_or_default();
        while let Some(path) = open.pop().and_then(|node| to.path(node)) {
            open.extend(to.children(&path).unwrap_or_default());
            if let Some(kind) = to.kind(&path).filter(|kind| made.kind(&path) != Some(*kind)) {
                make(&mut made, &path, DocumentEdit::Remove)?;
                make(
                    &mut made,
                    &path,
                    DocumentEdit::Create(kind, to.get(&path).unwrap_or_default()),
                )?;
            }
        }
        Ok(edits)
    }

    fn revert(
        crdt: &mut Document,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        noting(crdt, patches, |document| document.revert(step, copies))
    }

    fn apply(
        crdt: &mut Document,
        delta: &DocumentDelta,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        noting(crdt, patches, |document| document.apply(delta))
    }

    fn shared_clock(delta: &DocumentDelta) -> Result<u64, CrdtError> {
        delta.is_recordable().then(|| delta.last_counter()).ok_or(CrdtError::NotAnEdit)
    }

    fn read(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        let edit =
            match verb.trim_start_matches("doc_") {
                "set" => DocumentEdit::Set(fields.take_tree()?),
                "insert" => match fields.kind.take() {
                    Some(kind) => {
                        let kind = JsonValue::from(kind)
                            .to()
                            .map_err(|error| format!("field `type`: {error}"))?;
                        DocumentEdit::Create(kind, fields.take_tree()?)
                    }
                    None => DocumentEdit::Insert(fields.take_tree()?),
                },
                "update" => DocumentEdit::Update(fields.take_tree()?),
                "remove" => DocumentEdit::Remove,
                "move" => DocumentEdit::MoveFrom(needed(fields.from.take(), "from")?),
                "add" => DocumentEdit::Add(needed(fields.amount.take(), "amount")?),
                "splice" => fields
                    .take_splice()
                    .map(|(pos, delete, text)| DocumentEdit::Splice { pos, delete, text })?,
                rich => DocumentEdit::Rich(json::read(rich, fields)?),
            };
        Ok(Edit::Document { key, path: fields.take_path()?, edit })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Document { key, path, edit } = edit else { unreachable!("it was weighed") };
        let new = |verb| Fields::new(verb, key.clone());
        let fields = match edit {
            DocumentEdit::Set(value) => new("doc_set").holding(&value),
            DocumentEdit::Insert(value) => new("doc_insert").holding(&value),
            DocumentEdit::Create(kind, value) => Fields {
                kind: Json::new(&kind).and_then(|name| name.to()).ok(),
                ..new("doc_insert").holding(&value)
            },
            DocumentEdit::Update(value) => new("doc_update").holding(&value),
            DocumentEdit::Remove => new("doc_remove"),
            DocumentEdit::MoveFrom(from) => Fields { from: Some(from), ..new("doc_move") },
            DocumentEdit::Add(amount) => Fields { amount: Some(amount), ..new("doc_add") },
            DocumentEdit::Splice { pos, delete, text } => Fields {
                pos: Some(pos),
                delete: Some(delete),
                text: Some(text),
                ..new("doc_splice")
            },
            DocumentEdit::Rich(edit) => json::write(edit, key.clone(), Self::VERBS),
            _ => unreachable!("the crates are released together"),
        };
        Fields { path: Json::new(&path).ok(), ..fields }
    }
}

/// No delta that makes a value is shorter.
fn least_bytes(value: &JsonValue) -> usize {
    let (mut bytes, mut open) = (0, vec![value]);
    while let Some(value) = open.pop() {
        bytes += 4 + value.as_str().map_or(0, str::len);
        match value {
            JsonValue::List(items) => open.extend(items),
            JsonValue::Map(members) => open.extend(members.values()),
            _ => {}
        }
    }
    bytes
}

fn noting<T>(
    document: &mut Document,
    patches: &mut Patches,
    change: impl FnOnce(&mut Document) -> T,
) -> T {
    if !patches.are_wanted() {
        return change(document);
    }
    let (result, steps) = document.with_patches(change);
    patches.extend(steps.into_iter().map(Patch::Document));
    result
}
