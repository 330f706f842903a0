// What cells hold, and how they change. Every position in a text counts UTF-16 units.

import type { Json } from "./json.js";

/** Which edits a cell takes. Its first edit decides. */
export type CellKind =
  | "value"
  | "register"
  | "text"
  | "rich_text"
  | "document"
  | "counter"
  | "set"
  | "sequence"
  | "tree";

/**
 * What a cell shows. A text is a string, a counter a number, a set or a sequence an array, a rich
 * text a Quill delta, and a blob a {@link BlobRef}.
 */
export type CellValue = Json | Uint8Array;

/** Names a blob. It may be a cell's value, or stand anywhere in a JSON value. */
export type BlobRef = { blob: string };

/** Marks, or the attributes of a block. A mark that overlaps has the list of its values. */
export type Attributes = { [name: string]: Json };

/** A paragraph, or whatever else holds a line of rich text. */
export interface Block {
  type: string;
  /** The containers that it is in, from the outermost. */
  within?: string[];
  attributes?: Attributes;
}

/** A part of a rich text. An embed takes one position, and so does the marker that ends a block. */
export type Span =
  { text: string; marks?: Attributes } | { embed: Json; marks?: Attributes } | { block: Block };

/** A mark's name, and how it behaves. By default only `link` and `comment` do not grow. */
export interface MarkType {
  name: string;
  grows?: "none" | "start" | "end" | "both";
  overlaps?: boolean;
}

/** A node of a syntax tree. */
export type TreeSeed =
  { element: string } | { leaf: "token" | "trivia" | "raw" | "error"; text: string };

/** Where a text is: a cell's key, or a key and a path in that document. */
export type TextAddress = string | { key: string; path: string };

/** A place in a text that follows edits, and means the same on every replica. */
export type Cursor = string;

/**
 * Who has changed a cell. Another tab's edit is `remote`. A cell that is deleted as `unsynced` has
 * only left the part of the room that is held.
 */
export type Origin = "initial" | "local" | "remote" | "rollback" | "unsynced";

/**
 * One step from a cell as it was to what it is. Each counts the steps before it as made. In a
 * document, `path` is a JSON Pointer.
 */
export type Patch =
  | { type: "splice"; path?: string; pos: number; delete: number; text: string }
  | { type: "rich_splice"; path?: string; pos: number; delete: number; spans: Span[] }
  /** The same characters, now with these marks and blocks. */
  | { type: "rich_format"; path?: string; pos: number; spans: Span[] }
  | { type: "add"; path?: string; amount: number | bigint }
  | { type: "set_add" | "set_remove" | "assign"; value: Json }
  | { type: "sequence_insert" | "sequence_replace"; pos: number; value: Json }
  | { type: "sequence_move"; pos: number; to: number }
  | { type: "sequence_remove"; pos: number }
  | { type: "doc_set" | "doc_insert"; path: string; value: Json }
  | { type: "doc_remove"; path: string }
  | { type: "doc_move"; from: string; path: string };

/** One change to a cell. A CRDT comes whole when it is created, rolled back or replaced. */
export type Update = { key: string; origin: Origin; source?: unknown } & (
  | { type: "set"; value: CellValue }
  | { type: "patch"; patches: Patch[] }
  | { type: "delete" }
);

export function keyAndPath(address: TextAddress): [key: string, path: string | undefined] {
  return typeof address === "string" ? [address, undefined] : [address.key, address.path];
}
