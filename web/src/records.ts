// What a replica says of its saves, its link and its peers.

import type { Json } from "./json.js";

/** The manual's protocol page explains these. A newer hub may have more. */
export type ReasonCode =
  | "condition_failed"
  | "wrong_kind"
  | "dead_generation"
  | "dependency"
  | "missing_base"
  | "invalid"
  | "too_large"
  | "wrong_writer"
  | "reused_id"
  | "skipped"
  | "expired"
  | "reused_key"
  | "denied"
  | "contested"
  | "forbidden_transition"
  | "unknown_mutator"
  | "hook_failed"
  | "room_full"
  | "forbidden"
  | "closed"
  | "missing_blob"
  | "lost"
  | "kept"
  | "unsupported"
  | "superseded"
  | "held"
  | "deleted"
  | "not_kept"
  | (string & {});

/** Why a save was handed back. */
export interface Reason {
  code: ReasonCode;
  detail: string;
  refusal: "conflicted" | "rejected" | "expired" | "kept";
}

/** One step of a save, as a line of `syncline apply`. Its positions count Unicode scalars. */
export interface Edit {
  op: string;
  key: string;
  [field: string]: Json;
}

/** Work that is stored and not shown: a returned save, or what the app has kept. */
export interface Draft {
  id: number;
  reason: Reason;
  edits: Edit[];
  /** The draft without which it made no sense. Retry that one first. */
  dependsOn?: number;
  call?: { mutator: string; arguments: Json };
  idempotencyKey?: string;
  /** The save's words for the room's history. A retry has them too. */
  message?: string;
}

/** How a save has ended. `result` is what its mutator returned. */
export type Outcome =
  { status: "accepted"; epoch: number; result?: Json } | { status: "returned"; draft: Draft };

/** Consecutive saves that wait for their outcome, and how far they have got. */
export interface QueuedSaves {
  first: number;
  last: number;
  state: "made" | "stored" | "deferred" | "sent";
}

/** The confirmed cells that a replica has given up to follow a restored hub. */
export interface Archive {
  id: number;
  epoch: number;
  cells: [key: string, value: Json][];
}

/** What another peer shows. */
export interface Presence<T = Json> {
  /** The hub's number for its link. */
  peer: string;
  /** Who it is, by its token. */
  principal: string;
  state: T;
}

/** How safe the local store is. */
export interface StorageStatus {
  /**
   * Whether it stays until the user deletes it. It does not in a private window, or where the
   * browser has declined: the store may then go when the window closes or the disk runs low.
   */
  persistent: boolean;
  /** `evicted` says that the browser has deleted the store, with any saves that were queued. */
  problem?: "full" | "evicted" | "outdated";
}

/** Where a replica stands, over all of its rooms. */
export interface Status {
  /** `synced`: no save is queued, and every room is confirmed up to what a live link last said. */
  state: "synced" | "pending" | "syncing";
  pending: number;
  drafts: number;
  archives: number;
  connected: boolean;
  /** Why the hub could not be reached, while there is no link. */
  unreachable?: string;
  unauthorized?: { fault: string; detail: string; isPaused: boolean };
  /** Why the hub has told a queue to wait. */
  deferred?: string;
  /** There are drafts or archives, sync is paused, the store has a problem, or a room's `sync()` would fail. */
  needsAttention: boolean;
  /** Why the local store, or the hub's, is failing. */
  storageFailure?: string;
  storage: StorageStatus;
}

/** What a replica remembers of its hub, offline too. */
export interface HubInfo {
  principal?: string;
  /** In milliseconds since 1970. */
  lastSynced?: number;
  /** By their names in the manual, such as `save_bytes`. */
  limits?: Record<string, number | bigint>;
}

/** A blob on its way. */
export interface Transfer {
  room: string;
  blob: string;
  direction: "upload" | "download";
  done: number;
  size: number;
}

/** Consecutive entries of the part of a room's log that the hub still has. */
export interface LogPage {
  horizon: number;
  head: number;
  /** `acceptedAt` is in milliseconds since 1970, and `keys` are the cells that it changed. */
  entries: { epoch: number; author: string; acceptedAt: number; keys: string[] }[];
}

/** One change to the hub's list of rooms. After `listed`, the changes so far are the whole list. */
export type RoomChange = { type: "added" | "removed"; name: string } | { type: "listed" };

/** Why a token is wanted: there is none, the last is about to expire, or it was refused. */
export type TokenNeed = "first" | "expiring" | "refused";
