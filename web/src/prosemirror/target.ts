// Which rich text of a room an editor is bound to.

import { keyAndPath, type Span, type TextAddress } from "../cells.js";
import { invalid, SynclineError } from "../errors.js";
import type { Room } from "../room.js";

/** In a document it stays with a node for as long as that lives, and never passes to a list's next item. */
export class Target {
  readonly room: Room;
  readonly key: string;
  /** In a document: the text's id, and its path as patches name it. */
  node: { id: string; path: string } | undefined;
  /** In a document: where to look for a text, or to create one, while there is no node. */
  #home: string | undefined;

  /** A rich text may be absent, but any other kind of cell or node is an error. */
  constructor(room: Room, text: TextAddress) {
    if (typeof room?.watchCell !== "function") throw invalid("room must be an open room; await it");
    if (typeof text !== "string" && typeof text?.path !== "string") {
      throw invalid("text must be a cell's key, or { key, path } for a rich text in a document");
    }
    this.room = room;
    [this.key, this.#home] = keyAndPath(text);
    this.find();
    const kind = room.kind(this.key);
    const isUsable =
      this.#home === undefined
        ? kind === "rich_text"
        : kind === "document" && (!this.node || room.spans(this.address) !== undefined);
    if (kind === undefined || isUsable) return;
    const place = keyAndPath(text).join("");
    throw new SynclineError("wrong_kind", `"${place}" holds something other than a rich text`);
  }

  get isInDocument(): boolean {
    return this.#home !== undefined;
  }

  get address(): TextAddress {
    const path = this.node?.id ?? this.#home;
    return path === undefined ? this.key : { key: this.key, path };
  }

  /** Whether a selection's key and path name this text. */
  isAt(key: string, path: string | undefined): boolean {
    return key === this.key && path === this.node?.path;
  }

  read(): Span[] {
    this.find();
    return this.room.spans(this.address) ?? [];
  }

  /** Looks where the node is now. */
  find(): void {
    if (this.#home === undefined) return;
    const { room, key } = this;
    const known = this.node?.id;
    this.node = undefined;
    if (room.kind(key) !== "document") return;
    const [, item, rest] = /^(.*\/\d+)(\/.*|)$/s.exec(this.#home) ?? [];
    const itemId = item === undefined ? undefined : room.nodeId(key, item);
    if (itemId !== undefined) this.#home = itemId + rest;
    for (const place of [known ?? this.#home, this.#home]) {
      const [id, path] = [room.nodeId(key, place), room.nodePath(key, place)];
      if (id !== undefined && path !== undefined) this.node ??= { id, path };
    }
  }
}
