// A copy of a room's rich text, which follows its patches.

import { Mapping, StepMap } from "prosemirror-transform";
import { type Cursor, keyAndPath, type Patch, type TextAddress, type Update } from "../cells.js";
import type { RichTextEditor } from "../editors.js";
import { SynclineError } from "../errors.js";
import type { Stop } from "../listeners.js";
import type { Room } from "../room.js";
import { type Line, lengthOf, linesOf, plainOf, splice, widthOf } from "./lines.js";

/** A position, and the side whose character it stays with. */
export type Place = [pos: number, side: -1 | 1];

/** A rich text that is absent reads as empty, and any other kind of cell or node is an error. */
export function readLines(room: Room, address: TextAddress): Line[] {
  const [key, path] = keyAndPath(address);
  const spans = room.spans(address);
  if (spans) return linesOf(spans);
  const kind = room.kind(key);
  const isAbsent =
    kind === undefined ||
    (path !== undefined && kind === "document" && room.nodeId(key, path) === undefined);
  if (isAbsent) return [];
  throw new SynclineError(
    "wrong_kind",
    `"${key}${path ?? ""}" holds something other than a rich text`,
  );
}

export class Mirror {
  lines: readonly Line[];
  /** How positions have moved since `mark`. */
  drift = new Mapping();
  readonly stop: Stop;
  readonly #room: Room;
  readonly #address: TextAddress;
  #node: string | undefined;
  #pins: { place: Place; cursor: Cursor }[] = [];
  #updates = 0;
  /** It was read whole, so the patches that are on their way may be in it already. */
  #isAhead = false;

  constructor(room: Room, address: TextAddress, changed: () => void) {
    this.#room = room;
    this.#address = address;
    this.lines = this.#read();
    const listener = (updates: Update[]) => {
      const before = this.lines;
      this.#take(updates);
      if (this.lines !== before) changed();
    };
    this.stop = room.watchCell(keyAndPath(address)[0], listener, { initial: false, patches: true });
  }

  /** Starts the drift anew. These places, from left to right, stay exact if the text comes whole. */
  mark(places: Place[]): void {
    this.drift = new Mapping();
    this.#pins = places.flatMap((place) => {
      const cursor = this.#room.cursor(this.#address, place[0], place[1] < 0 ? "left" : "right");
      return cursor === undefined ? [] : [{ place, cursor }];
    });
  }

  /** Another watch may be told of a change first, and make the editor edit. */
  catchUp(): void {
    const length = this.lines.reduce((sum, line) => sum + lengthOf(line), 0);
    const has = (pos: number) => this.#room.cursor(this.#address, pos) !== undefined;
    if (has(length + 1) || (length > 0 && !has(length))) this.#reload();
  }

  edit(edit: (text: RichTextEditor) => void): void {
    const [key, path] = keyAndPath(this.#address);
    const updates = this.#updates;
    this.#room.edit((tx) =>
      edit(path === undefined ? tx.richText(key) : tx.document(key).richText(path)),
    );
    // Inside a watch's listener, the update comes only after that has returned.
    if (this.#updates === updates) this.#reload();
  }

  /** Whether a key and a path name this text. */
  isAt(key: string, path: string | undefined): boolean {
    const [ownKey, ownPath] = keyAndPath(this.#address);
    if (key !== ownKey || path === undefined || ownPath === undefined) {
      return key === ownKey && path === ownPath;
    }
    return this.#node !== undefined && this.#room.nodeId(key, path) === this.#node;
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
      if (patch.type === "rich_splice")
        this.drift.appendMap(new StepMap([patch.pos, count, width]));
    }
  }

  /** Those of this text, unless it has to be read whole. */
  #patchesOf(updates: Update[]): Patch[] | undefined {
    if (!updates.every((update) => update.type === "patch")) return undefined;
    const patches = updates.flatMap((update) => update.patches);
    const [key, path] = keyAndPath(this.#address);
    if (path === undefined) return patches;
    if (this.#room.nodeId(key, path) !== this.#node) return undefined;
    const rich = patches.filter(({ type }) => type === "rich_splice" || type === "rich_format");
    // A patch names a text by where it was at that step, which a later step may have changed.
    const mayMove = patches.some(({ type }) => type.startsWith("doc_"));
    if (mayMove && rich.length > 0) return undefined;
    const here = this.#room.nodePath(key, path);
    return rich.filter((patch) => "path" in patch && patch.path === here);
  }

  #read(): Line[] {
    const [key, path] = keyAndPath(this.#address);
    this.#node = path === undefined ? undefined : this.#room.nodeId(key, path);
    if (!this.#isAhead) {
      queueMicrotask(() => {
        this.#isAhead = false;
      });
    }
    this.#isAhead = true;
    return linesOf(this.#room.spans(this.#address) ?? []);
  }

  #reload(): void {
    const old = plainOf(this.lines);
    this.lines = this.#read();
    const now = plainOf(this.lines);
    const ranges: number[] = [];
    let [from, to] = [0, 0];
    const pins = this.#pins.map(({ place, cursor }) => [
      this.drift.map(...place),
      this.#room.position(this.#address, cursor),
    ]);
    for (const [was, is] of [...pins, [old.length, now.length]]) {
      if (was === undefined || is === undefined || was < from || is < to) continue;
      ranges.push(...difference(old.slice(from, was), now.slice(to, is), from));
      [from, to] = [was, is];
    }
    this.drift.appendMap(new StepMap(ranges));
  }
}

/** The range in which two texts differ, as a `StepMap` takes it. */
function difference(old: string, now: string, offset: number): number[] {
  const most = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === now[start]) start += 1;
  while (start + end < most && old.at(-1 - end) === now.at(-1 - end)) end += 1;
  return old === now ? [] : [offset + start, old.length - start - end, now.length - start - end];
}
