//! Edits as an app expresses them, and their JSON form.

use serde::{Deserialize, Deserializer, Serialize};
use syncline_wire::native::{Condition, Json, Value};
use syncline_wire::{Epoch, Key};

/// One step of a save, in the app's terms. A draft keeps these, so that it can be read and redone.
///
/// In JSON it is an object such as `{"op":"splice","key":"body","pos":0,"delete":0,"text":"Hi"}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Fields", try_from = "Fields")]
#[non_exhaustive]
pub enum Edit {
    /// Sets a value.
    Put {
        /// The cell.
        key: Key,
        /// Its new value.
        value: Value,
        /// What the hub must find there.
        expect: Option<Expect>,
    },
    /// Deletes a cell of any kind.
    Delete {
        /// The cell.
        key: Key,
    },
    /// Replaces a range of a text. Positions count Unicode scalars.
    Splice {
        /// The cell.
        key: Key,
        /// Where the range starts.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        text: String,
    },
    /// Adds to a counter.
    Add {
        /// The cell.
        key: Key,
        /// How much, which may be negative.
        amount: i64,
    },
}

/// What a cell must be for the hub to accept a save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expect {
    /// There is no such cell.
    Absent,
    /// It was last changed at this epoch.
    Revision(Epoch),
}

impl Expect {
    pub(super) fn of(self, key: Key) -> Condition {
        match self {
            Self::Absent => Condition::Absent { key },
            Self::Revision(revision) => Condition::Revision { key, revision },
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Put,
    Delete,
    Splice,
    Add,
}

/// Every field of every edit. An internally tagged enum would say the same, but serde buffers
/// those, which rounds the numbers in a value.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"op\" and \"key\"")]
struct Fields {
    op: Verb,
    key: Key,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Vec<u8>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    if_revision: Option<Epoch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    if_absent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pos: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delete: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<i64>,
}

fn even_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(input).map(Some)
}

impl Fields {
    fn new(op: Verb, key: Key) -> Self {
        Self {
            op,
            key,
            value: None,
            bytes: None,
            if_revision: None,
            if_absent: None,
            pos: None,
            delete: None,
            text: None,
            amount: None,
        }
    }

    fn take_value(&mut self) -> Result<Value, String> {
        let json = self.value.take().map(Value::Json);
        let value = json.or_else(|| self.bytes.take().map(|bytes| Value::Bytes(bytes.into())));
        needed(value, "value")
    }

    fn take_expect(&mut self) -> Result<Option<Expect>, String> {
        match (self.if_revision.take(), self.if_absent.take()) {
            (Some(_), Some(true)) => Err("`if_revision` and `if_absent` exclude each other".into()),
            (Some(revision), _) => Ok(Some(Expect::Revision(revision))),
            (None, absent) => Ok((absent == Some(true)).then_some(Expect::Absent)),
        }
    }

    fn left_over(&self) -> Option<&'static str> {
        let present = [
            ("value", self.value.is_some()),
            ("bytes", self.bytes.is_some()),
            ("if_revision", self.if_revision.is_some()),
            ("if_absent", self.if_absent.is_some()),
            ("pos", self.pos.is_some()),
            ("delete", self.delete.is_some()),
            ("text", self.text.is_some()),
            ("amount", self.amount.is_some()),
        ];
        present.into_iter().find_map(|(name, is_present)| is_present.then_some(name))
    }
}

fn needed<T>(field: Option<T>, name: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("missing field `{name}`"))
}

impl TryFrom<Fields> for Edit {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        let key = fields.key.clone();
        let edit = match fields.op {
            Verb::Put => {
                Self::Put { key, value: fields.take_value()?, expect: fields.take_expect()? }
            }
            Verb::Delete => Self::Delete { key },
            Verb::Splice => {
                let delete = fields.delete.take().unwrap_or_default();
                let text = fields.text.take().or_else(|| (delete > 0).then(String::new));
                Self::Splice {
                    key,
                    pos: needed(fields.pos.take(), "pos")?,
                    delete,
                    text: needed(text, "text")?,
                }
            }
            Verb::Add => Self::Add { key, amount: needed(fields.amount.take(), "amount")? },
        };
        match fields.left_over() {
            Some(name) => Err(format!("field `{name}` does not go with this op")),
            None => Ok(edit),
        }
    }
}

impl From<Edit> for Fields {
    fn from(edit: Edit) -> Self {
        match edit {
            Edit::Put { key, value, expect } => {
                let mut fields = Self::new(Verb::Put, key);
                match value {
                    Value::Json(json) => fields.value = Some(json),
                    Value::Bytes(bytes) => fields.bytes = Some(bytes.into()),
                }
                match expect {
                    Some(Expect::Absent) => fields.if_absent = Some(true),
                    Some(Expect::Revision(revision)) => fields.if_revision = Some(revision),
                    None => {}
                }
                fields
            }
            Edit::Delete { key } => Self::new(Verb::Delete, key),
            Edit::Splice { key, pos, delete, text } => Self {
                pos: Some(pos),
                delete: Some(delete),
                text: Some(text),
                ..Self::new(Verb::Splice, key)
            },
            Edit::Add { key, amount } => Self { amount: Some(amount), ..Self::new(Verb::Add, key) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_come_back_from_json_as_written() {
        for json in [
            r#"{"op":"put","key":"k","value":null}"#,
            r#"{"op":"put","key":"k","value":18446744073709551616.5,"if_absent":true}"#,
            r#"{"op":"put","key":"k","bytes":[0,255],"if_revision":3}"#,
            r#"{"op":"delete","key":"k"}"#,
            r#"{"op":"splice","key":"k","pos":1,"delete":2,"text":"é"}"#,
            r#"{"op":"add","key":"k","amount":-4}"#,
        ] {
            let edit: Edit = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&edit).unwrap(), json);
        }
    }

    #[test]
    fn a_field_is_never_silently_ignored() {
        for (json, cause) in [
            (r#"{"op":"put","key":"k"}"#, "missing field `value`"),
            (r#"{"op":"splice","key":"k","pos":0,"text":null}"#, "missing field `text`"),
            (r#"{"op":"put","key":"k","value":1,"bytes":[1]}"#, "`bytes` does not go"),
            (r#"{"op":"put","key":"k","value":1,"if_absnet":true}"#, "unknown field `if_absnet`"),
            (r#"{"op":"put","key":"k","value":1,"if_absent":true,"if_revision":1}"#, "exclude"),
            (r#"{"op":"add","key":"k","amount":1,"if_absent":true}"#, "`if_absent` does not go"),
        ] {
            let error = serde_json::from_str::<Edit>(json).unwrap_err().to_string();
            assert!(error.contains(cause), "{json}: {error}");
        }
    }
}
