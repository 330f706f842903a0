// What both stores do with a blob's bytes.

import { invalid, SynclineError } from "../errors.js";
import type { Codec } from "./store.js";

/** How much of a blob is in memory at once. */
export const PIECE_BYTES = 1 << 20;

/** The name of the blob that these pieces make. `keep` gets each in turn. */
export async function nameOf(
  codec: Codec,
  pieces: AsyncIterable<Uint8Array>,
  keep?: (piece: Uint8Array) => Promise<void>,
): Promise<string> {
  const hasher = codec.hasher();
  try {
    for await (const piece of pieces) {
      hasher.update(piece);
      await keep?.(piece);
    }
  } catch (error) {
    // Finishing is what frees a hasher.
    hasher.finish();
    throw error;
  }
  return hasher.finish();
}

/**
 * An app's stream in pieces of one size, each valid until the next is asked for. The stream's own
 * error passes unchanged. If the reading ends early, or `signal` aborts, the stream is cancelled.
 */
export async function* piecesOf(
  content: ReadableStream<Uint8Array>,
  limit: number,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const reader = content.getReader();
  const cancel = () => void reader.cancel(signal.reason).catch(() => {});
  signal.addEventListener("abort", cancel);
  const piece = new Uint8Array(PIECE_BYTES);
  let [filled, total] = [0, 0];
  try {
    for (;;) {
      signal.throwIfAborted();
      const { done, value } = await reader.read();
      // A cancelled stream looks like one that has ended.
      signal.throwIfAborted();
      if (done) break;
      let rest = bytesOf(value);
      total += rest.length;
      if (total > limit) {
        throw new SynclineError("too_large", `the blob is over the limit of ${limit} bytes`);
      }
      while (filled + rest.length >= PIECE_BYTES) {
        piece.set(rest.subarray(0, PIECE_BYTES - filled), filled);
        [rest, filled] = [rest.subarray(PIECE_BYTES - filled), 0];
        yield piece;
      }
      piece.set(rest, filled);
      filled += rest.length;
    }
    if (filled > 0) yield piece.subarray(0, filled);
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel();
  }
}

function bytesOf(chunk: unknown): Uint8Array {
  if (!ArrayBuffer.isView(chunk)) {
    throw invalid("a blob's stream must give bytes; pipe text through a TextEncoderStream");
  }
  return new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength);
}

/** A clock that was set back makes no age negative, so a blob is always unused for 0 ms. */
export function isUnused(usedAt: number, milliseconds: number): boolean {
  return Math.max(0, Date.now() - usedAt) >= milliseconds;
}
