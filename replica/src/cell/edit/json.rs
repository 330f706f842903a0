//! The JSON form of edits.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use syncline_crdt::{Attributes, Growth, ItemId, JsonValue, LeafKind};
use syncline_wire::native::{Blob, Json, Value};
use syncline_wire::{Epoch, Key};

use super::{Edit, Expect};
use crate::cell::Live;

/// The name of an edit, which is one of these or of a [kind's](Kind::VERBS).
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Verb(&'static str);

const VERBS: &[&str] = &["put", "expect", "delete", "move"];

impl<'de> Deserialize<'de> for Verb {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, all) =
            (String::deserialize(deserializer)?, || VERBS.iter().copied().chain(Live::verbs()));
        all().find(|verb| *verb == name).map(Self).ok_or_else(|| {
            let known = Vec::from_iter(all()).join("`, `");
            serde::de::Error::custom(format_args!("unknown op {name:?}, expected one of `{known}`"))
        })
    }
}

/// Each row is an optional field, with its name in JSON.
macro_rules! fields {
    ($($(#[$attribute:meta])? $field:ident $name:literal: $type:ty,)*) => {
        /// Every field of every edit. An internally tagged enum would say the same, but serde buffers
        /// those, which rounds the numbers in a value.
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields, expecting = "an object with \"op\" and \"key\"")]
        pub(crate) struct Fields {
            pub(crate) op: Verb,
            pub(crate) key: Key,
            $($(#[$attribute])? #[serde(rename = $name, skip_serializing_if = "Option::is_none")] pub(crate) $field: Option<$type>,)*
        }

        impl Fields {
            pub(crate) fn new(verb: &'static str, key: Key) -> Self {
                Self { op: Verb(verb), key, $($field: None,)* }
            }

            fn left_over(&self) -> Option<&'static str> {
                [$(self.$field.is_some().then_some($name)),*].into_iter().flatten().next()
            }
        }
    };
}

fields! {
    #[serde(default, deserialize_with = "Json::even_null")]
    value "value": Json,
    bytes "bytes": Vec<u8>,
    base64 "base64": String,
    blob "blob": Blob,
    if_revision "if_revision": Epoch,
    if_absent "if_absent": bool,
    if_present "if_present": bool,
    to_key "to_key": Key,
    id "id": ItemId,
    pos "pos": usize,
    delete "delete": usize,
    text "text": String,
    amount "amount": i64,
    from "from": String,
    path "path": Json,
    to "to": usize,
    element "element": String,
    leaf "leaf": LeafKind,
    start "start": usize,
    end "end": usize,
    name "name": String,
    grows "grows": Growth,
    overlaps "overlaps": bool,
    kind "type": String,
    within "within": Vec<String>,
    attributes "attributes": Attributes,
}

impl Fields {
    /// An edit that has been made holds nothing that JSON cannot.
    pub(crate) fn holding(self, value: &impl Serialize) -> Self {
        Self { value: Json::new(value).ok(), ..self }
    }

    /// The value, parsed.
    pub(crate) fn take_tree(&mut self) -> Result<JsonValue, String> {
        self.take_json()?.to().map_err(|error| format!("field `value`: {error}"))
    }

    /// A tree's indexes, or a document's pointer.
    pub(crate) fn take_path<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        needed(self.path.take(), "path")?.to().map_err(|error| format!("field `path`: {error}"))
    }

    fn take_value(&mut self) -> Result<Value, String> {
        if let Some(text) = self.base64.take() {
            let bytes = BASE64_STANDARD.decode(text);
            return Ok(Value::Bytes(
                bytes.map_err(|error| format!("field `base64`: {error}"))?.into(),
            ));
        }
        let json = self.value.take().map(Value::Json);
        let value = json.or_else(|| self.bytes.take().map(|bytes| Value::Bytes(bytes.into())));
        needed(value.or_else(|| self.blob.take().map(Value::Blob)), "value")
    }

    fn take_expect(&mut self) -> Result<Option<Expect>, String> {
        let flags =
            [(self.if_absent.take(), Expect::Absent), (self.if_present.take(), Expect::Present)];
        let flags = flags.into_iter().filter_map(|(flag, expect)| flag?.then_some(expect));
        let mut all = self.if_revision.take().map(Expect::Revision).into_iter().chain(flags);
        match (all.next(), all.next()) {
            (one, None) => Ok(one),
            _ => Err("`if_revision`, `if_absent` and `if_present` exclude each other".into()),
        }
    }

    pub(crate) fn take_json(&mut self) -> Result<Json, String> {
        needed(self.value.take(), "value")
    }

    pub(crate) fn take_splice(&mut self) -> Result<(usize, usize, String), String> {
        let delete = self.delete.take().unwrap_or_default();
        let text = self.text.take().or_else(|| (delete > 0).then(String::new));
        Ok((needed(self.pos.take(), "pos")?, delete, needed(text, "text")?))
    }

    fn expecting(self, expect: Option<Expect>) -> Self {
        match expect {
            Some(Expect::Present) => Self { if_present: Some(true), ..self },
            Some(Expect::Absent) => Self { if_absent: Some(true), ..self },
            Some(Expect::Revision(revision)) => Self { if_revision: Some(revision), ..self },
            None => self,
        }
    }
}

