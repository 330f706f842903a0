//! Rich content as `Span` in `web/src/cells.ts`.

use serde::{Deserialize, Serialize};
use syncline_crdt::{Attributes, Block, JsonValue, RichContent, RichSpan};

use super::{Fault, from_json};

/// Characters, an embed or a block marker.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Span {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    embed: Option<JsonValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<ShownBlock>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    marks: Attributes,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ShownBlock {
    r#type: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    within: Vec<String>,
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
}

/// Those of a rich text.
pub fn spans_of(content: &RichContent) -> Vec<Span> {
    let span = |span: RichSpan| match span {
        RichSpan::Text(text, marks) => Span { text: Some(text), marks, ..Span::default() },
        RichSpan::Embed(embed, marks) => Span { embed: Some(embed), marks, ..Span::default() },
        RichSpan::Marker(Block { kind, path, attributes, .. }) => Span {
            block: Some(ShownBlock { r#type: kind, within: path, attributes }),
            ..Span::default()
        },
    };
    content.spans().iter().cloned().map(span).collect()
}

pub(super) fn read(json: &str) -> Result<RichContent, Fault> {
    let span = |Span { text, embed, block, marks }| match (text, embed, block) {
        (Some(text), None, None) => Ok(RichSpan::Text(text, marks)),
        (None, Some(embed), None) => Ok(RichSpan::Embed(embed, marks)),
        (None, None, Some(shown)) if marks.is_empty() => {
            let mut block = Block::new(shown.r#type).within(shown.within);
            block.attributes = shown.attributes;
            Ok(RichSpan::Marker(block))
        }
        _ => {
            Err(Fault::invalid("a span has a text, an embed or a block, and a block has no marks"))
        }
    };
    from_json::<Vec<Span>>(json)?.into_iter().map(span).collect()
}
