// Carries the questions of the core's exporter and importer to the hub.

import { type ExporterCore, ImporterCore } from "../../wasm/core.js";
import { checkText, invalid } from "../errors.js";
import { abortable } from "../listeners.js";
import type { Call } from "./inquiries.js";
import type { ArchiveContent } from "./records.js";

/** How much of an archive the importer takes at once. */
const CHUNK_BYTES = 64 << 10;

type Chunk = Uint8Array | string;

/** It asks only as fast as it is read. */
export function exported(
  call: Call,
  exporter: ExporterCore,
  signal: AbortSignal | undefined,
): ReadableStream<Uint8Array> {
  let isCancelled = false;
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    for (let question = exporter.question(); question; question = exporter.question()) {
      const lines = exporter.take(await call("transfer", { question }, signal));
      if (isCancelled) return;
      if (lines.length > 0) return controller.enqueue(lines);
    }
    controller.close();
  };
  const cancel = () => {
    isCancelled = true;
  };
  return new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
}

/** Makes `room` of an archive. `call` may be that of any open room. */
export async function importInto(
  call: Call,
  room: string,
  archive: ArchiveContent,
  signal: AbortSignal | undefined,
): Promise<void> {
  const importer = new ImporterCore(room, crypto.randomUUID());
  const askEach = async (questions: string[]) => {
    for (const question of questions) await call("transfer", { question }, signal);
  };
  const chunks = chunksOf(archive, signal);
  try {
    for (;;) {
      const { done, value } = await abortable(chunks.next(), signal);
      if (done) return await askEach(importer.finish());
      const bytes = bytesOf(value);
      for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
        await askEach(importer.push(bytes.subarray(at, at + CHUNK_BYTES)));
      }
    }
  } finally {
    // A source that has stalled ends only with its next chunk, so that is not awaited.
    chunks.return().catch(() => {});
  }
}

async function* chunksOf(
  archive: ArchiveContent,
  signal: AbortSignal | undefined,
): AsyncGenerator<Chunk, void> {
  if (typeof archive === "string" || ArrayBuffer.isView(archive)) return yield archive as Chunk;
  const source = archive instanceof Blob ? archive.stream() : Object(archive);
  if (source instanceof ReadableStream) {
    if (source.locked) throw invalid("the archive's stream has another reader");
    // Not every browser can iterate over one.
    const reader = source.getReader();
    const read = () => abortable(reader.read(), signal);
    try {
      for (let next = await read(); !next.done; next = await read()) yield next.value;
    } finally {
      reader.cancel().catch(() => {});
    }
  } else if (Symbol.asyncIterator in source || Symbol.iterator in source) {
    yield* source;
  } else {
    throw invalid("an archive is a string, bytes, a Blob, a stream or an iterable of chunks");
  }
}

function bytesOf(chunk: Chunk): Uint8Array {
  if (typeof chunk === "string") return new TextEncoder().encode(checkText("the archive", chunk));
  if (!ArrayBuffer.isView(chunk)) throw invalid("an archive's chunks must be strings or bytes");
  return new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength);
}
