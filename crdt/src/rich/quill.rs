//! Quill's deltas. A block is the attributes of its newline. One that Quill's formats cannot express is
//! also there whole, as the attribute `block`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Attributes, Block, MARKER, RichContent, RichSpan};
use crate::{EditError, JsonValue};

const LINE_FORMATS: [&str; 9] = [
    "header",
    "blockquote",
    "code-block",
    "list",
    "indent",
    "table",
    "align",
    "direction",
    "block",
];
/// The formats that are a block's attributes as they are.
const PLAIN_FORMATS: [&str; 2] = ["align", "direction"];
const MOST_INDENTS: usize = 64;

/// One operation of a delta. Lengths count UTF-16 units.
pub(crate) enum QuillOp<'a> {
    Insert(RichContent),
    Retain(usize, &'a Attributes),
    Delete(usize),
}

impl QuillOp<'_> {
    /// How much of the old text it goes over.
    pub(crate) fn passed(&self) -> usize {
        if let Self::Retain(length, _) | Self::Delete(length) = self { *length } else { 0 }
    }
}

pub(crate) fn bad(problem: &str) -> EditError {
    EditError::BadValue(format!("bad Quill delta: {problem}").into())
}

/// Reads a list of operations, or an object that has one as `ops`.
pub(crate) fn read(delta: &JsonValue) -> Result<Vec<QuillOp<'_>>, EditError> {
    let JsonValue::List(ops) = delta.get("ops").unwrap_or(delta) else {
        return Err(bad("it is not a list of operations"));
    };
    ops.iter().map(read_op).collect()
}

fn read_op(op: &JsonValue) -> Result<QuillOp<'_>, EditError> {
    static NONE: Attributes = Attributes::new();
    let attributes = match op.get("attributes") {
        Some(JsonValue::Map(attributes)) => attributes,
        None | Some(JsonValue::Null) => &NONE,
        Some(_) => return Err(bad("`attributes` is not an object")),
    };
    let JsonValue::Map(members) = op else { return Err(bad("an operation is not an object")) };
    let mut verbs = members.iter().filter(|(name, _)| *name != "attributes");
    let count =
        |value: &JsonValue| value.as_number().ok_or_else(|| bad("a length is not a whole number"));
    match (verbs.next().map(|(name, value)| (name.as_str(), value)), verbs.next()) {
        (Some(("retain", length)), None) => Ok(QuillOp::Retain(count(length)?, attributes)),
        (Some(("delete", length)), None) => Ok(QuillOp::Delete(count(length)?)),
        (Some(("insert", inserted)), None) => {
            read_insertion(inserted, attributes).map(QuillOp::Insert)
        }
        _ => Err(bad(
            "an operation has one of `insert`, `retain` and `delete`, and may have `attributes`",
        )),
    }
}

fn read_insertion(inserted: &JsonValue, attributes: &Attributes) -> Result<RichContent, EditError> {
    let (mut content, none) = (RichContent::default(), Attributes::new());
    match inserted {
        JsonValue::String(text) if text.contains(MARKER) => {
            let marks = composed(&none, attributes, |name| !LINE_FORMATS.contains(&name));
            content.push_lines(text, &marks, &Block::from_quill(attributes)?);
        }
        JsonValue::String(text) => content.push_text(text, &composed(&none, attributes, |_| true)),
        JsonValue::Map(_) => {
            content.push(RichSpan::Embed(inserted.clone(), composed(&none, attributes, |_| true)))
        }
        _ => return Err(bad("an insertion is a string, or an object for an embed")),
    }
    Ok(content)
}

/// `old` with the changes whose names pass a test. `null` removes.
fn composed(old: &Attributes, changes: &Attributes, counts: impl Fn(&str) -> bool) -> Attributes {
    let mut new = old.clone();
    new.extend(
        changes
            .iter()
            .filter(|(name, _)| counts(name))
            .map(|(name, it)| (name.clone(), it.clone())),
    );
    new.retain(|_, value| *value != JsonValue::Null);
    new
}

impl Block {
    fn to_quill(&self) -> Attributes {
        let mut formats = self.quill_formats();
        let mut explicit = self.clone();
        match &*self.kind {
            "heading" => _ = explicit.attributes.entry("level".into()).or_insert(1.into()),
            "task" => _ = explicit.attributes.entry("checked".into()).or_insert(false.into()),
            _ => {}
        }
        if Self::from_quill(&formats) != Ok(explicit) {
            let path =
                JsonValue::List(self.path.iter().map(|entry| entry.as_str().into()).collect());
            let attributes = JsonValue::Map(self.attributes.clone());
            let whole =
                [("type", self.kind.as_str().into()), ("path", path), ("attributes", attributes)];
            formats.insert(
                "block".into(),
                JsonValue::Map(whole.map(|(name, it)| (name.into(), it)).into()),
            );
        }
        formats
    }

