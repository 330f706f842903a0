import { sizeOf } from "./store.js";

/** Another tab may add blobs too, so a count is trusted only for this long. */
const FRESH_MILLISECONDS = 1000;

/** What the rooms' blobs take, each counted as whole. It spares a run of downloads a listing each. */
export class Usage {
  readonly #list: (room: string) => Promise<string[]>;
  readonly #counts = new Map<string, { bytes: number; countedAt: number }>();

  constructor(list: (room: string) => Promise<string[]>) {
    this.#list = list;
  }

  /** Counts a new blob in, unless the room's would then pass `quota` bytes. */
  async admit(room: string, blob: string, quota: number): Promise<boolean> {
    const size = sizeOf(blob);
    let count = this.#counts.get(room);
    const isFresh = count && performance.now() - count.countedAt < FRESH_MILLISECONDS;
    // A count is never lowered, so only a new one may refuse.
    if (!count || !isFresh || count.bytes + size > quota) {
      const bytes = (await this.#list(room)).reduce((sum, held) => sum + sizeOf(held), 0);
      count = { bytes, countedAt: performance.now() };
      this.#counts.set(room, count);
    }
    if (count.bytes + size > quota) return false;
    count.bytes += size;
    return true;
  }

  /** The room has gained a blob that was not admitted here. */
  forget(room: string): void {
    this.#counts.delete(room);
  }
}