pub(crate) fn needed<T>(field: Option<T>, name: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("missing field `{name}`"))
}

impl TryFrom<Fields> for Edit {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        let key = fields.key.clone();
        let edit = match fields.op.0 {
            "put" => Self::Put { key, value: fields.take_value()?, expect: fields.take_expect()? },
            "expect" => {
                let expect = fields.take_expect()?;
                Self::Expect {
                    key,
                    expect: expect.ok_or("missing `if_revision`, `if_absent` or `if_present`")?,
                }
            }
            "delete" => Self::Delete { key },
            "move" => Self::Move { key, to: needed(fields.to_key.take(), "to_key")? },
            verb => Live::read_edit(verb, key, &mut fields)?,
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
                let mut fields = Self::new("put", key);
                match value {
                    Value::Json(json) => fields.value = Some(json),
                    Value::Bytes(bytes) => fields.bytes = Some(bytes.into()),
                    Value::Blob(blob) => fields.blob = Some(blob),
                }
                fields.expecting(expect)
            }
            Edit::Expect { key, expect } => Self::new("expect", key).expecting(Some(expect)),
            Edit::Delete { key } => Self::new("delete", key),
            Edit::Move { key, to } => Self { to_key: Some(to), ..Self::new("move", key) },
            other => Live::write_edit(other),
        }
    }
}

impl Edit {
    /// With bytes in base64, so that the largest value still fits a frame.
    pub(crate) fn serialize_compactly<S: Serializer>(
        edits: &[Self],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(edits.iter().cloned().map(Fields::from).map(|mut fields| {
            fields.base64 = fields.bytes.take().map(|bytes| BASE64_STANDARD.encode(bytes));
            fields
        }))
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
            r#"{"op":"expect","key":"k","if_revision":3}"#,
            r#"{"op":"expect","key":"k","if_present":true}"#,
            r#"{"op":"delete","key":"k"}"#,
            r#"{"op":"move","key":"k","to_key":"j"}"#,
            r#"{"op":"sequence_move","key":"k","id":"7@42","to":1}"#,
            r#"{"op":"splice","key":"k","pos":1,"delete":2,"text":"é"}"#,
            r#"{"op":"add","key":"k","amount":-4}"#,
            r#"{"op":"set_add","key":"k","value":1}"#,
            r#"{"op":"set_remove","key":"k","value":1}"#,
            r#"{"op":"assign","key":"k","value":null}"#,
            r#"{"op":"sequence_insert","key":"k","value":1,"pos":0}"#,
            r#"{"op":"sequence_replace","key":"k","value":1,"pos":0}"#,
            r#"{"op":"sequence_move","key":"k","pos":0,"to":1}"#,
            r#"{"op":"sequence_remove","key":"k","pos":0}"#,
            r#"{"op":"tree_insert","key":"k","path":[0],"element":"p"}"#,
            r#"{"op":"tree_insert","key":"k","text":"x","path":[0],"leaf":"raw"}"#,
            r#"{"op":"tree_move","key":"k","path":[0],"to":1}"#,
            r#"{"op":"tree_remove","key":"k","path":[0]}"#,
            r#"{"op":"tree_splice","key":"k","pos":0,"delete":1,"text":"","path":[0]}"#,
            r#"{"op":"tree_split","key":"k","pos":1,"path":[0]}"#,
            r#"{"op":"tree_merge","key":"k","path":[0]}"#,
            r#"{"op":"rich_splice","key":"k","pos":0,"delete":1,"text":"a"}"#,
            r#"{"op":"rich_splice","key":"k","value":[{"insert":{"image":"a"}}],"pos":0,"delete":0}"#,
            r#"{"op":"mark","key":"k","value":null,"start":0,"end":1,"name":"bold"}"#,
            r#"{"op":"unmark","key":"k","value":1,"start":0,"end":1,"name":"n","grows":"both","overlaps":true}"#,
            r#"{"op":"split_block","key":"k","pos":0,"type":"quote"}"#,
            r#"{"op":"set_block","key":"k","pos":0,"type":"x","within":["list"],"attributes":{"a":1e999}}"#,
            r#"{"op":"rich_format","key":"k","value":[{"insert":"a","attributes":{"bold":true}}],"pos":0}"#,
            r#"{"op":"rich_quill","key":"k","value":[{"retain":1}]}"#,
            r#"{"op":"doc_set","key":"k","value":[0.10],"path":"/a"}"#,
            r#"{"op":"doc_insert","key":"k","value":null,"path":"/a/0"}"#,
            r#"{"op":"doc_insert","key":"k","value":[],"path":"/a","type":"rich_text"}"#,
            r#"{"op":"doc_update","key":"k","value":{},"path":""}"#,
            r#"{"op":"doc_remove","key":"k","path":"7@42"}"#,
            r#"{"op":"doc_move","key":"k","from":"/a","path":"/b"}"#,
            r#"{"op":"doc_add","key":"k","amount":1,"path":"/a"}"#,
            r#"{"op":"doc_splice","key":"k","pos":0,"delete":0,"text":"a","path":"/a"}"#,
            r#"{"op":"doc_set_block","key":"k","pos":0,"path":"/a","type":"quote"}"#,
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
