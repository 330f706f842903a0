// The store of a browser: an IndexedDB database that every tab and worker has open.

import { messageOf, SynclineError } from "../errors.js";
import type { StorageStatus } from "../records.js";
import { DatabaseBlobs } from "./indexeddb/blobs.js";
import { Connection } from "./indexeddb/connection.js";
import { Rooms } from "./indexeddb/rooms.js";
import { openSchema, outdated } from "./indexeddb/schema.js";
import type { Codec, RoomWrite, SharedStore } from "./store.js";

export { FORMAT } from "./indexeddb/schema.js";

/** Opens the store in a database, which is created if need be. */
export async function openDatabase(name: string, codec: Codec): Promise<SharedStore> {
  // A page that is not served securely has no `navigator.storage`, and a worker cannot ask.
  const storage: Partial<StorageManager> | undefined = globalThis.navigator?.storage;
  const persisted = storage?.persisted?.().catch(() => false);
  const { database, isNew } = await openSchema(name).catch((cause) => {
    if (cause instanceof SynclineError) throw cause;
    const message = `cannot open the store "${name}" in IndexedDB: ${messageOf(cause)}`;
    throw new SynclineError("storage", message, { cause });
  });
  const connection = new Connection(database);
  const store = new Database(database, connection, codec);
  const isReplacement = leaveMarker(name) && isNew;
  const persistent = (await persisted) ?? false;
  connection.health.note({ isReplacement, persistent });
  if (!persistent) {
    // Firefox asks the user, who may never answer.
    const answer = storage?.persist?.().catch(() => false);
    answer?.then((persistent) => connection.health.note({ persistent }));
  }
  return store;
}

/** Tabs that have it open let go of it, as after an eviction. */
export async function deleteDatabase(name: string): Promise<void> {
  // This refuses a database that is someone else's.
  (await openSchema(name)).database.close();
  const request = indexedDB.deleteDatabase(name);
  await new Promise((resolve, reject) => {
    request.onsuccess = resolve;
    request.onerror = () =>
      reject(
        new SynclineError(
          "storage",
          `cannot delete the store "${name}": ${messageOf(request.error)}`,
        ),
      );
  });
  globalThis.localStorage?.removeItem(markerOf(name));
}

function markerOf(name: string): string {
  return `syncline:store:${name}`;
}

/** Notes outside of the database that it exists, and says whether that was noted already. */
function leaveMarker(name: string): boolean {
  const key = markerOf(name);
  try {
    if (localStorage.getItem(key) !== null) return true;
    localStorage.setItem(key, "");
  } catch {
    // A worker has no `localStorage`, and a page's may be full or forbidden.
  }
  return false;
}

class Database implements SharedStore {
  readonly blobs: DatabaseBlobs;
  onStatus?: () => void;
  onOutdated?: () => void;
  onEvicted?: (error: SynclineError) => void;
  readonly #connection: Connection;
  readonly #rooms: Rooms;

  constructor(database: IDBDatabase, connection: Connection, codec: Codec) {
    this.#connection = connection;
    this.#rooms = new Rooms(connection, codec.fold);
    this.blobs = new DatabaseBlobs(connection, codec);
    connection.health.onChange = () => this.onStatus?.();
    database.onclose = () => this.#evicted();
    database.onversionchange = ({ newVersion }) =>
      newVersion === null ? this.#evicted() : this.#outdated(newVersion);
  }

  claim(): Promise<number> {
    return this.#connection.tasks.run(() => this.#rooms.claim());
  }

  term(): Promise<number> {
    return this.#connection.tasks.run(() => this.#rooms.term());
  }

  heads(): Promise<[room: string, head: Uint8Array][]> {
    return this.#connection.tasks.run(() => this.#rooms.heads());
  }

  notes(): Promise<Map<string, string>> {
    return this.#connection.tasks.run(() => this.#rooms.notes());
  }

  load(room: string): Promise<Uint8Array[]> {
    return this.#connection.tasks.run(() => this.#rooms.load(room));
  }

  commit(writes: RoomWrite[], notes?: Map<string, string | undefined>): Promise<void> {
    return this.#connection.tasks.run(() => this.#rooms.commit(writes, notes));
  }

  status(): StorageStatus {
    return this.#connection.health.status();
  }

  async close(): Promise<void> {
    const { tasks } = this.#connection;
    await tasks.close();
    this.#connection.end(tasks.signal.reason);
  }

  #evicted(): void {
    const message = `the store "${this.#connection.name}" has been deleted; reload the page`;
    const error = new SynclineError("storage", message);
    this.#connection.end(error);
    this.#connection.health.note({ end: "evicted" });
    this.onEvicted?.(error);
  }

  #outdated(format: number): void {
    if (!this.onOutdated) this.#connection.end(outdated(this.#connection.name, format));
    this.#connection.health.note({ end: "outdated" });
    this.onOutdated?.();
  }
}
