import type { UndoCore } from "../wasm/core.js";
import { keyAndPath, type TextAddress } from "./cells.js";
import { checkIndex, checkText } from "./errors.js";
import type { Save } from "./save.js";

/** Which saves an undo manager covers, and how it groups them. */
export interface UndoOptions {
  keys?: string[];
  /** `""` is the whole room. */
  prefixes?: string[];
  /** It covers the calls of these that have the option `undo`. */
  mutators?: string[];
  /** How many undos it keeps. Default: 100. */
  limit?: number;
  /** Typing in one text is undone together until a pause of this many milliseconds. Default: 500. */
  pause?: number;
}

/** A range of a text. `path` is for one in a document. */
export interface Selection {
  key: string;
  path?: string;
  anchor: number;
  head: number;
}

/** The save that an undo or a redo has made, and what was selected before the saves that it takes back. */
export interface Undone {
  save: Save;
  selection?: Selection;
  /** The `label` of those saves. */
  label?: string;
}

/** Undoes this client's own saves, from when it is made, and leaves what others have written. */
export class UndoManager {
  readonly #core: UndoCore;
  readonly #made: (local: number) => Save;

  /** @internal */
  constructor(core: UndoCore, made: (local: number) => Save) {
    this.#core = core;
    this.#made = made;
  }

  /** Takes back the latest group of saves that still has an effect, as a new save. */
  undo(): Undone | undefined {
    return this.#go(false);
  }

  redo(): Undone | undefined {
    return this.#go(true);
  }

  get canUndo(): boolean {
    return this.#core.can(false);
  }

  get canRedo(): boolean {
    return this.#core.can(true);
  }

  /** Notes what the user has selected, for the next group of saves. */
  select(text: TextAddress, anchor: number, head: number): void {
    this.#core.select(...keyAndPath(text), checkIndex("anchor", anchor), checkIndex("head", head));
  }

  /** Covers one more cell from now on. */
  cover(key: string): void {
    this.#core.cover(checkText("key", key));
  }

  /** Has the next save begin a group, even if it goes on typing. */
  endGroup(): void {
    this.#core.endGroup();
  }

  /** Forgets all that could be undone or redone. */
  clear(): void {
    this.#core.clear();
  }

  /** Stops recording now. One that is merely dropped stops when it is collected. */
  stop(): void {
    this.#core.stop();
  }

  #go(isRedo: boolean): Undone | undefined {
    const made: ({ ticket: number } & Omit<Undone, "save">) | undefined = this.#core.go(isRedo);
    if (!made) return undefined;
    const { ticket, ...rest } = made;
    return { save: this.#made(ticket), ...rest };
  }
}
