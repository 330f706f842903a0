// Blobs as files: `blobs/ROOM/HASH-SIZE`, with `.part` after it until it is whole. `ROOM` is a hash,
// and the file `name` in it holds the room's name. A file's modification time is its last use.

import { createHash, randomUUID } from "node:crypto";
import {
  type FileHandle,
  mkdir,
  open,
  readdir,
  readFile,
  rename,
  rm,
  stat,
  utimes,
} from "node:fs/promises";
import { dirname, join } from "node:path";
import { invalid } from "../../errors.js";
import { isUnused, nameOf, PIECE_BYTES, piecesOf } from "../content.js";
import { type BlobStore, type Codec, type Held, sizeOf } from "../store.js";
import { Usage } from "../usage.js";
import type { Disk } from "./disk.js";
import { found, plain, readAt, syncFolder, withFile, writeAt } from "./files.js";

const BLOB_FILE = /^([0-9a-f]{64}-\d+)(\.part)?$/;
/** A file is synced at each multiple of this, so that the last sync is short and holds up no commit. */
const SYNC_BYTES = 8 << 20;

export class FileBlobs implements BlobStore {
  readonly #disk: Disk;
  readonly #codec: Codec;
  readonly #root: string;
  readonly #incoming: string;
  readonly #usage = new Usage((room) => this.#list(room));
  /** The rooms whose folders this process has synced. An earlier one may have died before it could. */
  readonly #synced = new Set<string>();

  constructor(disk: Disk, codec: Codec) {
    this.#disk = disk;
    this.#codec = codec;
    this.#root = join(disk.path, "blobs");
    this.#incoming = join(this.#root, "incoming");
  }

