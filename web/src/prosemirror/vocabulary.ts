// What a schema's nodes are called in a rich text.

import { type Attrs, Mark, type Node, type NodeType, type Schema } from "prosemirror-model";
import type { Attributes } from "../cells.js";
import { invalid } from "../errors.js";
import { readAttributes, writeAttributes } from "./attributes.js";
import { Marks } from "./marks.js";
import { type Frame, LIST_TYPES, OF_ITEM } from "./shape.js";

/** A node without its content. */
export interface Markup {
  type: NodeType;
  attrs: Attrs;
  marks: readonly Mark[];
}

const isText = (type: NodeType) => type.isTextblock;
const isLeaf = (type: NodeType) => type.isLeaf;
const isBox = (type: NodeType) => type.isBlock && !type.isLeaf && !type.isTextblock;

/** A list can be flat only if all its children are containers of one type. */
function isList(type: NodeType): boolean {
  const matches = new Set([type.contentMatch]);
  const children = new Set<NodeType>();
  for (const match of matches) {
    for (let index = 0; index < match.edgeCount; index += 1) {
      children.add(match.edge(index).type);
      matches.add(match.edge(index).next);
    }
  }
  return children.size === 1 && [...children].every(isBox);
}

/** A rich text's own names, each with what a node must be to get it, and the usual schemas' names. */
const USUAL: [name: string, suits: (type: NodeType) => boolean, ...names: string[]][] = [
  ["paragraph", isText],
  ["heading", isText],
  ["code", (type) => isText(type) && type.spec.code === true, "code_block", "codeBlock"],
  ["quote", isBox, "blockquote"],
  ["bullet", isList, "bullet_list", "bulletList"],
  ["ordered", isList, "ordered_list", "orderedList"],
  ["task", isList, "task_list", "taskList"],
  ["table", isBox],
  ["row", isBox, "table_row", "tableRow"],
  ["cell", isBox, "table_cell", "tableCell"],
  ["header", isBox, "table_header", "tableHeader"],
  ["image", (type) => isLeaf(type) && type.spec.attrs?.src !== undefined],
  ["break", isLeaf, "hard_break", "hardBreak"],
  ["rule", isLeaf, "horizontal_rule", "horizontalRule"],
  ["list", () => false],
  ["newline", () => false],
];

const NODE_MARKS = "$marks";
const vocabularies = new WeakMap<Schema, Vocabulary>();

export class Vocabulary {
  readonly schema: Schema;
  readonly marks: Marks;
  /** What may stand in for a block that is unknown or out of place, the likeliest first. */
  readonly standIns: Markup[];
  readonly #names = new Map<NodeType, string>();
  readonly #types = new Map<string, NodeType>();

  static of(schema: Schema): Vocabulary {
    const vocabulary = vocabularies.get(schema) ?? new Vocabulary(schema);
    vocabularies.set(schema, vocabulary);
    return vocabulary;
  }

  private constructor(schema: Schema) {
    if (schema.topNodeType.inlineContent) {
      throw invalid("the schema's top node must hold blocks; put its text in a paragraph");
    }
    this.schema = schema;
    this.marks = new Marks(schema);
    const types = Object.values(schema.nodes);
    for (const type of types) {
      const [usual] =
        USUAL.find(
          ([name, suits, ...names]) => [name, ...names].includes(type.name) && suits(type),
        ) ?? [];
      const isTaken = USUAL.some(([name]) => name === type.name);
      const own = (isTaken ? "node." : "") + encodeURIComponent(type.name);
      const name = usual && !this.#types.has(usual) ? usual : own;
      this.#names.set(type, name);
      this.#types.set(name, type);
    }
    const rank = (type: NodeType) => (type.name === "paragraph" ? 0 : type.spec.code ? 2 : 1);
    const textblocks = types.filter(isText).sort((one, other) => rank(one) - rank(other));
    this.standIns = textblocks.flatMap((type) => this.#markup(type, {}) ?? []);
  }

  name(type: NodeType): string {
    return this.#names.get(type) as string;
  }

  type(name: string): NodeType | undefined {
    return this.#types.get(name);
  }

  /** The attributes of a block node, as a rich text holds them. */
  attributes(node: Node): Attributes {
    const attributes = writeAttributes(node.type, node.attrs);
    const name = this.name(node.type);
    if (name === "heading" && node.attrs.level != null) attributes.level = node.attrs.level;
    if (name === "header") attributes.header = true;
    if (node.marks.length > 0) attributes[NODE_MARKS] = this.marks.write(node.marks);
    return attributes;
  }

  textblock(name: string, attributes: Attributes): Markup | undefined {
    const type = this.type(name);
    if (!type?.isTextblock) return undefined;
    if (name !== "heading") return this.#markup(type, attributes);
    // Schemas make a tag's name of it.
    const level = Number.isInteger(attributes.level) ? (attributes.level as number) : 1;
    return this.#markup(type, { ...attributes, level: Math.min(Math.max(level, 1), 6) });
  }

  /** The nodes that a frame stands for: one, or a list and its item, or none that the schema has. */
  containers({ kind, item, attributes }: Frame): Markup[] {
    if (kind === "list") return this.#list(item, attributes);
    const header = kind === "cell" && attributes.header === true ? this.type("header") : undefined;
    const type = header ?? this.type(kind);
    const markup = type && isBox(type) ? this.#markup(type, attributes) : undefined;
    return markup ? [markup] : [];
  }

  #list(item: string | undefined, attributes: Attributes): Markup[] {
    const type = [item ?? "bullet", ...LIST_TYPES].map((name) => this.type(name)).find(Boolean);
    if (!type) return [];
    const ofItem = Object.entries(attributes)
      .filter(([name]) => name.startsWith(OF_ITEM))
      .map(([name, value]) => [name.slice(OF_ITEM.length), value]);
    const outer = this.#markup(type, attributes);
    const inner = this.#markup(type.contentMatch.edge(0).type, Object.fromEntries(ofItem));
    return outer && inner ? [outer, inner] : [];
  }

  #markup(type: NodeType, attributes: Attributes): Markup | undefined {
    const attrs = readAttributes(type, attributes);
    const stored = attributes[NODE_MARKS];
    const marks = stored ? this.marks.read(Object(stored)) : Mark.none;
    return attrs && { type, attrs, marks };
  }
}
