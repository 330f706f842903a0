// The store of Node: a folder with a journal of the rooms, and the blobs as files.

import { readdir, rm, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalid } from "../errors.js";
import type { StorageStatus } from "../records.js";
import { FileBlobs } from "./folder/blobs.js";
import { Disk } from "./folder/disk.js";
import { createFolder, found } from "./folder/files.js";
import { Journal } from "./folder/journal.js";
import { lockFolder, type Unlock } from "./folder/lock.js";
import type { Codec, RoomWrite, Store } from "./store.js";

/** Sharing a folder with one of these would have each collect the other's blobs. */
const OTHER_STORES = { "replica.sqlite": "the Rust client", "hub.sqlite": "a hub" };

/** Opens the store in a folder, which is created if need be. */
export async function openFolder(path: string, codec: Codec): Promise<Store> {
  const disk = new Disk(resolve(path));
  return disk.attempt("open", async () => {
    await createFolder(disk.path);
    const names = await readdir(disk.path);
    for (const [file, owner] of Object.entries(OTHER_STORES)) {
      if (names.includes(file)) {
        throw invalid(`${disk.path} holds the store of ${owner} (${file}); use another folder`);
      }
    }
    const folder = new Folder(disk, codec, await lockFolder(disk.path));
    try {
      await folder.recover();
    } catch (error) {
      await folder.close();
      throw error;
    }
    return folder;
  });
}

/** Deletes the store's own files, and leaves any others. */
export async function deleteFolder(path: string): Promise<void> {
  const disk = new Disk(resolve(path));
  await disk.attempt("delete", async () => {
    const journal = join(disk.path, "replica.journal");
    if (!(await found(stat(journal)))) return;
    const unlock = await lockFolder(disk.path);
    try {
      await rm(join(disk.path, "blobs"), { recursive: true, force: true });
      await rm(journal);
    } finally {
      await unlock();
    }
  });
}

class Folder implements Store {
  readonly blobs: FileBlobs;
  onStatus?: () => void;
  readonly #disk: Disk;
  readonly #codec: Codec;
  readonly #journal: Journal;
  readonly #unlock: Unlock;
  #closing: Promise<void> | undefined;

  constructor(disk: Disk, codec: Codec, unlock: Unlock) {
    this.#disk = disk;
    this.#codec = codec;
    this.#unlock = unlock;
    this.#journal = new Journal(disk);
    this.blobs = new FileBlobs(disk, codec);
    disk.health.onChange = () => this.onStatus?.();
  }

  async recover(): Promise<void> {
    await this.#journal.recover(this.#codec.fold);
    await this.blobs.recover();
  }

  heads(): Promise<[room: string, head: Uint8Array][]> {
    return this.#inTurn("read", async () => this.#journal.heads());
  }

  load(room: string): Promise<Uint8Array[]> {
    return this.#inTurn("read", () => this.#journal.load(room));
  }

  async commit(writes: RoomWrite[]): Promise<void> {
    await this.#inTurn("commit to", () => this.#journal.append(writes));
    this.#disk.health.note({ isFull: false });
    if (this.#journal.isOutgrown) {
      // The commit does not wait for this, and loses nothing if it fails.
      const compact = () => this.#journal.compact(this.#codec.fold);
      this.#disk.tasks.inLane("journal", compact).catch(() => {});
    }
  }

  status(): StorageStatus {
    return this.#disk.health.status();
  }

  close(): Promise<void> {
    this.#closing ??= this.#disk.attempt("close", async () => {
      await this.#disk.tasks.close();
      await this.#journal.close().finally(this.#unlock);
    });
    return this.#closing;
  }

  #inTurn<T>(action: string, work: () => Promise<T>): Promise<T> {
    return this.#disk.tasks.inLane("journal", () => this.#disk.attempt(action, work));
  }
}
