import type { Write } from "../engine.js";

/**
 * What the host has done for each tab, stored in the same commit as the deed. With these notes, a new
 * host does nothing twice. A note is about a tab's last batch in a visit, or about one amendment.
 */
export class Notes {
  readonly #stored: Map<string, string>;
  /** Each is written by the commit that has the saves before `after`. */
  readonly #due = new Map<string, { room: string; after: number; note: string }>();
  readonly #forgotten = new Set<string>();

  constructor(stored: Map<string, string>) {
    this.#stored = stored;
  }

  /** `id` is the number that the tab has given to its visit or its amendment. */
  get(tab: string, id: number): string | undefined {
    return this.#stored.get(`${tab} ${id}`);
  }

  set(tab: string, id: number, due: { room: string; after: number; note: string }): void {
    this.#due.set(`${tab} ${id}`, due);
  }

  forget(tab: string, id: number): void {
    this.#forgotten.add(`${tab} ${id}`);
  }

  forgetTabs(hasGone: (tab: string) => boolean): void {
    for (const key of [...this.#stored.keys(), ...this.#due.keys()]) {
      if (hasGone(key.slice(0, key.indexOf(" ")))) this.#forgotten.add(key);
    }
  }

  /** Has `commit` store the changes to the notes that go with these writes. */
  async commit(
    writes: Write[],
    commit: (changes: Map<string, string | undefined>) => Promise<void>,
  ): Promise<void> {
    const next = new Map(writes.map(({ room, nextTicket }) => [room, nextTicket]));
    const due = [...this.#due].filter(([, { room, after }]) => after <= (next.get(room) ?? 0));
    const forgotten = [...this.#forgotten];
    const changes = new Map<string, string | undefined>(due.map(([key, { note }]) => [key, note]));
    for (const key of forgotten) changes.set(key, undefined);
    await commit(changes);
    for (const [key, written] of due) {
      this.#stored.set(key, written.note);
      if (this.#due.get(key) === written) this.#due.delete(key);
    }
    for (const key of forgotten) {
      for (const all of [this.#stored, this.#due, this.#forgotten]) all.delete(key);
    }
  }
}
