import { blobName } from "../wasm/core.js";
import type { BlobRef } from "./cells.js";
import { codec } from "./codec.js";
import { checkText, invalid, SynclineError } from "./errors.js";
import { stringify } from "./json.js";
import { until, type WaitOptions } from "./listeners.js";
import type { Session } from "./session.js";
import { sizeOf } from "./store/store.js";

/** How much of a blob is read at once. */
const CHUNK_BYTES = 1 << 20;
const NOTHING = new Uint8Array();

export type BlobContent =
  Blob | ReadableStream<Uint8Array> | ArrayBufferView | ArrayBuffer | string;

/** A room's large content, which travels apart from its saves. */
export class RoomBlobs {
  readonly #session: Session;
  readonly #room: string;
  readonly #limit: number;
  /** Aborts when the room is released, or its client closes. */
  readonly #life: AbortSignal;

  /** @internal */
  constructor(session: Session, room: string, limit: number, life: AbortSignal) {
    this.#session = session;
    this.#room = room;
    this.#limit = limit;
    this.#life = life;
  }

  /** Copies content to this disk. Unless a save names it within a day, it is collected. */
  async add(content: BlobContent, { signal }: WaitOptions = {}): Promise<BlobRef> {
    const source = sourceOf(content);
    if (source instanceof Blob && source.size > this.#limit) {
      throw new SynclineError("too_large", `the blob is over the limit of ${this.#limit} bytes`);
    }
    const stream = source instanceof Blob ? source.stream() : source;
    const blob = await this.#until([signal], (signal) => {
      const piped = stream.pipeThrough(new TransformStream<Uint8Array, Uint8Array>(), { signal });
      return this.#session.blobs.add(this.#room, piped, this.#limit);
    });
    await this.#call("blobAdded", blob, signal);
    return { blob };
  }

  /** Waits until the hub has a blob. A save sends its own, but later saves then wait behind it. */
  async upload(blob: BlobRef, { signal }: WaitOptions = {}): Promise<void> {
    await this.#call("uploadBlob", nameOf(blob), signal);
  }

  /** Whether this disk has all of it. */
  async has(blob: BlobRef, { signal }: WaitOptions = {}): Promise<boolean> {
    const name = nameOf(blob);
    await this.#call("blobsSettled", undefined, signal);
    return (await this.#session.blobs.put(this.#room, name, 0, NOTHING, Infinity)) === "whole";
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
    const cancelled = new AbortController();
    const signals = [options.signal, cancelled.signal];
    let offset = 0;
    return new ReadableStream({
      start: () => this.#until(signals, (signal) => this.fetch(blob, { signal })),
      cancel: (reason) => cancelled.abort(reason),
      pull: async (controller) => {
        for (const signal of [this.#life, ...signals]) signal?.throwIfAborted();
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

  #call(method: string, blob: string | undefined, signal: AbortSignal | undefined): Promise<void> {
    const request = { method, room: this.#room, blob };
    return this.#until([signal], (signal) => this.#session.call(request, signal));
  }

  /**
   * Gives `work` a signal that aborts with the first of these, or with the room. Node 20's
   * `AbortSignal.any` would let the garbage collector take a timeout before it fires.
   */
  async #until<T>(
    signals: (AbortSignal | undefined)[],
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const first = new AbortController();
    const stops = [this.#life, ...signals].map((signal) =>
      until(signal, () => signal?.aborted && first.abort(signal.reason)),
    );
    try {
      return await work(first.signal);
    } finally {
      for (const stop of stops) stop();
    }
  }
}

/** `new Blob` would take anything else too, as the text that it prints as. */
function sourceOf(content: BlobContent): Blob | ReadableStream<Uint8Array> {
  if (typeof content === "string") return new Blob([checkText("a blob's text", content)]);
  // Unlike `instanceof`, the tag also knows an object from another frame.
  const kind = Object.prototype.toString.call(content).slice("[object ".length, -1);
  if (ArrayBuffer.isView(content) || ["ArrayBuffer", "Blob", "File"].includes(kind)) {
    return new Blob([content as BlobPart]);
  }
  if (kind !== "ReadableStream") {
    const advice = "for a stream of Node, use Readable.toWeb";
    throw invalid(`a blob's content is a Blob, a ReadableStream, bytes or a string; ${advice}`);
  }
  const stream = content as ReadableStream<Uint8Array>;
  if (stream.locked) throw invalid("a blob's stream has another reader");
  return stream;
}

/** A name may come from any peer, and a store may make a path of it. */
function nameOf(blob: BlobRef): string {
  return blobName(stringify(blob));
}
