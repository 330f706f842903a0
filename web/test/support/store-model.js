// A stand-in for the core's side of a store, and checks that also run in a page.

export const bytes = (text) => new TextEncoder().encode(text);
export const text = (content) => new TextDecoder().decode(content);

/** A record is lines of `key=value`, and the last value of a key stands. */
export function cellsOf(records) {
  const lines = records.flatMap((record) => text(record).split("\n"));
  return Object.fromEntries(lines.map((line) => line.split("=")));
}

export const codec = {
  fold(records) {
    const lines = Object.entries(cellsOf(records)).map((cell) => cell.join("="));
    return bytes(lines.join("\n"));
  },
  hasher() {
    let [hash, size] = [0x811c9dc5, 0];
    return {
      update(chunk) {
        for (let at = 0; at < chunk.length; at++) hash = Math.imul(hash ^ chunk[at], 0x1000193);
        size += chunk.length;
      },
      finish: () => `${(hash >>> 0).toString(16).padStart(64, "0")}-${size}`,
    };
  },
};

export function nameOf(content) {
  const hasher = codec.hasher();
  hasher.update(content);
  return hasher.finish();
}

export const write = (room, head, record = "") => ({
  room,
  head: bytes(head),
  record: bytes(record),
});

/** Every room's head and records, as text. */
export async function contentsOf(store) {
  const rooms = {};
  for (const [room, head] of (await store.heads()).sort()) {
    rooms[room] = [text(head), ...(await store.load(room)).map(text)];
  }
  return rooms;
}

/** Bytes that do not compress. */
export function noise(size, seed = 1) {
  const content = new Uint8Array(size);
  for (let at = 0, state = seed; at < size; at++) {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    content[at] = state >>> 24;
  }
  return content;
}

export function streamOf(content, chunkBytes = 70_001) {
  let offset = 0;
  return new ReadableStream({
    pull(controller) {
      if (offset >= content.length) return controller.close();
      controller.enqueue(content.subarray(offset, offset + chunkBytes));
      offset += chunkBytes;
    },
  });
}

export function same(actual, expected) {
  const [is, wanted] = [actual, expected].map((value) =>
    value instanceof Uint8Array ? nameOf(value) : JSON.stringify(value),
  );
  if (is !== wanted) throw new Error(`expected ${wanted}, and got ${is}`);
}

export function holds(condition, claim) {
  if (!condition) throw new Error(`it is not so that ${claim}`);
}

/** What a promise is rejected with. */
export function failure(promise) {
  return promise.then(
    () => holds(false, "it fails"),
    (error) => error,
  );
}
