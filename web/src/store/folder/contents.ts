import type { FileHandle } from "node:fs/promises";
import type { RoomWrite } from "../store.js";
import { readAt } from "./files.js";
import {
  claimedBytes,
  damaged,
  decodeEntry,
  type Entry,
  entryBytes,
  HEADER_BYTES,
  PREFIX_BYTES,
} from "./format.js";

/** How much is read at once, unless an entry is larger. */
const WINDOW_BYTES = 1 << 20;
/** Reading through a gap of this size costs less than another call. */
const GAP_BYTES = 32 << 10;

interface Extent {
  start: number;
  end: number;
}

/** A journal's whole commits: each room's head, and where its records are. */
export class Contents {
  /** Where the next commit goes. */
  end = HEADER_BYTES;
  readonly #rooms = new Map<string, { head: Uint8Array; extents: Extent[] }>();

  /** Reads a file of `size` bytes, up to the first commit that is not whole. */
  static async scan(file: FileHandle, size: number): Promise<Contents> {
    const contents = new Contents();
    let commit: Entry[] = [];
    let window: Buffer = Buffer.alloc(0);
    for (let offset = HEADER_BYTES; ; ) {
      const wanted = window.length < PREFIX_BYTES ? PREFIX_BYTES : claimedBytes(window);
      if (offset + wanted > size) return contents;
      if (window.length < wanted) {
        const length = Math.min(Math.max(wanted, WINDOW_BYTES), size - offset);
        window = await readAt(file, offset, length);
        if (window.length < wanted) return contents;
        continue;
      }
      const entry = decodeEntry(window.subarray(0, wanted));
      if (!entry) return contents;
      [window, offset] = [window.subarray(wanted), offset + wanted];
      commit.push(entry);
      if (entry.endsCommit) {
        contents.add(commit);
        commit = [];
      }
    }
  }

  /** Notes a commit that has been written at the end. */
  add(writes: RoomWrite[]): void {
    for (const write of writes) {
      const extents = this.#rooms.get(write.room)?.extents ?? [];
      const start = this.end;
      this.end += entryBytes(write);
      if (write.record.length > 0) extents.push({ start, end: this.end });
      this.#rooms.set(write.room, { head: new Uint8Array(write.head), extents });
    }
  }

  heads(): [room: string, head: Uint8Array][] {
    return [...this.#rooms].map(([room, { head }]) => [room, head.slice()]);
  }

  /** They are checked again, so that no folding gives damage a new checksum. */
  async records(file: FileHandle, path: string, room: string): Promise<Uint8Array[]> {
    const records: Uint8Array[] = [];
    for (const run of runsOf(this.#rooms.get(room)?.extents ?? [])) {
      const bytes = await readAt(file, run.start, run.end - run.start);
      for (const { start, end } of run.extents) {
        const entry = decodeEntry(bytes.subarray(start - run.start, end - run.start));
        if (entry?.room !== room) throw damaged(path, `the entry at byte ${start} has changed`);
        // A view would keep the other rooms' bytes in memory.
        records.push(run.extents.length > 1 ? entry.record.slice() : entry.record);
      }
    }
    return records;
  }
}

/** Groups the extents that are close enough for one read. */
function runsOf(extents: Extent[]): (Extent & { extents: Extent[] })[] {
  const runs: ReturnType<typeof runsOf> = [];
  for (const extent of extents) {
    const run = runs.at(-1);
    if (run && extent.start - run.end <= GAP_BYTES && extent.end - run.start <= WINDOW_BYTES) {
      run.end = extent.end;
      run.extents.push(extent);
    } else {
      runs.push({ ...extent, extents: [extent] });
    }
  }
  return runs;
}
