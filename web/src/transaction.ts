import type { BlobRef, CellValue } from "./cells.js";
import {
  apply,
  type Cells,
  DocumentEditor,
  defined,
  type Open,
  RichTextEditor,
  SequenceEditor,
  TextEditor,
  TreeEditor,
} from "./editors.js";
import { checkOptions, checkText, SynclineError } from "./errors.js";
import type { Edit } from "./records.js";

/** What the hub must find in a cell, or it returns the whole save. Give one of these. */
export interface Condition {
  ifAbsent?: boolean;
  ifPresent?: boolean;
  /** The epoch of its last confirmed change. `undefined`, which an unconfirmed cell has, means absent. */
  ifRevision?: number;
}

function fieldsOf(condition: Condition): object {
  checkOptions(condition, ["ifAbsent", "ifPresent", "ifRevision"]);
  const { ifAbsent, ifPresent, ifRevision } = condition;
  // The revision of a cell that is not confirmed is undefined, which must not drop the condition.
  const isUnconfirmed = "ifRevision" in condition && ifRevision === undefined;
  return { if_absent: ifAbsent ?? isUnconfirmed, if_present: ifPresent, if_revision: ifRevision };
}

/** Edits to one room that become one save. Each sees those before it. If it throws, none is made. */
export class Transaction {
  readonly #open: Open;

  /** @internal */
  constructor(open: Open) {
    this.#open = open;
  }

  get<T = CellValue>(key: string): T | undefined {
    return this.#open().get(checkText("key", key));
  }

  /** The keys that start with `prefix`, in order. */
  keys(prefix = ""): string[] {
    return this.#open().keys(checkText("prefix", prefix));
  }

  /** The epoch of a cell's last confirmed change. */
  revision(key: string): number | undefined {
    return this.#open().revision(checkText("key", key));
  }

  /** Sets a cell to a JSON value or to bytes. The last to reach the hub stands. */
  put(key: string, value: unknown, condition: Condition = {}): void {
    const content = value instanceof Uint8Array ? { bytes: [...value] } : { value: defined(value) };
    apply(this.#open, { op: "put", key, ...content, ...fieldsOf(condition) });
  }

  /** Sets a cell to a blob from `room.blobs.add`. */
  putBlob(key: string, blob: BlobRef, condition: Condition = {}): void {
    apply(this.#open, { op: "put", key, blob, ...fieldsOf(condition) });
  }

  /** Makes the save depend on a cell of any kind. */
  expect(key: string, condition: Condition): void {
    apply(this.#open, { op: "expect", key, ...fieldsOf(condition) });
  }

  delete(key: string): void {
    apply(this.#open, { op: "delete", key });
  }

  /** Deletes every cell here under a prefix. One that someone else adds meanwhile stays. */
  deletePrefix(prefix: string): void {
    for (const key of this.keys(checkText("prefix", prefix))) this.delete(key);
  }

  /** Gives a cell another key, which must be free. Concurrent edits of a CRDT follow it. */
  move(key: string, to: string): void {
    apply(this.#open, { op: "move", key, to_key: to });
  }

  /** Empties a CRDT as it is seen here, so that concurrent edits survive. */
  clear(key: string): void {
    this.#open().clear(checkText("key", key));
  }

  /** Adds a whole number to a counter. */
  add(key: string, amount: number | bigint): void {
    apply(this.#open, { op: "add", key, amount });
  }

  /** Writes a register. The later by its authors' clocks stands. */
  assign(key: string, value: unknown): void {
    apply(this.#open, { op: "assign", key, value: defined(value) });
  }

  setAdd(key: string, value: unknown): void {
    apply(this.#open, { op: "set_add", key, value: defined(value) });
  }

  setRemove(key: string, value: unknown): void {
    apply(this.#open, { op: "set_remove", key, value: defined(value) });
  }

  text(key: string): TextEditor {
    return new TextEditor(this.#open, checkText("key", key));
  }

  richText(key: string): RichTextEditor {
    return new RichTextEditor(this.#open, checkText("key", key));
  }

  document(key: string): DocumentEditor {
    return new DocumentEditor(this.#open, checkText("key", key));
  }

  sequence(key: string): SequenceEditor {
    return new SequenceEditor(this.#open, checkText("key", key));
  }

  tree(key: string): TreeEditor {
    return new TreeEditor(this.#open, checkText("key", key));
  }

  /** Makes an edit that is given as data, such as one of a draft's. */
  apply(edit: Edit): void {
    apply(this.#open, edit);
  }
}

/** @internal Gives `edit` a transaction that ends when it returns. */
export function transact<T>(cells: Cells, edit: (tx: Transaction) => T): T {
  let isOpen = true;
  const open = () => {
    if (isOpen) return cells;
    throw new SynclineError("transaction", "the transaction has ended");
  };
  try {
    const result = edit(new Transaction(open));
    if (!(result instanceof Promise)) return result;
    // It would fail in turn, at its next edit.
    result.catch(() => {});
    throw new SynclineError("transaction", "an edit cannot be async; await first, then edit");
  } finally {
    isOpen = false;
  }
}
