// What a replica needs of a disk. A store keeps bytes, and knows nothing of what they hold.

import type { SynclineError } from "../errors.js";
import type { StorageStatus } from "../records.js";

/** One room's part of a commit. */
export interface RoomWrite {
  room: string;
  /** Replaces the room's head. */
  head: Uint8Array;
  /** Is appended to the room's records, unless it is empty. */
  record: Uint8Array;
}

/** Gives one record that stands for all of a room's. */
export type Fold = (records: Uint8Array[]) => Uint8Array;

/**
 * A store's methods fail with a `SynclineError`. It folds a room's records by itself, so that their
 * size and their number follow the room and not its history.
 */
export interface Store {
  heads(): Promise<[room: string, head: Uint8Array][]>;
  /** A room's records, oldest first. There are none of one that was never written. */
  load(room: string): Promise<Uint8Array[]>;
  /**
   * Writes all of it or none, and resolves once it is on disk. There is one at a time. After a
   * failure the same commit comes again, and it does no harm if a record is then there twice in a row.
   */
  commit(writes: RoomWrite[]): Promise<void>;
  readonly blobs: BlobStore;
  status(): StorageStatus;
  /** Called when the status changes. */
  onStatus?: () => void;
  /** Waits for what is running. */
  close(): Promise<void>;
}

/** A store that several tabs have open. One at a time writes its rooms, and any its blobs. */
export interface SharedStore extends Store {
  /** Makes every later commit of any earlier writer fail. It gives a number that rises each time. */
  claim(): Promise<number>;
  /** The number that the last claim gave. */
  term(): Promise<number>;
  /** Small records that are no part of any room. */
  notes(): Promise<Map<string, string>>;
  /** Also sets notes in the same transaction, or with `undefined` removes them. */
  commit(writes: RoomWrite[], notes?: Map<string, string | undefined>): Promise<void>;
  /** Newer code waits to upgrade the store until this one is closed. */
  onOutdated?: () => void;
  /** It has been deleted. The terms of a new store of its name start over. */
  onEvicted?: (error: SynclineError) => void;
}

/** Hashes a blob, and gives its name: `HASH-SIZE`. */
export interface Hasher {
  update(chunk: Uint8Array): void;
  finish(): string;
}

/** How much of a blob a store has: a number of bytes that is not all, or one of these. */
export type Held = number | "whole" | "mismatch" | "no_space";

/** Blobs, each in its room. All but `list` and `unused` count as a use of the blob. */
export interface BlobStore {
  /** Copies content in and resolves once it is on disk. Past `limit` bytes it fails with `too_large`. */
  add(room: string, content: ReadableStream<Uint8Array>, limit: number): Promise<string>;
  /**
   * Adds a chunk, which may be empty, if the blob is held just up to `offset`. With the last byte it
   * checks the hash, and drops a blob that has another. It refuses a new blob if the room's would
   * then pass `quota` bytes.
   */
  put(room: string, blob: string, offset: number, chunk: Uint8Array, quota: number): Promise<Held>;
  /** Up to `length` bytes of a whole blob. */
  get(room: string, blob: string, offset: number, length: number): Promise<Uint8Array | undefined>;
  /** A room's blobs, whole or not. */
  list(room: string): Promise<string[]>;
  /** The blobs, whole or not, that have been unused for this long. */
  unused(milliseconds: number): Promise<[room: string, blobs: string[]][]>;
  /** Removes a blob if it has still been unused for this long, and says whether it had. */
  remove(room: string, blob: string, milliseconds: number): Promise<boolean>;
}

/** What a store needs of the core. */
export interface Codec {
  fold: Fold;
  hasher(): Hasher;
}

export function sizeOf(blob: string): number {
  return Number(blob.slice(blob.indexOf("-") + 1));
}