    fn quill_formats(&self) -> Attributes {
        let main: Option<(&str, JsonValue)> = match &*self.kind {
            "heading" => Some(("header", self.level().into())),
            "quote" => Some(("blockquote", true.into())),
            "code" => Some(("code-block", self.language().map_or(true.into(), Into::into))),
            kind @ ("bullet" | "ordered") => Some(("list", kind.into())),
            "task" => {
                Some(("list", if self.is_checked() { "checked" } else { "unchecked" }.into()))
            }
            _ => self
                .container("row")
                .map(|row| ("table", row.strip_prefix("row:").unwrap_or(row).into())),
        };
        let indent = self.path.iter().filter(|entry| *entry == "list").count();
        let plain = PLAIN_FORMATS.map(|name| Some((name, self.attributes.get(name)?.clone())));
        let formats =
            [main, (indent > 0).then(|| ("indent", indent.into()))].into_iter().chain(plain);
        formats.flatten().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn from_quill(formats: &Attributes) -> Result<Self, EditError> {
        let get = |name| {
            formats.get(name).filter(|it| !matches!(it, JsonValue::Null | JsonValue::Bool(false)))
        };
        if let Some(whole) = get("block") {
            return Self::from_whole(whole)
                .ok_or_else(|| bad("a `block` has a `type`, a `path` and `attributes`"));
        }
        let mut block = if let Some(level) = get("header") {
            Self::new("heading").with("level", level.clone())
        } else if let Some(list) = get("list") {
            match list.as_str() {
                Some(kind @ ("bullet" | "ordered")) => Self::new(kind),
                Some(state @ ("checked" | "unchecked")) => {
                    Self::new("task").with("checked", state == "checked")
                }
                _ => return Err(bad("a `list` is `bullet`, `ordered`, `checked` or `unchecked`")),
            }
        } else if let Some(code) = get("code-block") {
            code.as_str()
                .into_iter()
                .fold(Self::new("code"), |block, name| block.with("language", name))
        } else if let Some(row) = get("table") {
            let row = row.as_str().map_or_else(|| row.to_string(), str::to_owned);
            Self::new("cell").within(["table".to_owned(), format!("row:{row}")])
        } else {
            get("blockquote").map_or_else(Self::default, |_| Self::new("quote"))
        };
        let indent =
            get("indent").map_or(Some(0), JsonValue::as_number).filter(|it| *it <= MOST_INDENTS);
        let indent = indent.ok_or_else(|| bad("an `indent` is a whole number up to 64"))?;
        block.path.extend(std::iter::repeat_n("list".to_owned(), indent));
        let plain = PLAIN_FORMATS
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), get(name)?.clone())));
        block.attributes.extend(plain);
        Ok(block)
    }

    /// The same with some of Quill's formats changed. It keeps what those cannot express.
    fn retained(mut self, changes: &Attributes) -> Result<Self, EditError> {
        let formats = self.quill_formats();
        let old = Self::from_quill(&formats)?;
        let new = Self::from_quill(&composed(&formats, changes, |_| true))?;
        if changes.contains_key("block") {
            return Ok(new);
        }
        self.attributes.retain(|name, _| !old.attributes.contains_key(name));
        self.attributes.extend(new.attributes.clone());
        if old.container("row") != new.container("row") {
            self.path.clone_from(&new.path);
        } else if old.path != new.path {
            self.path.retain(|entry| entry != "list");
            self.path.extend(new.path.into_iter().filter(|entry| entry == "list"));
        }
        Ok(if old.kind == new.kind { self } else { Self { kind: new.kind, ..self } })
    }

    fn from_whole(whole: &JsonValue) -> Option<Self> {
        let JsonValue::Map(attributes) = whole.get("attributes")?.clone() else { return None };
        Some(Self {
            kind: whole.get("type")?.as_str()?.into(),
            path: whole.get("path")?.to().ok()?,
            attributes,
        })
    }
}

#[derive(Serialize)]
struct Insertion {
    insert: JsonValue,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
}

impl RichContent {
    /// Reads a Quill delta that only inserts.
    pub fn from_quill(delta: &JsonValue) -> Result<Self, EditError> {
        let mut content = Self::default();
        for op in read(delta)? {
            let QuillOp::Insert(part) = op else { return Err(bad("content has only insertions")) };
            part.spans.into_iter().for_each(|span| content.push(span));
        }
        Ok(content)
    }

    /// The Quill delta that inserts it. No newline is added at the end.
    pub fn to_quill(&self) -> JsonValue {
        let op = |Insertion { insert, attributes }| {
            let attributes =
                (!attributes.is_empty()).then(|| ("attributes".into(), JsonValue::Map(attributes)));
            JsonValue::Map([("insert".into(), insert)].into_iter().chain(attributes).collect())
        };
        JsonValue::List(self.insertions().into_iter().map(op).collect())
    }

    fn insertions(&self) -> Vec<Insertion> {
        let mut ops = Vec::<Insertion>::new();
        for span in &self.spans {
            let (insert, attributes) = match span {
                RichSpan::Text(text, marks) => (text.as_str().into(), marks.clone()),
                RichSpan::Embed(value, marks) => (value.clone(), marks.clone()),
                RichSpan::Marker(block) => (MARKER.to_string().into(), block.to_quill()),
            };
            match (ops.last_mut().filter(|last| last.attributes == attributes), insert) {
                (
                    Some(Insertion { insert: JsonValue::String(before), .. }),
                    JsonValue::String(text),
                ) => before.push_str(&text),
                (_, insert) => ops.push(Insertion { insert, attributes }),
            }
        }
        ops
    }

    /// What a `retain` with these attributes makes of it.
    pub(crate) fn retained(self, changes: &Attributes) -> Result<Self, EditError> {
        let inline = |marks| composed(&marks, changes, |name| !LINE_FORMATS.contains(&name));
        let changes_lines = LINE_FORMATS.iter().any(|name| changes.contains_key(*name));
        let span = |span| {
            Ok(match span {
                RichSpan::Text(text, marks) => RichSpan::Text(text, inline(marks)),
                RichSpan::Embed(value, marks) => RichSpan::Embed(value, inline(marks)),
                RichSpan::Marker(block) if changes_lines => {
                    RichSpan::Marker(block.retained(changes)?)
                }
                marker @ RichSpan::Marker(_) => marker,
            })
        };
        self.spans.into_iter().map(span).collect()
    }
}

impl Serialize for RichContent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.insertions().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RichContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_quill(&JsonValue::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
