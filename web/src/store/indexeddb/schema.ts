// The database's object stores, and its opening.

import { invalid, SynclineError } from "../../errors.js";

/** The version of the database. */
export const FORMAT = 1;

/** Every format has this object store, which tells a newer database from someone else's. */
export const TERMS = "syncline-terms";

export type Table = typeof TERMS | "heads" | "records" | "notes" | "blobs" | "chunks";

function create(database: IDBDatabase): void {
  database.createObjectStore(TERMS).createIndex("term", "term", { unique: true });
  for (const table of ["heads", "records", "notes", "chunks"]) database.createObjectStore(table);
  const blobs = database.createObjectStore("blobs", { keyPath: "version" });
  blobs.createIndex("name", ["room", "blob"], { unique: true });
}

export function outdated(name: string, format: number): SynclineError {
  const message = `the store "${name}" has format ${format}, and this version of Syncline reads format ${FORMAT}; reload the page`;
  return new SynclineError("outdated", message);
}

export async function openSchema(name: string): Promise<{ database: IDBDatabase; isNew: boolean }> {
  let isNew = false;
  const request = indexedDB.open(name, FORMAT);
  request.onupgradeneeded = () => {
    isNew = true;
    create(request.result);
  };
  const database = await opened(request).catch((error) => {
    if (request.error?.name !== "VersionError") throw error;
    const newer = indexedDB.open(name);
    // It has been deleted meanwhile, and must not come back without its object stores.
    newer.onupgradeneeded = () => newer.transaction?.abort();
    return opened(newer);
  });
  const { version, objectStoreNames: tables } = database;
  if (version === FORMAT && tables.contains(TERMS)) return { database, isNew };
  const isNewer = version > FORMAT && (tables.contains(TERMS) || tables.length === 0);
  database.close();
  if (isNewer) throw outdated(name, version);
  throw invalid(`the IndexedDB database "${name}" is not Syncline's; give the store another name`);
}

function opened(request: IDBOpenDBRequest): Promise<IDBDatabase> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = (event) => {
      // Firefox would also report it as an uncaught error.
      event.preventDefault();
      reject(request.error);
    };
  });
}
