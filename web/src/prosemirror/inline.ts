// The content of a line, to and from nodes.

import { Fragment, type Node, type NodeType } from "prosemirror-model";
import type { Attributes } from "../cells.js";
import { isObject, pack, readAttributes, unpack, writeAttributes } from "./attributes.js";
import { type Inline, NO_MARKS, widthOf } from "./lines.js";
import type { Vocabulary } from "./vocabulary.js";

type Embed = Extract<Inline, { embed: unknown }>;

/** Outside a code block, a newline in a text does not end the block. */
export const NEWLINE = { newline: true };

const CONTENT = "$content";

/** As in Quill, an image's embed is its address, and its other attributes are marks. */
export function embedOf(vocabulary: Vocabulary, node: Node): Embed {
  const name = vocabulary.name(node.type);
  const attributes = writeAttributes(node.type, node.attrs);
  const marks = vocabulary.marks.write(node.marks);
  if (name === "image") {
    const { src = true, ...others } = attributes;
    return { embed: { image: src }, marks: { ...others, ...marks } };
  }
  if (node.childCount > 0) attributes[CONTENT] = node.content.toJSON();
  return { embed: { [name]: pack(attributes) }, marks };
}

/** The node for an embed, if the schema has one that can hold it. */
export function nodeOf(vocabulary: Vocabulary, span: Embed, parent?: NodeType): Node | undefined {
  const stored = span.marks ?? NO_MARKS;
  const marks = vocabulary.marks.read(stored, parent);
  for (const [name, value] of isObject(span.embed) ? Object.entries(span.embed) : []) {
    if (name === "newline") return vocabulary.schema.text("\n", marks);
    const type = vocabulary.type(name);
    if (!type || type.isText || type.isTextblock) continue;
    const attributes: Attributes =
      name === "image" ? { ...stored, ...(value !== true && { src: value }) } : unpack(type, value);
    const attrs = readAttributes(type, attributes);
    try {
      const content = type.isInline ? attributes[CONTENT] : undefined;
      const node = attrs && type.create(attrs, Fragment.fromJSON(type.schema, content), marks);
      node?.check();
      return node;
    } catch {
      return undefined;
    }
  }
  return undefined;
}

/** What a textblock shows of some spans. */
export interface Content {
  nodes: Node[];
  /** The offsets of the embeds that it leaves out. */
  hidden: number[];
}

/** There is none if this type of textblock cannot hold the text. */
export function contentOf(
  vocabulary: Vocabulary,
  spans: readonly Inline[],
  type: NodeType,
): Content | undefined {
  const content: Content = { nodes: [], hidden: [] };
  let [match, offset] = [type.contentMatch, 0];
  for (const span of spans) {
    const node =
      "text" in span
        ? type.schema.text(span.text, vocabulary.marks.read(span.marks ?? NO_MARKS, type))
        : nodeOf(vocabulary, span, type);
    const endsLine = type.spec.code && "embed" in span && node?.isText;
    const next = node && !endsLine ? match.matchType(node.type) : null;
    if (node && next) {
      content.nodes.push(node);
      match = next;
    } else if ("text" in span) {
      return undefined;
    } else {
      content.hidden.push(offset);
    }
    offset += widthOf(span);
  }
  return match.validEnd ? content : undefined;
}
