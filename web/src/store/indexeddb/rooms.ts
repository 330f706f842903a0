// The rooms, and the fence that lets one tab write them.
//
// Each claim begins a term, and seals the one before it with a row that stays for good. Every write
// ends by putting its own term in the row `writer`. Terms are unique among the rows, so that fails
// once the term is sealed. A record's key is `[room, term, count]`, which orders it without a read.

import { SynclineError } from "../../errors.js";
import type { Fold, RoomWrite } from "../store.js";
import { type Connection, tight, under } from "./connection.js";
import { type Table, TERMS } from "./schema.js";

const WRITER = "writer";
/** Reading a row takes about as long as reading this many bytes. */
const ROW_BYTES = 8 << 10;
/** A room is folded when its later records weigh half of its first, and this much. */
const SLACK_BYTES = 256 << 10;

interface Weight {
  first: number;
  later: number;
}

export class Rooms {
  readonly #connection: Connection;
  readonly #fold: Fold;
  readonly #weights = new Map<string, Weight>();
  readonly #folding = new Set<string>();
  #term: number | undefined;
  #count = 0;

  constructor(connection: Connection, fold: Fold) {
    this.#connection = connection;
    this.#fold = fold;
  }

  /** The sealed terms count up from 0, so their number is the term that is running. */
  async term(): Promise<number> {
    const [sealed] = await this.#connection.read([TERMS], (table) => [
      table(TERMS).count(IDBKeyRange.bound(0, Infinity)),
    ]);
    return sealed;
  }

  async claim(): Promise<number> {
    for (;;) {
      const running = await this.term();
      const sealing = this.#connection.write([TERMS], (table) => {
        table(TERMS).delete(WRITER);
        return table(TERMS).add({ term: running }, running);
      });
      if (await this.#connection.watchingSpace(sealing)) {
        this.#term = running + 1;
        return this.#term;
      }
    }
  }

  heads(): Promise<[room: string, head: Uint8Array][]> {
    return this.#entries("heads");
  }

  async notes(): Promise<Map<string, string>> {
    return new Map(await this.#entries<string>("notes"));
  }

  async load(room: string): Promise<Uint8Array[]> {
    const records = await this.#records(under(room));
    const later = records.slice(1).reduce((sum, record) => sum + record.length + ROW_BYTES, 0);
    this.#weights.set(room, { first: records[0]?.length ?? 0, later });
    return records;
  }

  async commit(writes: RoomWrite[], notes?: Map<string, string | undefined>): Promise<void> {
    const term = this.#ownTerm();
    const writing = this.#fenced(term, ["heads", "records", "notes"], (table) => {
      for (const { room, head, record } of writes) {
        table("heads").put(tight(head), room);
        if (record.length > 0) table("records").put(tight(record), [room, term, this.#count++]);
      }
      for (const [key, note] of notes ?? []) {
        if (note === undefined) table("notes").delete(key);
        else table("notes").put(note, key);
      }
    });
    await this.#connection.watchingSpace(writing);
    for (const { room, record } of writes) {
      if (record.length > 0) this.#grow(room, record.length + ROW_BYTES);
    }
  }

  #grow(room: string, bytes: number): void {
    const weight = this.#weights.get(room) ?? { first: 0, later: 0 };
    this.#weights.set(room, weight);
    weight.later += bytes;
    if (weight.later <= weight.first / 2 + SLACK_BYTES || this.#folding.has(room)) return;
    // No commit waits for this. If it fails, it is tried again after as much growth.
    weight.later = 0;
    this.#folding.add(room);
    this.#connection.tasks
      .run(() => this.#foldRoom(room, weight))
      .catch(() => {})
      .finally(() => this.#folding.delete(room));
  }

  /** Commits go on meanwhile, with later keys. */
  async #foldRoom(room: string, weight: Weight): Promise<void> {
    const term = this.#ownTerm();
    const key = [room, term, this.#count++];
    const range = IDBKeyRange.bound([room], key);
    const records = await this.#records(range);
    weight.first = records.reduce((sum, record) => sum + record.length, 0);
    if (records.length < 2) return;
    const folded = tight(this.#fold(records));
    await this.#fenced(term, ["records"], (table) => {
      table("records").delete(range);
      if (folded.length > 0) table("records").put(folded, key);
    });
    weight.first = folded.length;
  }

  #ownTerm(): number {
    if (this.#term === undefined) throw this.#notWriter();
    return this.#term;
  }

  async #fenced(
    term: number,
    tables: Table[],
    issue: (table: (name: Table) => IDBObjectStore) => void,
  ): Promise<void> {
    const isWritten = await this.#connection.write([...tables, TERMS], (table) => {
      issue(table);
      return table(TERMS).put({ term }, WRITER);
    });
    if (!isWritten) throw this.#notWriter();
  }

  #notWriter(): SynclineError {
    return new SynclineError("in_use", `another tab writes the store "${this.#connection.name}"`);
  }

  async #records(range: IDBKeyRange): Promise<Uint8Array[]> {
    const [records] = await this.#connection.read(["records"], (table) => [
      table("records").getAll(range),
    ]);
    return records;
  }

  async #entries<T>(name: Table): Promise<[string, T][]> {
    const [keys, values] = await this.#connection.read([name], (table) => [
      table(name).getAllKeys(),
      table(name).getAll(),
    ]);
    return keys.map((key, index) => [key as string, values[index]]);
  }
}
