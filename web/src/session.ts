// The seam between an app's handles and the replica, which may be in this process or in another tab.

import type { RoomCore } from "../wasm/core.js";
import type { Json } from "./json.js";
import type { Stop } from "./listeners.js";
import type { Draft, StorageStatus } from "./records.js";
import type { BlobStore } from "./store/store.js";

/** A question for the replica, as `web/core/src/requests.rs` reads it. */
export interface Request {
  method: string;
  room?: string;
  [field: string]: unknown;
}

/** What a commit has changed in a room, or at its opening all of that. */
export interface Report {
  room: string;
  isReady: boolean;
  epoch: number;
  /** The saves before this one are on disk. */
  stored: number;
  /** Whether `drafted` is all of the drafts. */
  isWhole?: boolean;
  drafted: Draft[];
  discarded: number[];
  accepted: [ticket: number, epoch: number, result?: Json][];
  /** Saves that have ended in a way that the store no longer tells. */
  unknown?: number[];
}

/** Hears of one open room. */
export interface RoomListener {
  /** The replica has stored this tab's save `local`, as its `ticket`. */
  taken(local: number, ticket: number): void;
  report(report: Report): void;
  /** The replica's tickets of the saves whose outcomes have yet to come. */
  unanswered(): number[];
}

export interface Session {
  /** Whether a save gets its ticket only once the replica has taken it. */
  readonly isGuest: boolean;
  readonly hasHub: boolean;
  readonly blobs: BlobStore;
  call<T>(request: Request, signal?: AbortSignal): Promise<T>;
  subscribe<T>(request: Request, listener: (item: T) => void): Stop;
  /** Opens a room's cells. The listener has had its first report by then. */
  open(room: string, listener: RoomListener): Promise<RoomCore>;
  /** The app has made a save, or kept a draft. */
  edited(room: string): void;
  release(room: string): Promise<void>;
  storage(): StorageStatus;
  /** Waits until everything is stored. */
  close(): Promise<void>;
}

/** What a session tells its client. */
export interface SessionListener {
  /** Cells may have changed. */
  changed(): void;
  storageChanged(): void;
  returned(room: string, draft: Draft): void;
  /** It cannot go on. */
  failed(error: unknown): void;
}
