// The editors that a transaction gives for one cell. Positions in texts count UTF-16 units.

import type { Block, MarkType, Span, TreeSeed } from "./cells.js";
import { checkIndex, checkText } from "./errors.js";
import { type Json, stringify } from "./json.js";

/** @internal What a transaction works on: a room here, or one on a hub. */
export interface Cells {
  get<T>(key: string): T | undefined;
  keys(prefix: string): string[];
  revision(key: string): number | undefined;
  apply(edit: string): void;
  clear(key: string): void;
  splice(key: string, path: Path, isRich: boolean, pos: number, count: number, text: string): void;
  replace(key: string, path: Path, pos: number, count: number, spans: string): void;
  scalars(key: string, path: Path, pos: number): number;
  length(key: string, path: Path): number;
  node<T>(key: string, path: string): T | undefined;
  nodeId(key: string, path: string): string | undefined;
}

/** @internal Where a text is in a document. */
export type Path = string | undefined;

/** @internal Gives the room's cells, or throws once the transaction has ended. */
export type Open = () => Cells;

/** @internal */
export function apply(open: Open, edit: object): void {
  open().apply(stringify(edit));
}

/** A JSON member that is undefined would be left out, and the edit would mean something else. */
export function defined(value: unknown): unknown {
  if (value === undefined) stringify(value);
  return value;
}

/** Edits a text, which its first edit creates. */
export class TextEditor {
  /** @internal */
  protected readonly open: Open;
  /** @internal */
  protected readonly key: string;
  /** @internal */
  protected readonly path: string | undefined;

  /** @internal */
  constructor(open: Open, key: string, path?: string) {
    this.open = open;
    this.key = key;
    this.path = path;
  }

  get length(): number {
    return this.open().length(this.key, this.path);
  }

  insert(pos: number, text: string): void {
    this.splice(pos, 0, text);
  }

  push(text: string): void {
    this.splice(this.length, 0, text);
  }

  delete(pos: number, count: number): void {
    this.splice(pos, count, "");
  }

  /** Replaces `count` units from `pos`. A range may not end inside a surrogate pair. */
  splice(pos: number, count: number, text = ""): void {
    checkIndex("pos", pos);
    checkIndex("count", count);
    this.open().splice(this.key, this.path, this.isRich(), pos, count, checkText("text", text));
  }

  /** @internal */
  protected isRich(): boolean {
    return false;
  }
}

/** Edits a rich text. Inserted text takes the marks that are there, and a newline ends a paragraph. */
export class RichTextEditor extends TextEditor {
  /** Replaces `count` positions with spans, which have just their own marks. */
  replace(pos: number, count: number, spans: readonly Span[]): void {
    const [start, end] = [this.#scalars(pos), this.#scalars(pos + checkIndex("count", count))];
    this.open().replace(this.key, this.path, start, end - start, stringify(spans));
  }

  /** Marks a range with a value. `null` removes the mark. */
  mark(from: number, to: number, mark: string | MarkType, value: Json = true): void {
    this.#mark("mark", from, to, mark, value);
  }

  /** Removes one value of a mark that overlaps, such as one comment. */
  unmark(from: number, to: number, mark: string | MarkType, value: Json): void {
    this.#mark("unmark", from, to, mark, value);
  }

  /** Inserts a marker, so that what is before `pos` in its block becomes `block`. */
  splitBlock(pos: number, block: Block = { type: "paragraph" }): void {
    this.#apply("split_block", { ...block, pos: this.#scalars(pos) });
  }

  /** Changes the block that holds `pos`. */
  setBlock(pos: number, block: Block): void {
    this.#apply("set_block", { ...block, pos: this.#scalars(pos) });
  }

  /** Makes the changes of a Quill delta. */
  applyQuill(delta: unknown): void {
    this.#apply("rich_quill", { value: defined(delta) });
  }

  /** @internal */
  protected override isRich(): boolean {
    return true;
  }

  #mark(op: string, from: number, to: number, mark: string | MarkType, value: Json): void {
    const type = typeof mark === "string" ? { name: mark } : mark;
    this.#apply(op, { ...type, value, start: this.#scalars(from), end: this.#scalars(to) });
  }

  #scalars(pos: number): number {
    return this.open().scalars(this.key, this.path, checkIndex("pos", pos));
  }

  #apply(op: string, fields: object): void {
    const { key, path } = this;
    apply(this.open, { ...fields, op: path === undefined ? op : `doc_${op}`, key, path });
  }
}

