import { blobName } from "../wasm/core.js";
import type { BlobRef } from "./cells.js";
import { codec } from "./codec.js";
import { SynclineError } from "./errors.js";
import { stringify } from "./json.js";
import type { WaitOptions } from "./listeners.js";
import type { Session } from "./session.js";
import { sizeOf } from "./store/store.js";

/** How much of a blob is read at once. */
const CHUNK_BYTES = 1 << 20;
const NOTHING = new Uint8Array();

export type BlobContent = Blob | ReadableStream<Uint8Array> | Uint8Array | string;

/** A room's large content, which travels apart from its saves. */
export class RoomBlobs {
  readonly #session: Session;
  readonly #room: string;
  readonly #limit: number;

  /** @internal */
  constructor(session: Session, room: string, limit: number) {
    this.#session = session;
    this.#room = room;
    this.#limit = limit;
  }

  /** Copies content to this disk. Unless a save names it within a day, it is collected. */
  async add(content: BlobContent, { signal }: WaitOptions = {}): Promise<BlobRef> {
    const source = content instanceof ReadableStream ? content : new Blob([content as BlobPart]);
    if (source instanceof Blob && source.size > this.#limit) {
      throw new SynclineError("too_large", `the blob is over the limit of ${this.#limit} bytes`);
    }
    const stream = source instanceof Blob ? source.stream() : source;
    const piped = stream.pipeThrough(new TransformStream<Uint8Array, Uint8Array>(), { signal });
    const blob = await this.#session.blobs.add(this.#room, piped, this.#limit);
    await this.#call("blobAdded", blob, signal);
    return { blob };
  }

  /** Waits until the hub has a blob. A save sends its own, but later saves then wait behind it. */
  async upload(blob: BlobRef, { signal }: WaitOptions = {}): Promise<void> {
    await this.#call("uploadBlob", nameOf(blob), signal);
  }

  /** Whether this disk has all of it. */
  async has(blob: BlobRef, { signal }: WaitOptions = {}): Promise<boolean> {
    await this.#session.call({ method: "blobsSettled", room: this.#room }, signal);
    const held = await this.#session.blobs.put(this.#room, nameOf(blob), 0, NOTHING, Infinity);
    return held === "whole";
  }

  /** Waits until it has. While the hub is unreachable, it keeps waiting. */
  async fetch(blob: BlobRef, options: WaitOptions = {}): Promise<void> {
    if (!(await this.has(blob, options))) {
      await this.#call("downloadBlob", nameOf(blob), options.signal);
    }
  }

  /** All of a blob, which is fetched first if need be. */
  async get(blob: BlobRef, options: WaitOptions & { type?: string } = {}): Promise<Blob> {
    const parts: Blob[] = [];
    const reader = this.stream(blob, options).getReader();
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      parts.push(new Blob([read.value as BlobPart]));
    }
    return new Blob(parts, { type: options.type });
  }

  /** The same as a stream. If the stored copy turns out to be damaged, it fails, and drops that. */
  stream(blob: BlobRef, options: WaitOptions = {}): ReadableStream<Uint8Array> {
    const [name, store, hasher] = [nameOf(blob), this.#session.blobs, codec.hasher()];
    let offset = 0;
    return new ReadableStream({
      start: () => this.fetch(blob, options),
      pull: async (controller) => {
        options.signal?.throwIfAborted();
        const isRead = offset >= sizeOf(name);
        const chunk = isRead ? undefined : await store.get(this.#room, name, offset, CHUNK_BYTES);
        if (chunk?.length) {
          offset += chunk.length;
          hasher.update(chunk);
          return controller.enqueue(chunk);
        }
        if (hasher.finish() === name) return controller.close();
        await store.remove(this.#room, name, 0);
        throw new SynclineError(
          "storage",
          `the blob ${name} was damaged; read it again to fetch it`,
        );
      },
    });
  }

  #call(method: string, blob: string, signal: AbortSignal | undefined): Promise<void> {
    return this.#session.call({ method, room: this.#room, blob }, signal);
  }
}

/** A name may come from any peer, and a store may make a path of it. */
function nameOf(blob: BlobRef): string {
  return blobName(stringify(blob));
}
