// The journal's bytes. Numbers are little-endian, and checksums are CRC-32.
//
//   header  "syncline journal", format (4), checksum of the next two (4), base (6), mark (6)
//   entry   checksum of the rest (4), 1 if it ends a commit (1), three lengths (4 each),
//           room, head, record
//
// `base` is the file's size when it was written afresh. `mark` is a size that was on disk. It is
// noted after each sync, so it may fall behind but is never ahead. That tells a commit that a crash
// has torn, which nobody was promised, from one that was lost or damaged later.

import { crc32 } from "node:zlib";
import { SynclineError } from "../../errors.js";
import type { RoomWrite } from "../store.js";
import { plain } from "./files.js";

const FORMAT = 1;
const MAGIC = "syncline journal";
export const HEADER_BYTES = 36;
export const PREFIX_BYTES = 17;

export interface Header {
  base: number;
  mark: number;
}

export interface Entry extends RoomWrite {
  endsCommit: boolean;
}

export function damaged(path: string, detail: string): SynclineError {
  const advice = "restore it from a backup, or remove its folder to start again from the hub";
  return new SynclineError("storage", `the store ${path} is damaged: ${detail}; ${advice}`);
}

export function encodeHeader({ base, mark }: Header): Buffer {
  const bytes = Buffer.alloc(HEADER_BYTES);
  bytes.write(MAGIC, "latin1");
  bytes.writeUInt32LE(FORMAT, 16);
  bytes.writeUIntLE(base, 24, 6);
  bytes.writeUIntLE(mark, 30, 6);
  bytes.writeUInt32LE(crc32(bytes.subarray(24)), 20);
  return bytes;
}

export function decodeHeader(path: string, bytes: Buffer): Header {
  if (bytes.length < 20 || bytes.toString("latin1", 0, 16) !== MAGIC) {
    throw damaged(path, "it does not start as a journal does");
  }
  const format = bytes.readUInt32LE(16);
  if (format > FORMAT) {
    const message = `the store ${path} has format ${format}, and this version of Syncline reads format ${FORMAT}; upgrade the package`;
    throw new SynclineError("outdated", message);
  }
  const isWhole = format === FORMAT && bytes.length === HEADER_BYTES;
  if (!isWhole || bytes.readUInt32LE(20) !== crc32(bytes.subarray(24))) {
    throw damaged(path, "its header is not as it was written");
  }
  return { base: bytes.readUIntLE(24, 6), mark: bytes.readUIntLE(30, 6) };
}

export function entryBytes({ room, head, record }: RoomWrite): number {
  return PREFIX_BYTES + Buffer.byteLength(room) + head.length + record.length;
}

export function encodeCommit(writes: RoomWrite[]): Buffer {
  const bytes = Buffer.allocUnsafe(writes.reduce((sum, write) => sum + entryBytes(write), 0));
  let offset = 0;
  for (const write of writes) {
    const entry = bytes.subarray(offset, offset + entryBytes(write));
    offset += entry.length;
    const roomBytes = entry.write(write.room, PREFIX_BYTES);
    entry.writeUInt8(offset === bytes.length ? 1 : 0, 4);
    entry.writeUInt32LE(roomBytes, 5);
    entry.writeUInt32LE(write.head.length, 9);
    entry.writeUInt32LE(write.record.length, 13);
    entry.set(write.head, PREFIX_BYTES + roomBytes);
    entry.set(write.record, PREFIX_BYTES + roomBytes + write.head.length);
    entry.writeUInt32LE(crc32(entry.subarray(4)), 0);
  }
  return bytes;
}

/** The size that the entry with this prefix claims to have. */
export function claimedBytes(prefix: Buffer): number {
  return PREFIX_BYTES + prefix.readUInt32LE(5) + prefix.readUInt32LE(9) + prefix.readUInt32LE(13);
}

/** The head and the record are views of `bytes`. */
export function decodeEntry(bytes: Buffer): Entry | undefined {
  if (bytes.length < PREFIX_BYTES || bytes.length !== claimedBytes(bytes)) return undefined;
  if (bytes.readUInt32LE(0) !== crc32(bytes.subarray(4))) return undefined;
  const head = PREFIX_BYTES + bytes.readUInt32LE(5);
  const record = head + bytes.readUInt32LE(9);
  return {
    room: bytes.toString("utf8", PREFIX_BYTES, head),
    head: plain(bytes).subarray(head, record),
    record: plain(bytes).subarray(record),
    endsCommit: bytes.readUInt8(4) === 1,
  };
}