/** An index in a sequence, or an item's id, which finds it wherever it has gone. */
export type Item = number | string;

/** Edits a sequence. */
export class SequenceEditor {
  readonly #open: Open;
  readonly #key: string;

  /** @internal */
  constructor(open: Open, key: string) {
    this.#open = open;
    this.#key = key;
  }

  get length(): number {
    return this.#open().length(this.#key, undefined);
  }

  insert(index: number, value: unknown): void {
    this.#apply("insert", checkIndex("index", index), { value: defined(value) });
  }

  insertAfter(id: string, value: unknown): void {
    this.#apply("insert", checkText("id", id), { value: defined(value) });
  }

  push(value: unknown): void {
    this.insert(this.length, value);
  }

  replace(item: Item, value: unknown): void {
    this.#apply("replace", item, { value: defined(value) });
  }

  /** Moves an item, so that it ends up at the index `to`. */
  move(item: Item, to: number): void {
    this.#apply("move", item, { to });
  }

  remove(item: Item): void {
    this.#apply("remove", item, {});
  }

  #apply(op: string, item: Item, fields: object): void {
    const place = typeof item === "string" ? { id: item } : { pos: item };
    apply(this.#open, { op: `sequence_${op}`, key: this.#key, ...place, ...fields });
  }
}

/** Edits a document. A path is a JSON Pointer, such as `/todo/0/title`, and may start at a node's id. */
export class DocumentEditor {
  readonly #open: Open;
  readonly #key: string;

  /** @internal */
  constructor(open: Open, key: string) {
    this.#open = open;
    this.#key = key;
  }

  get<T = Json>(path: string): T | undefined {
    return this.#open().node(this.#key, path);
  }

  /** The id of the node there, which is the same on every replica and wherever it moves. */
  id(path: string): string | undefined {
    return this.#open().nodeId(this.#key, path);
  }

  /** Puts a value, and creates the maps on the way. A map or a list that was there is replaced whole. */
  set(path: string, value: unknown): void {
    this.#apply("set", path, { value: defined(value) });
  }

  /** Makes the smallest edit after which the path, or `""` for all of it, reads as `value`. */
  update(path: string, value: unknown): void {
    this.#apply("update", path, { value: defined(value) });
  }

  /** Inserts an item into a list. The index `-` appends. */
  insert(path: string, value: unknown): void {
    this.#apply("insert", path, { value: defined(value) });
  }

  /** Inserts a node that merges, starting as a string, a Quill delta or a number. */
  create(path: string, type: "text" | "rich_text" | "counter", value: unknown): void {
    this.#apply("insert", path, { type, value: defined(value) });
  }

  remove(path: string): void {
    this.#apply("remove", path, {});
  }

  /** Moves a node, which keeps its id and what others do to it meanwhile. */
  move(from: string, to: string): void {
    this.#apply("move", to, { from });
  }

  add(path: string, amount: number | bigint): void {
    this.#apply("add", path, { amount });
  }

  text(path: string): TextEditor {
    return new TextEditor(this.#open, this.#key, checkText("path", path));
  }

  richText(path: string): RichTextEditor {
    return new RichTextEditor(this.#open, this.#key, checkText("path", path));
  }

  #apply(op: string, path: string, fields: object): void {
    apply(this.#open, { op: `doc_${op}`, key: this.#key, path, ...fields });
  }
}

/** Edits a syntax tree. A path is an index at each depth, and offsets count a leaf's UTF-8 bytes. */
export class TreeEditor {
  readonly #open: Open;
  readonly #key: string;

  /** @internal */
  constructor(open: Open, key: string) {
    this.#open = open;
    this.#key = key;
  }

  insert(path: readonly number[], seed: TreeSeed): void {
    this.#apply("insert", path, seed);
  }

  /** Moves a node, so that it ends up at the index `to` among its siblings. */
  move(path: readonly number[], to: number): void {
    this.#apply("move", path, { to });
  }

  remove(path: readonly number[]): void {
    this.#apply("remove", path, {});
  }

  splice(path: readonly number[], pos: number, count: number, text = ""): void {
    this.#apply("splice", path, { pos, delete: count, text });
  }

  split(path: readonly number[], pos: number): void {
    this.#apply("split", path, { pos });
  }

  /** Joins the next leaf to this one. */
  merge(path: readonly number[]): void {
    this.#apply("merge", path, {});
  }

  #apply(op: string, path: readonly number[], fields: object): void {
    apply(this.#open, { ...fields, op: `tree_${op}`, key: this.#key, path });
  }
}
