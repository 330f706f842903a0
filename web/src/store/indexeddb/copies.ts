// The rows behind blobs, which any tab may change.
//
// A blob has one row, under a new random key after each change. A change deletes the row that was
// read and adds the next. Names are unique among the rows, so that fails if another tab came first.
// For the same reason a removed blob leaves a row for a while. A chunk's key is `[content, end]`.

import { type Connection, tight, under } from "./connection.js";

const CHUNK_BYTES = 256 << 10;

/** What this store has of a blob. */
export interface Copy {
  room: string;
  blob: string;
  /** The id of its chunks. A removed blob has none. */
  content: string | undefined;
  held: number;
}

export interface Row extends Copy {
  version: string;
  usedAt: number;
}

interface Chunk {
  start: number;
  bytes: Uint8Array;
}

/** `crypto.randomUUID` is missing from pages that are not served securely. */
export function randomId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join(".");
}

export class Copies {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async find(room: string, blob: string): Promise<Row | undefined> {
    const [row] = await this.#connection.read(["blobs"], (table) => [
      table("blobs").index("name").get([room, blob]),
    ]);
    return row;
  }

  /** The rows of one room, or of all. */
  async all(room?: string): Promise<Row[]> {
    const [rows] = await this.#connection.read(["blobs"], (table) => [
      table("blobs")
        .index("name")
        .getAll(room === undefined ? undefined : under(room)),
    ]);
    return rows;
  }

  /** The bytes from `start` to `end`, or as many of the first as are there. */
  async read(content: string, start: number, end: number): Promise<Uint8Array> {
    if (start >= end) return new Uint8Array();
    const [inner, last] = await this.#connection.read(["chunks"], (table) => [
      table("chunks").getAll(IDBKeyRange.bound([content, start], [content, end], true, true)),
      table("chunks").get(IDBKeyRange.bound([content, end], [content, Infinity])),
    ]);
    const bytes = new Uint8Array(end - start);
    let offset = start;
    for (const chunk of [...inner, last] as (Chunk | undefined)[]) {
      if (!chunk || chunk.start > offset) break;
      const part = chunk.bytes.subarray(offset - chunk.start, end - chunk.start);
      bytes.set(part, offset - start);
      offset += part.length;
    }
    return bytes.subarray(0, offset - start);
  }

  /**
   * Makes `next` the blob's row, used now, unless that is no longer `seen`. `tail` is the bytes that
   * end at `next.held`. `staged` is a row that gives up its content to this one.
   */
  async replace(
    seen: Row | undefined,
    next: Copy,
    { tail, staged }: { tail?: Uint8Array; staged?: Row } = {},
  ): Promise<Row | undefined> {
    const row: Row = { ...next, version: randomId(), usedAt: Date.now() };
    const isOnlyUse = seen?.content === next.content && seen?.held === next.held;
    const isWritten = await this.#connection.write(
      ["blobs", "chunks"],
      (table) => {
        if (seen?.content && seen.content !== next.content) {
          table("chunks").delete(under(seen.content));
        }
        for (let done = 0; tail && next.content && done < tail.length; done += CHUNK_BYTES) {
          const bytes = tight(tail.subarray(done, done + CHUNK_BYTES));
          const chunk: Chunk = { start: next.held - tail.length + done, bytes };
          table("chunks").put(chunk, [next.content, chunk.start + bytes.length]);
        }
        for (const old of [seen, staged]) if (old) table("blobs").delete(old.version);
        return table("blobs").add(row);
      },
      isOnlyUse ? "relaxed" : "strict",
    );
    return isWritten ? row : undefined;
  }

  /** Deletes a row and its chunks with no guard. That takes no space, so a full quota allows it. */
  async erase({ version, content }: Row): Promise<void> {
    await this.#connection.write(["blobs", "chunks"], (table) => {
      if (content) table("chunks").delete(under(content));
      return table("blobs").delete(version);
    });
  }
}
