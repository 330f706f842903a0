// A tab may be frozen at any moment, and a transaction that waited for one of its callbacks would
// hold up every other tab. So each issues all of its requests at once, and is committed at once.
// One that depends on what is stored ends with a guard: a write that breaks a unique index, and so
// aborts it, if that has changed.

import { messageOf, SynclineError } from "../../errors.js";
import { Health } from "../health.js";
import { Tasks } from "../tasks.js";
import type { Table } from "./schema.js";

type Tables = (table: Table) => IDBObjectStore;
type Results<T> = { [K in keyof T]: T[K] extends IDBRequest<infer R> ? R : never };

export function isOverQuota(error: unknown): boolean {
  const cause = error instanceof SynclineError ? error.cause : error;
  return (cause as Error | undefined)?.name === "QuotaExceededError";
}

/** Storing a view would store all of its buffer. */
export function tight(bytes: Uint8Array): Uint8Array {
  return bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
}

/** The array keys that start with these parts, and go on with numbers or strings. */
export function under(...parts: IDBValidKey[]): IDBKeyRange {
  return IDBKeyRange.bound(parts, [...parts, []]);
}

/** An open database. It is never opened again, since what came back might be an empty one. */
export class Connection {
  readonly health = new Health();
  readonly tasks = new Tasks();
  readonly #database: IDBDatabase;
  #ended: SynclineError | undefined;

  constructor(database: IDBDatabase) {
    this.#database = database;
  }

  get name(): string {
    return this.#database.name;
  }

  async read<const T extends IDBRequest[]>(
    tables: Table[],
    issue: (tables: Tables) => T,
  ): Promise<Results<T>> {
    try {
      const transaction = this.#database.transaction(tables, "readonly");
      const requests = issue((table) => transaction.objectStore(table));
      // Chromium keeps a large value in a file, and may still be reading it when the transaction ends.
      const [results] = await Promise.all([
        Promise.all(requests.map(resultOf)),
        commit(transaction),
      ]);
      return results as Results<T>;
    } catch (error) {
      throw this.#failed("read", error);
    }
  }

  /**
   * Says whether it was written, which it is not if the guard fails. `issue` returns the guard,
   * which is its last request: Firefox does not abort a committed transaction for an earlier one.
   */
  async write(
    tables: Table[],
    issue: (tables: Tables) => IDBRequest,
    durability: IDBTransactionDurability = "strict",
  ): Promise<boolean> {
    let guard: IDBRequest | undefined;
    try {
      const transaction = this.#database.transaction(tables, "readwrite", { durability });
      try {
        guard = issue((table) => transaction.objectStore(table));
      } catch (error) {
        transaction.abort();
        throw error;
      }
      await commit(transaction);
      return true;
    } catch (error) {
      if (guard?.readyState === "done" && guard.error?.name === "ConstraintError") return false;
      throw this.#failed("write to", error);
    }
  }

  /** Lets running transactions finish, and fails later ones with `reason`. */
  end(reason: SynclineError): void {
    this.#ended ??= reason;
    this.#database.close();
  }

  #failed(action: string, cause: unknown): SynclineError {
    if (this.#ended) return this.#ended;
    const detail = isOverQuota(cause) ? "the browser's quota is used up" : messageOf(cause);
    const message = `cannot ${action} the store "${this.name}": ${detail}`;
    return new SynclineError("storage", message, { cause });
  }

  /** Shows in the status whether there was space for a write that matters. */
  async watchingSpace<T>(write: Promise<T>): Promise<T> {
    try {
      const result = await write;
      this.health.note({ isFull: false });
      return result;
    } catch (error) {
      if (isOverQuota(error)) this.health.note({ isFull: true });
      throw error;
    }
  }
}

function resultOf(request: IDBRequest): Promise<unknown> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function commit(transaction: IDBTransaction): Promise<void> {
  return new Promise((resolve, reject) => {
    let failure: DOMException | null = null;
    transaction.onerror = (event) => {
      // Firefox would also report it as an uncaught error.
      event.stopPropagation();
      failure ??= (event.target as IDBRequest).error;
    };
    transaction.oncomplete = () => (failure ? reject(failure) : resolve());
    transaction.onabort = () => {
      const isTelling = failure && failure.name !== "AbortError";
      reject(isTelling ? failure : (transaction.error ?? new Error("it was aborted")));
    };
    transaction.commit();
  });
}
