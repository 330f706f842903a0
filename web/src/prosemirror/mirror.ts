// A copy of a room's rich text, which follows its patches.

import { Mapping, StepMap } from "prosemirror-transform";
import { type Cursor, keyAndPath, type Patch, type Update } from "../cells.js";
import type { RichTextEditor } from "../editors.js";
import type { Stop } from "../listeners.js";
import { type Line, lengthOf, linesOf, plainOf, splice, widthOf } from "./lines.js";
import type { Target } from "./target.js";

/** A position, and the side whose character it stays with. */
export type Place = [pos: number, side: -1 | 1];

export class Mirror {
  lines: readonly Line[];
  /** How positions have moved since `mark`. */
  drift = new Mapping();
  readonly stop: Stop;
  readonly #target: Target;
  #pins: { place: Place; cursors: (Cursor | undefined)[] }[] = [];
  #updates = 0;
  /** It was read whole, so the patches that are on their way may be in it already. */
  #isAhead = false;

  constructor(target: Target, changed: () => void) {
    this.#target = target;
    this.lines = this.#read();
    const listener = (updates: Update[]) => {
      const before = this.lines;
      this.#take(updates);
      if (this.lines !== before) changed();
    };
    this.stop = target.room.watchCell(target.key, listener, { initial: false, patches: true });
  }

  /** Starts the drift anew. These places, from left to right, stay exact if the text comes whole. */
  mark(places: Place[]): void {
    this.drift = new Mapping();
    const { room, address } = this.#target;
    // A rollback takes the character away that was typed last, so the one on the other side is noted too.
    this.#pins = places.map((place) => {
      const sides = place[1] < 0 ? (["left", "right"] as const) : (["right", "left"] as const);
      return { place, cursors: sides.map((side) => room.cursor(address, place[0], side)) };
    });
  }

  /** Another watch may be told of a change first, and make the editor edit. */
  catchUp(): void {
    const length = this.lines.reduce((sum, line) => sum + lengthOf(line), 0);
    const has = (pos: number) => this.#target.room.cursor(this.#target.address, pos) !== undefined;
    if (has(length + 1) || (length > 0 && !has(length))) this.#reload();
  }

  edit(edit: (text: RichTextEditor) => void): void {
    const [key, path] = keyAndPath(this.#target.address);
    const updates = this.#updates;
    this.#target.room.edit((tx) =>
      edit(path === undefined ? tx.richText(key) : tx.document(key).richText(path)),
    );
    // Inside a watch's listener, the update comes only after that has returned.
    if (this.#updates === updates) this.#reload();
  }

  #take(updates: Update[]): void {
    this.#updates += 1;
    const patches = this.#isAhead ? undefined : this.#patchesOf(updates);
    if (!patches) this.#reload();
    for (const patch of patches ?? []) {
      if (patch.type !== "rich_splice" && patch.type !== "rich_format") continue;
      const width = patch.spans.reduce((sum, span) => sum + widthOf(span), 0);
      const count = patch.type === "rich_splice" ? patch.delete : width;
      this.lines = splice(this.lines, patch.pos, count, patch.spans);
      if (patch.type === "rich_format") continue;
      this.drift.appendMap(new StepMap([patch.pos, count, width]));
    }
  }

  /** Those of this text, unless it has to be read whole. */
  #patchesOf(updates: Update[]): Patch[] | undefined {
    if (!updates.every((update) => update.type === "patch")) return undefined;
    const patches = updates.flatMap((update) => update.patches);
    const { isInDocument, node } = this.#target;
    if (!isInDocument) return patches;
    this.#target.find();
    if (this.#target.node?.id !== node?.id) return undefined;
    const rich = patches.filter(({ type }) => type === "rich_splice" || type === "rich_format");
    // A patch names a text by where it was at that step, which a later step may have changed.
    const mayMove = patches.some(({ type }) => type.startsWith("doc_"));
    if (mayMove && rich.length > 0) return undefined;
    return rich.filter((patch) => "path" in patch && patch.path === node?.path);
  }

  #read(): Line[] {
    if (!this.#isAhead) {
      queueMicrotask(() => {
        this.#isAhead = false;
      });
    }
    this.#isAhead = true;
    return linesOf(this.#target.read());
  }

  #reload(): void {
    const old = plainOf(this.lines);
    this.lines = this.#read();
    const now = plainOf(this.lines);
    const ranges: number[] = [];
    let [from, to] = [0, 0];
    const { room, address } = this.#target;
    const pins = this.#pins.map(({ place, cursors }) => [
      this.drift.map(...place),
      cursors.flatMap((cursor) =>
        cursor === undefined ? [] : (room.position(address, cursor) ?? []),
      )[0],
    ]);
    for (const [was, is] of [...pins, [old.length, now.length]]) {
      if (was === undefined || is === undefined || was < from || is < to) continue;
      ranges.push(...difference(old.slice(from, was), now.slice(to, is), from));
      [from, to] = [was, is];
    }
    this.drift.appendMap(new StepMap(ranges));
  }
}

const isLowSurrogate = (unit = "") => unit >= "\udc00" && unit <= "\udfff";

/** The range of whole characters in which two texts differ, as a `StepMap` takes it. */
function difference(old: string, now: string, offset: number): number[] {
  const most = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === now[start]) start += 1;
  if (isLowSurrogate(old[start])) start -= 1;
  while (start + end < most && old.at(-1 - end) === now.at(-1 - end)) end += 1;
  if (isLowSurrogate(old[old.length - end])) end -= 1;
  return old === now ? [] : [offset + start, old.length - start - end, now.length - start - end];
}
