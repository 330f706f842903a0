// A schema's marks, to and from those of a rich text.

import { Mark, type MarkType, type NodeType, type Schema } from "prosemirror-model";
import type { Attributes, MarkType as Behaviour } from "../cells.js";
import type { Json } from "../json.js";
import { isObject, pack, readAttributes, unpack, writeAttributes } from "./attributes.js";
import { NO_MARKS } from "./lines.js";

const USUAL = new Map([
  ["strong", "bold"],
  ["em", "italic"],
  ["strikethrough", "strike"],
]);

/** The value of `link` is just the address, so its other attributes are a mark beside it. */
const OF_LINK = "link.attributes";

export class Marks {
  readonly #names = new Map<MarkType, string>();
  readonly #types = new Map<string, MarkType>();
  readonly #written = new WeakMap<readonly Mark[], Attributes>();

  constructor(schema: Schema) {
    for (const type of Object.values(schema.marks)) {
      const usual = USUAL.get(type.name);
      const name = usual && !schema.marks[usual] ? usual : type.name;
      this.#names.set(type, name);
      this.#types.set(name, type);
    }
  }

  /** How the mark of this name is to grow and overlap. */
  behaviour(name: string): Required<Behaviour> {
    const type = this.#types.get(name);
    const isFixed = !type || type.spec.inclusive === false || ["link", "comment"].includes(name);
    const overlaps = name === "comment" || (!!type && !isLink(type) && !type.excludes(type));
    return { name, grows: isFixed ? "none" : "end", overlaps };
  }

  write(marks: readonly Mark[]): Attributes {
    if (marks.length === 0) return NO_MARKS;
    const known = this.#written.get(marks);
    if (known) return known;
    const written: Attributes = {};
    for (const { type, attrs } of marks) {
      const name = this.#names.get(type) as string;
      const attributes = writeAttributes(type, attrs);
      if (isLink(type) && typeof attrs.href === "string") {
        const { href: _, ...others } = attributes;
        written[name] = attrs.href;
        if (Object.keys(others).length > 0) written[OF_LINK] = others;
      } else if (this.behaviour(name).overlaps) {
        written[name] = [...valuesOf(written[name]), pack(attributes)];
      } else {
        written[name] = pack(attributes);
      }
    }
    this.#written.set(marks, written);
    return written;
  }

  /** Those that the schema has, that `parent` allows, and that go together. */
  read(stored: Attributes, parent?: NodeType): readonly Mark[] {
    let marks = Mark.none;
    for (const [name, type] of stored === NO_MARKS ? [] : this.#types) {
      const found = Object.hasOwn(stored, name) ? stored[name] : undefined;
      if (found === undefined || found === false || parent?.allowsMarkType(type) === false)
        continue;
      for (const value of this.behaviour(name).overlaps ? valuesOf(found) : [found]) {
        const attributes = isLink(type) ? linkOf(value, stored[OF_LINK]) : unpack(type, value);
        const attrs = attributes && readAttributes(type, attributes);
        if (attrs) marks = type.create(attrs).addToSet(marks);
      }
    }
    return marks;
  }
}

/** The values of a mark that overlaps. */
export function valuesOf(value: Json | undefined): Json[] {
  if (value === undefined) return [];
  return Array.isArray(value) ? value : [value];
}

function isLink(type: MarkType): boolean {
  return type.name === "link" && type.spec.attrs?.href !== undefined;
}

/** Some schemas put any address in the page, so one that would run a peer's script is not shown. */
function linkOf(value: Json, others: Json | undefined): Attributes | undefined {
  const link = isObject(value) ? value : { ...(isObject(others) && others), href: value };
  const { href = "" } = link;
  if (typeof href !== "string") return value === true ? {} : undefined;
  // A browser skips spaces and control characters when it reads the scheme.
  return /^(javascript|vbscript|data):/i.test(href.replace(/[^!-~]/g, "")) ? undefined : link;
}