  /** Removes what an interrupted `add` has left. */
  recover(): Promise<void> {
    return rm(this.#incoming, { recursive: true, force: true });
  }

  add(room: string, content: ReadableStream<Uint8Array>, limit: number): Promise<string> {
    const write = <T>(work: () => Promise<T>) => this.#disk.attempt("add a blob to", work);
    return this.#disk.tasks.run(async () => {
      const path = join(this.#incoming, randomUUID());
      await write(() => mkdir(this.#incoming, { recursive: true }));
      const file = await write(() => open(path, "wx"));
      try {
        let size = 0;
        const pieces = piecesOf(content, limit, this.#disk.tasks.signal);
        const blob = await nameOf(this.#codec, pieces, async (piece) => {
          size = await write(() => append(file, piece, size));
        });
        await write(() => file.datasync().then(() => file.close()));
        await this.#inRoom(room, "add a blob to", () => this.#publish(path, room, blob));
        this.#usage.forget(room);
        return blob;
      } finally {
        await write(() => file.close().finally(() => rm(path, { force: true })));
      }
    });
  }

  put(room: string, blob: string, offset: number, chunk: Uint8Array, quota: number): Promise<Held> {
    return this.#inRoom(room, "write a blob to", async () => {
      const [whole, size] = [this.#pathOf(room, blob), sizeOf(blob)];
      if (await touch(whole)) return this.#createRoom(room).then(() => "whole");
      const part = `${whole}.part`;
      const isBegun = await touch(part);
      if (!isBegun) {
        if (offset > 0 || (chunk.length === 0 && size > 0)) return 0;
        if (!(await this.#usage.admit(room, blob, quota))) return "no_space";
        await this.#createRoom(room);
      }
      try {
        const held = await withFile(part, isBegun ? "r+" : "w+", (file) =>
          this.#extend(file, blob, offset, chunk),
        );
        if (held === "whole") await this.#publish(part, room, blob);
        if (held === "mismatch") await rm(part);
        return held;
      } catch (error) {
        // After a failed write or sync the system may drop the file's pages, and report the next
        // sync as a success. So its content has to come again.
        await rm(part, { force: true });
        throw error;
      }
    });
  }

  get(room: string, blob: string, offset: number, length: number): Promise<Uint8Array | undefined> {
    return this.#inRoom(room, "read a blob from", async () => {
      const path = this.#pathOf(room, blob);
      if (!(await touch(path))) return undefined;
      const wanted = Math.max(0, Math.min(length, sizeOf(blob) - offset));
      return plain(await withFile(path, "r", (file) => readAt(file, offset, wanted)));
    });
  }

  list(room: string): Promise<string[]> {
    return this.#inRoom(room, "list the blobs of", () => this.#list(room));
  }

  unused(milliseconds: number): Promise<[room: string, blobs: string[]][]> {
    const find = async () => {
      const rooms: [string, string[]][] = [];
      for (const entry of (await found(readdir(this.#root, { withFileTypes: true }))) ?? []) {
        if (!entry.isDirectory()) continue;
        const room = await found(readFile(join(this.#root, entry.name, "name"), "utf8"));
        if (room === undefined || this.#folderOf(room) !== join(this.#root, entry.name)) continue;
        const blobs = [];
        for (const blob of await this.#list(room)) {
          if (await this.#isUnused(room, blob, milliseconds)) blobs.push(blob);
        }
        if (blobs.length > 0) rooms.push([room, blobs]);
      }
      return rooms;
    };
    return this.#disk.tasks.run(() => this.#disk.attempt("list the blobs of", find));
  }

  remove(room: string, blob: string, milliseconds: number): Promise<boolean> {
    return this.#inRoom(room, "remove a blob from", async () => {
      if (!(await this.#isUnused(room, blob, milliseconds))) return false;
      const whole = this.#pathOf(room, blob);
      for (const path of [whole, `${whole}.part`]) await rm(path, { force: true });
      return true;
    });
  }

  #inRoom<T>(room: string, action: string, work: () => Promise<T>): Promise<T> {
    return this.#disk.tasks.inLane(`blobs of ${room}`, () => this.#disk.attempt(action, work));
  }

  #folderOf(room: string): string {
    return join(this.#root, createHash("sha256").update(room).digest("hex").slice(0, 32));
  }

  #pathOf(room: string, blob: string): string {
    if (BLOB_FILE.exec(blob)?.[1] !== blob) throw invalid(`"${blob}" is not the name of a blob`);
    return join(this.#folderOf(room), blob);
  }

  async #list(room: string): Promise<string[]> {
    const names = (await found(readdir(this.#folderOf(room)))) ?? [];
    return [...new Set(names.flatMap((name) => BLOB_FILE.exec(name)?.[1] ?? []))];
  }

  async #isUnused(room: string, blob: string, milliseconds: number): Promise<boolean> {
    const whole = this.#pathOf(room, blob);
    const file = (await found(stat(whole))) ?? (await found(stat(`${whole}.part`)));
    return file !== undefined && isUnused(file.mtimeMs, milliseconds);
  }

  async #createRoom(room: string): Promise<void> {
    if (this.#synced.has(room)) return;
    const folder = this.#folderOf(room);
    const name = join(folder, "name");
    await mkdir(folder, { recursive: true });
    if ((await found(readFile(name, "utf8"))) !== room) {
      await withFile(name, "w", (file) => file.writeFile(room).then(() => file.datasync()));
    }
    for (const path of [folder, this.#root, this.#disk.path]) await syncFolder(path);
    this.#synced.add(room);
  }

  async #extend(part: FileHandle, blob: string, offset: number, chunk: Uint8Array): Promise<Held> {
    let { size } = await part.stat();
    if (size === offset) size = await append(part, chunk, size);
    if (size < sizeOf(blob)) return size;
    if ((await nameOf(this.#codec, piecesIn(part, size))) !== blob) return "mismatch";
    await part.datasync();
    return "whole";
  }

  /** Gives a synced file a blob's name. */
  async #publish(file: string, room: string, blob: string): Promise<void> {
    const whole = this.#pathOf(room, blob);
    await this.#createRoom(room);
    // If the sync below fails, the next `put` must make it before it answers "whole".
    this.#synced.delete(room);
    await rename(file, whole);
    await syncFolder(dirname(whole));
    this.#synced.add(room);
    await rm(`${whole}.part`, { force: true });
    this.#disk.health.note({ isFull: false });
  }
}

/** Notes a use, and says whether the file is there. */
async function touch(path: string): Promise<boolean> {
  const now = new Date();
  return (await found(utimes(path, now, now).then(() => true))) ?? false;
}

/** Gives the new size. */
async function append(file: FileHandle, bytes: Uint8Array, size: number): Promise<number> {
  await writeAt(file, bytes, size);
  if ((size % SYNC_BYTES) + bytes.length >= SYNC_BYTES) await file.datasync();
  return size + bytes.length;
}

async function* piecesIn(file: FileHandle, size: number): AsyncGenerator<Uint8Array> {
  for (let offset = 0; offset < size; offset += PIECE_BYTES) {
    yield await readAt(file, offset, Math.min(PIECE_BYTES, size - offset));
  }
}
