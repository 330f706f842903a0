import { SynclineError } from "../../errors.js";
import { isUnused, nameOf, PIECE_BYTES, piecesOf } from "../content.js";
import { type BlobStore, type Codec, type Held, sizeOf } from "../store.js";
import { Usage } from "../usage.js";
import { type Connection, isOverQuota } from "./connection.js";
import { Copies, type Row, randomId } from "./copies.js";

/** Starts the name of content that is being added, whose hash is not known yet. */
const STAGED = "staged ";
/** How long a tab may sleep between two steps of its work on a blob. Then its leavings go. */
const SLEEP_MILLISECONDS = 24 * 60 * 60 * 1000;
/** What a step gives when another tab has changed the blob under it. */
const AGAIN = Symbol();

const isBlob = (row: Row) => row.content !== undefined && !row.blob.startsWith(STAGED);

/** Blobs as chunks in the database. A blob is whole when all is held, since the last chunk is checked first. */
export class DatabaseBlobs implements BlobStore {
  readonly #connection: Connection;
  readonly #codec: Codec;
  readonly #copies: Copies;
  readonly #usage = new Usage((room) => this.#list(room));

  constructor(connection: Connection, codec: Codec) {
    this.#connection = connection;
    this.#codec = codec;
    this.#copies = new Copies(connection);
  }

  add(room: string, source: ReadableStream<Uint8Array>, limit: number): Promise<string> {
    return this.#connection.tasks.run(async () => {
      const content = randomId();
      let staged: Row | undefined;
      try {
        const pieces = piecesOf(source, limit, this.#connection.tasks.signal);
        const blob = await nameOf(this.#codec, pieces, async (tail) => {
          const held = (staged?.held ?? 0) + tail.length;
          const next = { room, blob: STAGED + content, content, held };
          staged = await this.#write(staged, next, { tail });
          if (!staged)
            throw new SynclineError("storage", "the blob's stream has stalled for a day");
        });
        const whole = { room, blob, content, held: sizeOf(blob) };
        await this.#step(room, blob, async (row) => {
          return (await this.#write(row, whole, { staged })) ?? AGAIN;
        });
        this.#usage.forget(room);
        return blob;
      } catch (error) {
        // If this fails too, a later sweep does it.
        if (staged) await this.#copies.erase(staged).catch(() => {});
        throw error;
      }
    });
  }

  put(room: string, blob: string, offset: number, tail: Uint8Array, quota: number): Promise<Held> {
    const size = sizeOf(blob);
    return this.#step<Held>(room, blob, async (row) => {
      if (!row?.content) {
        if (offset > 0 || (tail.length === 0 && size > 0)) return 0;
        if (!(await this.#usage.admit(room, blob, quota))) return "no_space";
      } else if (row.held === size || row.held !== offset || tail.length === 0) {
        if (!(await this.#touch(row))) return AGAIN;
        return row.held === size ? "whole" : row.held;
      }
      const next = { room, blob, content: row?.content ?? randomId(), held: offset + tail.length };
      const isLast = next.held >= size;
      if (
        isLast &&
        (await nameOf(this.#codec, this.#pieces(next.content, offset, tail))) !== blob
      ) {
        return !row?.content || (await this.#drop(row)) ? "mismatch" : AGAIN;
      }
      if (!(await this.#write(row, next, { tail }))) return AGAIN;
      return isLast ? "whole" : next.held;
    });
  }

  get(room: string, blob: string, offset: number, length: number): Promise<Uint8Array | undefined> {
    return this.#step(room, blob, async (row) => {
      if (!row?.content || row.held < sizeOf(blob)) return undefined;
      const end = Math.min(offset + length, row.held);
      const bytes = await this.#copies.read(row.content, offset, end);
      return (await this.#touch(row)) ? bytes : AGAIN;
    });
  }

  list(room: string): Promise<string[]> {
    return this.#connection.tasks.inLane(room, () => this.#list(room));
  }

  unused(milliseconds: number): Promise<[room: string, blobs: string[]][]> {
    return this.#connection.tasks.run(async () => {
      const rooms = new Map<string, string[]>();
      for (const row of await this.#copies.all()) {
        if (!isBlob(row)) {
          if (!isUnused(row.usedAt, SLEEP_MILLISECONDS)) continue;
          await (row.content ? this.#drop(row) : this.#copies.erase(row));
        } else if (isUnused(row.usedAt, milliseconds)) {
          if (!rooms.has(row.room)) rooms.set(row.room, []);
          rooms.get(row.room)?.push(row.blob);
        }
      }
      return [...rooms];
    });
  }

  remove(room: string, blob: string, milliseconds: number): Promise<boolean> {
    return this.#step(room, blob, async (row) => {
      if (!row?.content || !isUnused(row.usedAt, milliseconds)) return false;
      return (await this.#drop(row)) || AGAIN;
    });
  }

  /** Runs `step` on the blob's row, until no other tab comes between its reading and its writing. */
  #step<T>(
    room: string,
    blob: string,
    step: (row: Row | undefined) => Promise<T | typeof AGAIN>,
  ): Promise<T> {
    return this.#connection.tasks.inLane(room, async () => {
      for (;;) {
        const result = await step(await this.#copies.find(room, blob));
        if (result !== AGAIN) return result;
      }
    });
  }

  async #list(room: string): Promise<string[]> {
    return (await this.#copies.all(room)).filter(isBlob).map((row) => row.blob);
  }

  #write(...change: Parameters<Copies["replace"]>): Promise<Row | undefined> {
    return this.#connection.watchingSpace(this.#copies.replace(...change));
  }

  /** Notes a use, unless the row has changed. A full quota does not stop a reader. */
  async #touch(row: Row): Promise<boolean> {
    try {
      return (await this.#copies.replace(row, row)) !== undefined;
    } catch (error) {
      if (isOverQuota(error)) return true;
      throw error;
    }
  }

  /** Removes a blob, unless the row has changed. With a full quota, no other tab can change it. */
  async #drop(row: Row): Promise<boolean> {
    const removed = { ...row, content: undefined, held: 0 };
    try {
      return (await this.#copies.replace(row, removed)) !== undefined;
    } catch (error) {
      if (!isOverQuota(error)) throw error;
      await this.#copies.erase(row);
      return true;
    }
  }

  async *#pieces(content: string, held: number, tail: Uint8Array): AsyncGenerator<Uint8Array> {
    for (let offset = 0; offset < held; offset += PIECE_BYTES) {
      yield await this.#copies.read(content, offset, Math.min(offset + PIECE_BYTES, held));
    }
    yield tail;
  }
}
