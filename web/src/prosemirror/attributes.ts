// The attributes of nodes and marks, to and from JSON.

import type { Attrs, MarkType, NodeType } from "prosemirror-model";
import type { Attributes } from "../cells.js";
import type { Json } from "../json.js";
import { sameJson } from "./lines.js";

/** In a rich text `null` removes an attribute, which then reads as its default. */
const NULL = { $null: true };

export function isObject(value: Json | undefined): value is Attributes {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** What schemas call by other names than a rich text does. */
function storedName(type: NodeType | MarkType, name: string): string {
  if (name === "textAlign" && !type.spec.attrs?.align) return "align";
  return name === "order" && type.name === "ordered_list" ? "start" : name;
}

/** Those that differ from their defaults. */
export function writeAttributes(type: NodeType | MarkType, attrs: Attrs): Attributes {
  const attributes: Attributes = {};
  for (const [name, spec] of Object.entries(type.spec.attrs ?? {})) {
    const value: Json | undefined = attrs[name];
    if (value === undefined || sameJson(value, spec.default)) continue;
    attributes[storedName(type, name)] = value ?? NULL;
  }
  return attributes;
}

/** A value that the schema refuses reads as the default. Without a default, there is no result. */
export function readAttributes(type: NodeType | MarkType, stored: Attributes): Attrs | undefined {
  const attrs: Record<string, unknown> = {};
  for (const [name, spec] of Object.entries(type.spec.attrs ?? {})) {
    const found = stored[storedName(type, name)];
    const value = sameJson(found, NULL) ? null : found;
    if (value !== undefined && isValid(value, spec.validate)) attrs[name] = value;
    else if ("default" in spec) attrs[name] = spec.default;
    else return undefined;
  }
  return attrs;
}

function isValid(value: Json, validate: string | ((value: unknown) => void) | undefined): boolean {
  if (typeof validate === "string") {
    return validate.split("|").includes(value === null ? "null" : typeof value);
  }
  try {
    validate?.(value);
    return true;
  } catch {
    return false;
  }
}

/** The value of a mark or an embed: its attributes, or `true` if it has none. */
export function pack(attributes: Attributes): Json {
  return Object.keys(attributes).length > 0 ? attributes : true;
}

/** Any other value, such as Quill's `"color": "red"`, is that of the first attribute. */
export function unpack(type: NodeType | MarkType, value: Json): Attributes {
  if (isObject(value)) return value;
  const [first] = Object.keys(type.spec.attrs ?? {});
  return first === undefined || value === true ? {} : { [first]: value };
}
