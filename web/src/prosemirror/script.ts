// Collects edits unit by unit, from left to right, and makes them as few calls.

import type { Mappable } from "prosemirror-transform";
import type { Attributes, Block, Span } from "../cells.js";
import type { RichTextEditor } from "../editors.js";
import type { Json } from "../json.js";
import { append, NO_MARKS, sameJson, widthOf } from "./lines.js";
import { type Marks, valuesOf } from "./marks.js";

interface Marking {
  verb: "mark" | "unmark";
  name: string;
  value: Json;
  from: number;
  to: number;
}

interface Splice {
  pos: number;
  count: number;
  spans: Span[];
  width: number;
  /** Counted from `pos`. */
  markings: Markings;
}

/** Joins the markings of neighbours that get the same. */
class Markings {
  readonly all: Marking[] = [];
  #open: Marking[] = [];
  readonly #marks: Marks;

  constructor(marks: Marks) {
    this.#marks = marks;
  }

  change(from: number, to: number, before: Attributes, after: Attributes): void {
    if (before === after) return;
    this.#open = this.#open.filter((marking) => marking.to >= from);
    const add = (verb: Marking["verb"], name: string, value: Json) => {
      const isAlike = (it: Marking) =>
        it.verb === verb && it.name === name && sameJson(it.value, value);
      const marking = this.#open.find(isAlike) ?? { verb, name, value, from, to: from };
      if (marking.to === marking.from) {
        this.#open.push(marking);
        this.all.push(marking);
      }
      marking.to = to;
    };
    for (const name of Object.keys({ ...before, ...after })) {
      if (sameJson(before[name], after[name])) continue;
      if (!this.#marks.behaviour(name).overlaps) {
        add("mark", name, after[name] ?? null);
        continue;
      }
      const [old, now] = [valuesOf(before[name]), valuesOf(after[name])];
      for (const value of old)
        if (!now.some((it) => sameJson(it, value))) add("unmark", name, value);
      for (const value of now) if (!old.some((it) => sameJson(it, value))) add("mark", name, value);
    }
  }

  run(text: RichTextEditor, start: number): void {
    for (const { verb, name, value, from, to } of this.all) {
      text[verb](start + from, start + to, this.#marks.behaviour(name), value);
    }
  }
}

/** Positions are given as the layout has them, and moved by the drift since. */
export class Script {
  readonly #marks: Marks;
  readonly #drift: Mappable;
  readonly #markings: Markings;
  readonly #blocks: [pos: number, block: Block][] = [];
  readonly #splices: Splice[] = [];
  readonly #last: [pos: number, span: Span][] = [];

  constructor(marks: Marks, drift: Mappable) {
    this.#marks = marks;
    this.#drift = drift;
    this.#markings = new Markings(marks);
  }

  get isEmpty(): boolean {
    const all = [this.#markings.all, this.#blocks, this.#splices, this.#last];
    return all.every((edits) => edits.length === 0);
  }

  format(pos: number, width: number, before: Attributes, after: Attributes): void {
    const from = before === after ? undefined : this.#find(pos);
    if (from !== undefined) this.#markings.change(from, from + width, before, after);
  }

  setBlock(marker: number, block: Block): void {
    const pos = this.#find(marker);
    if (pos !== undefined) this.#blocks.push([pos, block]);
  }

  delete(pos: number, width: number): void {
    const from = width > 0 ? this.#find(pos) : undefined;
    if (from !== undefined) this.#spliceAt(from).count += width;
  }

  /** `marks` are added once the span is there. */
  insert(pos: number, side: number, span: Span, marks = NO_MARKS): void {
    const splice = this.#spliceAt(this.#drift.map(pos, side));
    append(splice.spans, span);
    splice.markings.change(splice.width, splice.width + widthOf(span), NO_MARKS, marks);
    splice.width += widthOf(span);
  }

  /** Inserts to the right of all that the other calls edit, whenever they are made. */
  insertLast(pos: number, span: Span): void {
    this.#last.push([pos, span]);
  }

  run(text: RichTextEditor): void {
    for (const [pos, span] of this.#last.splice(0)) this.insert(pos, 1, span);
    this.#markings.run(text, 0);
    for (const [pos, block] of this.#blocks) text.setBlock(pos, block);
    for (const { pos, count, spans, markings } of this.#splices.toReversed()) {
      if (spans.length === 0) text.delete(pos, count);
      else text.replace(pos, count, spans);
      markings.run(text, pos);
    }
  }

  /** Where a unit is now, unless someone else has deleted it. */
  #find(pos: number): number | undefined {
    const { deleted, pos: now } = this.#drift.mapResult(pos, 1);
    return deleted ? undefined : now;
  }

  #spliceAt(pos: number): Splice {
    const last = this.#splices.at(-1);
    if (last && last.pos + last.count >= pos) return last;
    const splice = { pos, count: 0, spans: [], width: 0, markings: new Markings(this.#marks) };
    this.#splices.push(splice);
    return splice;
  }
}
