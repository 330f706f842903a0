// The seam between an app's handles and the replica, which may be in this process or in another tab.

import type { Core, RoomCore } from "../wasm/core.js";
import type { Json } from "./json.js";
import type { Stop } from "./listeners.js";
import type { Settings } from "./options.js";
import type { Draft, Status, StorageStatus } from "./records.js";
import type { BlobStore } from "./store/store.js";

/** A question for the replica, as `web/core/src/requests.rs` reads it. */
export interface Request {
  method: string;
  room?: string;
  [field: string]: unknown;
}

/** A change to what a room holds beside its cells. It is made once, whichever tab leads. */
export interface Amendment {
  method: "retryDraft" | "discardDraft" | "discardArchive";
  room: string;
  id: number;
}

/** What a commit has changed in a room, or at its opening all of that. */
export interface Report {
  room: string;
  isReady: boolean;
  epoch: number;
  /** The saves before this one are on disk. */
  stored: number;
  /** Whether `drafted` is all of the drafts. */
  isWhole: boolean;
  drafted: Draft[];
  discarded: number[];
  accepted: [ticket: number, epoch: number][];
  /** What their mutators have returned. */
  results: [ticket: number, result: Json][];
  /** Saves that have ended in a way that the store no longer tells. */
  unknown: number[];
}

/** Hears of one open room. */
export interface RoomListener {
  /** The replica has stored this tab's save `local`, as its `ticket`. */
  taken(local: number, ticket: number): void;
  report(report: Report): void;
  /** The replica's tickets of the saves whose outcomes have yet to come. */
  unanswered(): number[];
  /** How many of its saves the replica has yet to store. */
  untaken(): number;
}

/** The status as the replica has it, and why its own store is failing. */
export type ReplicaStatus = Omit<Status, "storage"> & { localFailure?: string };

export interface Session {
  /** The engine that has this client's cells. */
  readonly core: Core;
  /** Whether a save gets its ticket only once the replica has taken it. */
  readonly isGuest: boolean;
  readonly hasHub: boolean;
  readonly blobs: BlobStore;
  call<T>(request: Request, signal?: AbortSignal): Promise<T>;
  /** `restarted` is called when the stream begins anew, with another host. */
  subscribe<T>(request: Request, listener: (item: T) => void, restarted?: () => void): Stop;
  /** Calls `made` with a ticket that is stored with the amendment, before any report of that ticket's outcome. */
  amend<T>(amendment: Amendment, made: (ticket: number) => T): Promise<T>;
  /** Opens a room's cells. The listener has had its first report by then. */
  open(room: string, listener: RoomListener): Promise<RoomCore>;
  /** The app has made a save, or kept a draft. */
  edited(room: string): void;
  release(room: string): Promise<void>;
  status(): ReplicaStatus;
  storage(): StorageStatus;
  /** Waits until all that the replica has is stored. */
  close(): Promise<void>;
}

/** What a session tells its client. */
export interface SessionListener {
  /** Cells may have changed. */
  changed(): void;
  /** So may the status. */
  statusChanged(): void;
  drafted(room: string, drafts: Draft[]): void;
  /** It takes no more edits, and is about to fail. */
  ending(error: Error): void;
  /** It cannot go on, and has let go of the store. */
  failed(error: Error): void;
}

/** What differs between a browser and Node. */
export type OpenSession = (settings: Settings, listener: SessionListener) => Promise<Session>;
