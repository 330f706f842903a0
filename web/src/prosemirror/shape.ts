// A block with its containers spelled out. `quote`, `cell` and the list types are short for a
// paragraph in one more container.

import type { Attributes, Block } from "../cells.js";
import type { Json } from "../json.js";

/** A container, as one line sees it. A frame of the kind `list` is a list and its item at once. */
export interface Frame {
  kind: string;
  /** Tells it from its neighbours. */
  id: string;
  attributes: Attributes;
  /** The type of the list, on the line that starts an item. */
  item?: string;
}

export interface Shape {
  frames: Frame[];
  type: string;
  attributes: Attributes;
}

export const LIST_TYPES = ["bullet", "ordered", "task"];

/** The id of a container that no two lines share. */
export const OWN = "*";

/** Holds the id of a list or a code block, which have no entry in a path. */
export const GROUP = "$group";

/** Starts the names of an item's attributes, among those of its list. */
export const OF_ITEM = "item.";

const ITEM = "$item";
const CHECKED = `${OF_ITEM}checked`;

export function shapeOf(block: Block | undefined): Shape {
  let type = block?.type ?? "paragraph";
  const frames = (block?.within ?? []).map((entry): Frame => {
    const [kind = "", ...id] = entry.split(":");
    return { kind, id: id.join(":"), attributes: {} };
  });
  const implied = impliedBy(type);
  if (implied) {
    frames.push(implied);
    type = "paragraph";
  }
  const attributes: Attributes = {};
  for (const [full, value] of Object.entries(block?.attributes ?? {})) {
    const [, name = "", depth] = /^(.*)@(\d+)$/.exec(full) ?? [];
    const frame = frames[Number(depth)];
    if (full === "checked" && implied?.item === "task") implied.attributes[CHECKED] = value;
    else if (!frame) define(attributes, full, value);
    else if (frame.kind === "list" && name === ITEM) frame.item ??= listType(value);
    else if (frame.kind === "list" && name === GROUP) frame.id = String(value);
    else define(frame.attributes, name, value);
  }
  return { frames, type, attributes };
}

export function blockOf(shape: Shape): Block {
  const last = shape.frames.at(-1);
  const short = shape.type === "paragraph" && last ? shortFor(last) : undefined;
  const attributes = { ...shape.attributes };
  const within: string[] = [];
  shape.frames.forEach((frame, depth) => {
    const isImplied = short !== undefined && depth === shape.frames.length - 1;
    for (const [name, value] of Object.entries(frame.attributes)) {
      const isPlain = isImplied && short === "task" && name === CHECKED;
      attributes[isPlain ? "checked" : `${name}@${depth}`] = value;
    }
    if (frame.item && frame.id) attributes[`${GROUP}@${depth}`] = frame.id;
    if (isImplied) return;
    if (frame.item) attributes[`${ITEM}@${depth}`] = frame.item;
    within.push(frame.id && !frame.item ? `${frame.kind}:${frame.id}` : frame.kind);
  });
  return {
    type: short ?? shape.type,
    ...(within.length > 0 && { within }),
    ...(Object.keys(attributes).length > 0 && { attributes }),
  };
}

function impliedBy(type: string): Frame | undefined {
  if (type === "quote") return { kind: type, id: "", attributes: {} };
  if (type === "cell") return { kind: type, id: OWN, attributes: {} };
  return LIST_TYPES.includes(type)
    ? { kind: "list", id: "", attributes: {}, item: type }
    : undefined;
}

function shortFor({ kind, id, item }: Frame): string | undefined {
  return (kind === "quote" && id === "") || (kind === "cell" && id === OWN) ? kind : item;
}

function listType(value: Json): string {
  return LIST_TYPES.find((type) => type === value) ?? "bullet";
}

/** A peer chooses the name, and assigning to `__proto__` would not store it. */
function define(attributes: Attributes, name: string, value: Json): void {
  const property = { value, enumerable: true, writable: true, configurable: true };
  Object.defineProperty(attributes, name, property);
}
