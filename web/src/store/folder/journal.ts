import { fstatSync } from "node:fs";
import { type FileHandle, open, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { SynclineError } from "../../errors.js";
import type { Fold, RoomWrite } from "../store.js";
import { Contents } from "./contents.js";
import type { Disk } from "./disk.js";
import { found, readAt, syncFolder, withFile, writeAt } from "./files.js";
import { damaged, decodeHeader, encodeCommit, encodeHeader, HEADER_BYTES } from "./format.js";

/** A journal is written afresh at twice its base and this much, so a byte is copied twice at most. */
const SLACK_BYTES = 256 << 10;

/** The one file that holds every room. Its methods are called one at a time. */
export class Journal {
  readonly #disk: Disk;
  readonly #path: string;
  readonly #nextPath: string;
  #file: FileHandle | undefined;
  #contents = new Contents();
  #base = HEADER_BYTES;
  #compactAt = 0;
  /** Whether a failed commit may have left bytes past the end. */
  #hasDebris = false;
  /** An earlier process may have died between a renaming and its sync. */
  #isNameSynced = false;
  /** Once the file is known to be damaged, no commit to it could be read again. */
  #damage: SynclineError | undefined;

  constructor(disk: Disk) {
    this.#disk = disk;
    this.#path = join(disk.path, "replica.journal");
    this.#nextPath = `${this.#path}.next`;
  }

  /** Creates the file, or reads it and drops a torn last commit. One that is refused is not changed. */
  async recover(fold: Fold): Promise<void> {
    if (!(await found(stat(this.#path)))) await this.compact(fold);
    const file = await this.#open();
    const { base, mark } = decodeHeader(this.#path, await readAt(file, 0, HEADER_BYTES));
    const { size } = await file.stat();
    const contents = await Contents.scan(file, size);
    if (contents.end < mark) {
      throw damaged(this.#path, `only ${contents.end} of its ${mark} bytes can be read`);
    }
    this.#adopt(contents, base);
    if (size > mark) {
      // What is past the mark may be only in the system's cache, and after a failed sync no later
      // one would write it.
      await writeAt(file, await readAt(file, mark, contents.end - mark), mark);
      await file.truncate(contents.end);
      await file.datasync();
      await this.#mark(file);
    }
    await rm(this.#nextPath, { force: true });
  }

  heads(): [room: string, head: Uint8Array][] {
    return this.#contents.heads();
  }

  async load(room: string): Promise<Uint8Array[]> {
    try {
      return await this.#contents.records(await this.#open(), this.#path, room);
    } catch (error) {
      if (error instanceof SynclineError) this.#damage = error;
      throw error;
    }
  }

  async append(writes: RoomWrite[]): Promise<void> {
    if (this.#damage) throw this.#damage;
    const [file, { end }] = [await this.#open(), this.#contents];
    if (this.#hasDebris) await file.truncate(end);
    this.#checkOwned(file);
    if (!this.#isNameSynced) await syncFolder(this.#disk.path);
    this.#isNameSynced = true;
    // A failed sync may have dropped the pages, so a retry writes them again in the same place.
    this.#hasDebris = true;
    await writeAt(file, encodeCommit(writes), end);
    await file.datasync();
    this.#hasDebris = false;
    this.#contents.add(writes);
    await this.#mark(file);
  }

  get isOutgrown(): boolean {
    return this.#contents.end > this.#compactAt;
  }

  /** Replaces the file with one that has a record for each room. If that fails, the old one serves. */
  async compact(fold: Fold): Promise<void> {
    this.#compactAt = this.#contents.end * 1.5;
    try {
      const contents = await withFile(this.#nextPath, "w", (next) => this.#copyTo(next, fold));
      if (this.#file) this.#checkOwned(this.#file);
      // Windows does not replace a file that is open.
      await this.close();
      await rename(this.#nextPath, this.#path);
      this.#adopt(contents, contents.end);
    } catch (error) {
      await rm(this.#nextPath, { force: true });
      throw error;
    }
    await this.#open();
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close();
  }

  async #copyTo(next: FileHandle, fold: Fold): Promise<Contents> {
    const contents = new Contents();
    for (const [room, head] of this.heads()) {
      const records = await this.load(room);
      const record = records.length > 1 ? fold(records) : (records[0] ?? new Uint8Array());
      await writeAt(next, encodeCommit([{ room, head, record }]), contents.end);
      contents.add([{ room, head, record }]);
    }
    await writeAt(next, encodeHeader({ base: contents.end, mark: contents.end }), 0);
    await next.datasync();
    return contents;
  }

  #adopt(contents: Contents, base: number): void {
    this.#contents = contents;
    this.#base = base;
    this.#compactAt = 2 * base + SLACK_BYTES;
    this.#isNameSynced = false;
  }

  async #open(): Promise<FileHandle> {
    this.#file ??= await open(this.#path, "r+");
    return this.#file;
  }

  /** The next sync takes the mark to the disk. The commit is safe without it. */
  async #mark(file: FileHandle): Promise<void> {
    const header = encodeHeader({ base: this.#base, mark: this.#contents.end });
    await writeAt(file, header, 0).catch(() => {});
  }

  /** Writes to a deleted file succeed, and the lock does not reach another container or host. */
  #checkOwned(file: FileHandle): void {
    const { nlink, size } = fstatSync(file.fd);
    if (nlink === 0) {
      this.#disk.health.note({ end: "evicted" });
      throw new Error("its journal has been deleted or replaced");
    }
    if (size !== this.#contents.end) throw new Error("another process has changed its journal");
  }
}
