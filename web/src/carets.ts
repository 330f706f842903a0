// Selections in a room's presence, which the editor bindings share. A peer shows
// `selection: { key, path?, anchor, head }` with cursors, and may show `user: { name, color }`.

import { type Cursor, keyAndPath, type TextAddress } from "./cells.js";
import { SynclineError } from "./errors.js";
import type { Presence } from "./records.js";
import type { Room } from "./room.js";

/** Another peer's selection, in the positions of the room's text. */
export interface Caret {
  peer: string;
  /** Empty if the peer shows none and has no principal, as on a hub without keys. */
  name: string;
  /** A CSS colour, which is safe inside a `style` attribute. */
  color: string;
  anchor: number;
  head: number;
}

type Shown = { key: string; path?: string; anchor: Cursor; head: Cursor };

const MAX_NAME_SCALARS = 40;
/** Hex, a name, or a function of numbers: nothing that could load a URL or end a declaration. */
const COLOR = /^(#[\da-f]{3,8}|[a-z]{3,20}|(rgba?|hsla?|oklch|oklab)\([\da-z\s.,%/+-]{1,60}\))$/i;
/** Each is dark enough for a white label. */
const PALETTE = ["#c2410c", "#15803d", "#0e7490", "#1d4ed8", "#7e22ce", "#be185d", "#a16207"];

/** One editor's part in a room's presence. */
export class Carets {
  readonly #room: Room;
  #own: Shown | undefined;
  /** By peer, the last selection that had a place here. */
  #placed = new Map<string, Shown>();

  constructor(room: Room) {
    this.#room = room;
  }

  /** Shows this selection to the others, in place of any other editor's on this client. */
  show(text: TextAddress, anchor: number, head: number): void {
    const [key, path] = keyAndPath(text);
    // A range holds on to what is inside it, so that it does not grow by what others type beside it.
    const from = this.#room.cursor(text, anchor, anchor < head ? "right" : "left");
    const to = this.#room.cursor(text, head, head < anchor ? "right" : "left");
    if (from === undefined || to === undefined) {
      this.hide();
      return;
    }
    const selection: Shown = { key, anchor: from, head: to };
    // An id still names the text after it has moved in its document.
    if (path !== undefined) selection.path = this.#room.nodeId(key, path) ?? path;
    if (this.#isShowing() && JSON.stringify(selection) === JSON.stringify(this.#own)) return;
    this.#room.presence.update({ selection });
    this.#own = selection;
  }

  /** Takes this editor's selection back, and leaves one that another editor has shown since. */
  hide(): void {
    if (this.#isShowing()) this.#room.presence.update({ selection: undefined });
    this.#own = undefined;
  }

  /** The others' selections in a text. Read them again when the presence or the text changes. */
  others(text: TextAddress): Caret[] {
    const [carets, placed] = [[] as Caret[], new Map<string, Shown>()];
    for (const other of this.#room.presence.others<unknown>()) {
      const latest = selectionOf(other.state);
      if (!latest || !this.#isIn(text, latest)) continue;
      // Presence can overtake the save whose characters it names. The caret waits where it was.
      for (const shown of [latest, this.#placed.get(other.peer)]) {
        const anchor = shown && this.#room.position(text, shown.anchor);
        const head = shown && this.#room.position(text, shown.head);
        if (!shown || anchor === undefined || head === undefined) continue;
        carets.push({ peer: other.peer, ...userOf(other), anchor, head });
        placed.set(other.peer, shown);
        break;
      }
    }
    this.#placed = placed;
    return carets;
  }

  #isShowing(): boolean {
    return this.#own !== undefined && this.#room.presence.own?.selection === this.#own;
  }

  #isIn(text: TextAddress, shown: Shown): boolean {
    const [key, path] = keyAndPath(text);
    if (shown.key !== key) return false;
    if (path === undefined || shown.path === undefined) return path === shown.path;
    const id = this.#room.nodeId(key, path);
    try {
      return id !== undefined && id === this.#room.nodeId(key, shown.path);
    } catch (error) {
      // What the peer has sent is no path.
      if (error instanceof SynclineError) return false;
      throw error;
    }
  }
}

function fieldsOf(value: unknown): { [name: string]: unknown } {
  return typeof value === "object" && value !== null ? { ...value } : {};
}

function selectionOf(state: unknown): Shown | undefined {
  const { key, path, anchor, head } = fieldsOf(fieldsOf(state).selection);
  if (typeof key !== "string" || typeof anchor !== "string" || typeof head !== "string") {
    return undefined;
  }
  return path === undefined || typeof path === "string" ? { key, path, anchor, head } : undefined;
}

function userOf({ peer, principal, state }: Presence<unknown>): Pick<Caret, "name" | "color"> {
  const { name, color } = fieldsOf(fieldsOf(state).user);
  const given = typeof name === "string" ? name.trim() : "";
  const label = [...(given || principal)].slice(0, MAX_NAME_SCALARS).join("");
  const isColor = typeof color === "string" && COLOR.test(color);
  return { name: label, color: isColor ? color : colorFor(label || peer) };
}

function colorFor(name: string): string {
  let hash = 0;
  for (const scalar of name) hash = (Math.imul(hash, 31) + (scalar.codePointAt(0) ?? 0)) >>> 0;
  return PALETTE[hash % PALETTE.length] as string;
}

/** The attributes of the element around what a peer has selected. */
export function selectionAttributes({ color }: Caret): { class: string; style: string } {
  return {
    class: "syncline-selection",
    style: `background-color: color-mix(in srgb, ${color} 22%, transparent)`,
  };
}

/** A bar that takes no room in its line, with the peer's name above it. It needs no style sheet. */
export function caretElement(
  { name, color }: Pick<Caret, "name" | "color">,
  owner: Document = document,
): HTMLElement {
  const caret = owner.createElement("span");
  caret.className = "syncline-caret";
  caret.setAttribute("aria-hidden", "true");
  caret.style.cssText = `position: relative; margin: 0 -1px; border-left: 2px solid ${color};
    pointer-events: none; user-select: none; -webkit-user-select: none`;
  if (name === "") return caret;
  const label = caret.appendChild(owner.createElement("span"));
  label.className = "syncline-caret-name";
  label.textContent = name;
  label.style.cssText = `position: absolute; left: -2px; bottom: 100%; z-index: 1; padding: 0 4px;
    border-radius: 3px 3px 3px 0; background-color: ${color}; color: white; white-space: nowrap;
    font: 600 10px/14px system-ui, sans-serif; text-indent: 0`;
  return caret;
}
