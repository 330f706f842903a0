//! A transaction as JavaScript uses it, in the npm package and in a hub's rules. Positions in texts count UTF-16 units.

mod spans;

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_crdt::{DocumentEdit, RichEdit, Unit};
use syncline_wire::NameError;

pub use self::spans::{Span, spans_of};
use super::{CellValue, Edit, EditError, Live, Transaction};

/// An error, with a code of `web/src/errors.ts`.
#[derive(Debug, Serialize)]
pub struct Fault {
    /// For programs.
    pub code: &'static str,
    /// For people.
    pub message: String,
}

/// A text: its cell, and its path in that if that is a document.
pub type Text<'a> = (&'a str, Option<&'a str>);

impl Fault {
    /// Takes the fields in their order.
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    /// An argument breaks the rules.
    pub fn invalid(message: impl Display) -> Self {
        Self::new("invalid_argument", message)
    }
}

impl From<EditError> for Fault {
    fn from(error: EditError) -> Self {
        use EditError::*;
        let code = match error {
            Key(_) | Value(_) | IdleUndoManager | NoSuchSelection(_) | TooManyPrefixes { .. } => {
                "invalid_argument"
            }
            Message(_) | NotUndoable => "invalid_argument",
            NotSynced(_) => "not_synced",
            WrongKind { .. } => "wrong_kind",
            TooLarge { .. } | PresenceTooLarge { .. } => "too_large",
            QueueFull { .. } => "queue_full",
            NoSuchDraft(_) | NoSuchSave(_) | NoSuchCell(_) | NoSuchArchive(_) => "not_found",
            NeedsDraft { .. } | Gone(_) => "gone",
            Nested(_) => "transaction",
            Unreadable(_) | Storage(_) => "storage",
            NotOpen(_) => "closed",
            _ => "bad_edit",
        };
        Self::new(code, error)
    }
}

impl From<NameError> for Fault {
    fn from(error: NameError) -> Self {
        Self::invalid(format_args!("bad name: {error}"))
    }
}

/// Reads JSON that the caller's arguments were turned into.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| {
        // The caller has never seen that JSON.
        let (message, place) = (error.to_string(), format!(" at line 1 column {}", error.column()));
        Fault::invalid(message.trim_end_matches(&place))
    })
}

/// What `web/src/rules/bridge.ts` reads: nothing for `undefined`, JSON, `b` and JSON for bytes, or `!`, a code and a message.
pub fn answer(value: Result<Option<impl Serialize>, Fault>) -> String {
    match value {
        Ok(value) => value.and_then(|value| serde_json::to_string(&value).ok()).unwrap_or_default(),
        Err(Fault { code, message }) => format!("!{code} {message}"),
    }
}

/// The same for a cell.
pub fn answer_cell(cell: Option<CellValue>) -> String {
    match cell {
        Some(bytes @ CellValue::Bytes(_)) => format!("b{bytes}"),
        other => answer(Ok(other)),
    }
}

/// Carries out a method of `Cells` in `web/src/editors.ts`, and [answers](answer). The argument is a key, an edit, or else an array.
pub fn call(tx: &mut Transaction<'_>, method: &str, argument: &str) -> String {
    type Path = Option<String>;
    let done = |result: Result<(), Fault>| answer(result.map(|()| None::<()>));
    let mut called = || -> Result<String, Fault> {
        Ok(match method {
            "get" => answer_cell(tx.get(argument)),
            "keys" => answer(Ok(Some(tx.keys(argument)))),
            "revision" => answer(Ok(tx.revision(argument))),
            "apply" => done(Ok(tx.apply(from_json(argument)?)?)),
            "clear" => done(Ok(tx.clear(argument)?)),
            "splice" => {
                let (key, path, is_rich, pos, count, text): (String, Path, _, _, _, _) =
                    from_json(argument)?;
                done(splice(tx, (&key, path.as_deref()), is_rich, [pos, count], text))
            }
            "replace" => {
                let (key, path, pos, delete, spans): (String, Path, _, _, String) =
                    from_json(argument)?;
                done(replace(tx, (&key, path.as_deref()), [pos, delete], &spans))
            }
            "scalars" => {
                let (key, path, pos): (String, Path, _) = from_json(argument)?;
                answer(scalars(tx, (&key, path.as_deref()), pos).map(Some))
            }
            _ => {
                let (key, path): (String, Path) = from_json(argument)?;
                let read = |live: &Live| match (method, live.document(), path.as_deref()) {
                    ("length", _, path) => answer(Ok(live.length(path, Unit::Utf16))),
                    ("node", Some(document), Some(path)) => answer(Ok(document.get(path))),
                    ("nodeId", Some(document), Some(path)) => answer(Ok(document.id(path))),
                    _ => String::new(),
                };
                tx.read_crdt(&key.parse()?, read).unwrap_or_default()
            }
        })
    };
    called().unwrap_or_else(|fault| done(Err(fault)))
}

/// A position in Unicode scalars. Where there is no such text, the edit finds what is wrong.
pub fn scalars(tx: &Transaction<'_>, (key, path): Text<'_>, pos: usize) -> Result<usize, Fault> {
    let key = key.parse().map_err(EditError::from)?;
    let converted =
        tx.read_crdt(&key, |live| live.convert(path, pos, [Unit::Utf16, Unit::Scalar])).flatten();
    Ok(converted.unwrap_or(Ok(pos)).map_err(|cause| EditError::Refused { key, cause })?)
}

/// Replaces `count` units of a text of either kind.
pub fn splice(
    tx: &mut Transaction<'_>,
    at: Text<'_>,
    is_rich: bool,
    [pos, count]: [usize; 2],
    text: String,
) -> Result<(), Fault> {
    let (end, pos) = (pos.saturating_add(count), scalars(tx, at, pos)?);
    let delete = if count > 0 { scalars(tx, at, end)? - pos } else { 0 };
    let edit = match at {
        _ if is_rich => rich(at, RichEdit::Splice { pos, delete, text })?,
        (key, Some(path)) => Edit::Document {
            key: key.parse()?,
            path: path.into(),
            edit: DocumentEdit::Splice { pos, delete, text },
        },
        (key, None) => Edit::Splice { key: key.parse()?, pos, delete, text },
    };
    Ok(tx.apply(edit)?)
}

/// Replaces a range of a rich text, in Unicode scalars, with spans.
pub fn replace(
    tx: &mut Transaction<'_>,
    at: Text<'_>,
    [pos, delete]: [usize; 2],
    spans: &str,
) -> Result<(), Fault> {
    Ok(tx.apply(rich(at, RichEdit::Replace { pos, delete, content: spans::read(spans)? })?)?)
}

fn rich((key, path): Text<'_>, edit: RichEdit) -> Result<Edit, Fault> {
    Ok(match path {
        Some(path) => {
            Edit::Document { key: key.parse()?, path: path.into(), edit: DocumentEdit::Rich(edit) }
        }
        None => Edit::Rich { key: key.parse()?, edit },
    })
}

/// Has a call's further edits be those of its mutator, whose conditions are for the hub's run of it.
pub fn predict(tx: &mut Transaction<'_>) {
    tx.predict();
}
