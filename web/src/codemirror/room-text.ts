import type { ChangeSet, Text } from "@codemirror/state";
import { keyAndPath, type TextAddress, type Update } from "../cells.js";
import { SynclineError } from "../errors.js";
import type { Stop } from "../listeners.js";
import type { Room } from "../room.js";
import { changesBetween, changesInTurn } from "./changes.js";
import type { Replacement } from "./diff.js";

/** The editor's side of a {@link RoomText}. */
export interface TextListener {
  /** The text has changed, other than through `edit`. */
  changed(changes: ChangeSet): void;
  /** Where the user is in the text. */
  caret(): number;
}

/** What is there: `""` if it is nothing yet, and `undefined` if it is no plain text. */
function read(room: Room, address: TextAddress): string | undefined {
  const [key, path] = keyAndPath(address);
  const kind = room.kind(key);
  if (kind === undefined) return "";
  if (kind !== (path === undefined ? "text" : "document")) return undefined;
  const value = path === undefined ? room.peek(key) : room.node(key, path);
  if (value === undefined) return "";
  // A document's plain string reads like a text, but has no cursors.
  return typeof value === "string" && room.cursor(address, 0) !== undefined ? value : undefined;
}

export function checkPlainText(room: Room, address: TextAddress): void {
  if (read(room, address) !== undefined) return;
  const place = keyAndPath(address).join("");
  throw new SynclineError("wrong_kind", `"${place}" holds something other than a plain text`);
}

/** One text of a room, followed and edited as CodeMirror's changes. */
export class RoomText {
  readonly #room: Room;
  readonly #key: string;
  readonly #listener: TextListener;
  readonly #stop: Stop;
  #text: Text;
  /** In a document: the text's id, and its path as patches name it. */
  #node: { id: string; path: string } | undefined;
  /** In a document: where to look for a text, or to create one, while there is no node. */
  #home: string | undefined;
  /** The room has been read, so the patches that are still on their way may be in `#text`. */
  #isAhead = false;
  #hasHeardEdit = false;

  /** `start` is what the editor has. Call `reread` to be told how the room differs. */
  constructor(room: Room, address: TextAddress, start: Text, listener: TextListener) {
    this.#room = room;
    [this.#key, this.#home] = keyAndPath(address);
    this.#text = start;
    this.#listener = listener;
    const hear = (updates: Update[]) => {
      for (const update of updates) this.#hear(update);
    };
    this.#stop = room.watchCell(this.#key, hear, { initial: false, patches: true });
  }

  get address(): TextAddress {
    const path = this.#node?.id ?? this.#home;
    return path === undefined ? this.#key : { key: this.#key, path };
  }

  /** Whether a selection's key and path name this text. */
  isAt(key: string, path: string | undefined): boolean {
    return key === this.#key && path === this.#node?.path;
  }

  /** Whether the room has this position in the text. It has none in one that is yet to be created. */
  has(pos: number): boolean {
    return this.#room.cursor(this.address, pos) !== undefined;
  }

  /** Rereads if the room has changed untold, as it has while an earlier watch is being told. */
  catchUp(): void {
    const { length } = this.#text;
    if (this.has(length + 1) || (length > 0 && !this.has(length))) this.reread();
  }

  reread(): void {
    this.#findNode();
    this.#distrustPatches();
    const now = read(this.#room, this.address) ?? "";
    this.#take(changesBetween(this.#text, now, this.#listener.caret()));
  }

  /** Makes one save. If that throws, the listener has first been told to take the change back. */
  edit(changes: ChangeSet): void {
    const before = this.#text;
    const [key, path] = keyAndPath(this.address);
    this.#text = changes.apply(before);
    this.#hasHeardEdit = false;
    try {
      this.#room.edit(
        (tx) => {
          const text = path === undefined ? tx.text(key) : tx.document(key).text(path);
          changes.iterChanges((from, to, pos, _, insert) => {
            text.splice(pos, to - from, insert.toString());
          });
        },
        { source: this },
      );
    } catch (error) {
      this.#take(changes.invert(before));
      throw error;
    }
    // Made inside a watch, the save may have passed patches whose positions do not count it.
    if (!this.#hasHeardEdit) this.#distrustPatches();
  }

  stop(): void {
    this.#stop();
  }

  #hear(update: Update): void {
    const isOwn = update.source === this;
    this.#hasHeardEdit ||= isOwn;
    const steps = this.#isAhead ? undefined : this.#stepsOf(update);
    if (!steps) this.reread();
    else if (!isOwn && steps.length > 0) this.#take(changesInTurn(steps, this.#text.length));
  }

  /** An update's splices of this text, unless it may have done more to it. */
  #stepsOf(update: Update): Replacement[] | undefined {
    if (update.type !== "patch" || (this.#home !== undefined && !this.#node)) return undefined;
    const steps: Replacement[] = [];
    for (const patch of update.patches) {
      if (patch.type.startsWith("doc_")) return undefined;
      if (patch.type === "splice" && patch.path === this.#node?.path) {
        steps.push({ from: patch.pos, to: patch.pos + patch.delete, insert: patch.text });
      }
    }
    return steps;
  }

  #take(changes: ChangeSet): void {
    this.#text = changes.apply(this.#text);
    this.#listener.changed(changes);
  }

  /** Watches are told without a break, so none is behind by the next microtask. */
  #distrustPatches(): void {
    if (this.#isAhead) return;
    this.#isAhead = true;
    queueMicrotask(() => {
      this.#isAhead = false;
    });
  }

  /** Stays with a node for as long as it lives, and never passes to a list's next item. */
  #findNode(): void {
    if (this.#home === undefined) return;
    const [room, key] = [this.#room, this.#key];
    const isDocument = room.kind(key) === "document";
    const [, item, rest] = /^(.*\/\d+)(\/.*|)$/s.exec(this.#home) ?? [];
    const itemId = isDocument && item !== undefined ? room.nodeId(key, item) : undefined;
    if (itemId !== undefined) this.#home = itemId + rest;
    const places = isDocument ? [this.#node?.id ?? this.#home, this.#home] : [];
    this.#node = undefined;
    for (const place of places) {
      const [id, path] = [room.nodeId(key, place), room.nodePath(key, place)];
      if (id !== undefined && path !== undefined) this.#node ??= { id, path };
    }
  }
}
