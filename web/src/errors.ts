/** The cause of a {@link SynclineError}. More may be added. */
export type ErrorCode =
  /** An argument or an option breaks the rules. */
  | "invalid_argument"
  /** The cell takes other edits. */
  | "wrong_kind"
  /** The edit does not fit the cell, as with a position past the end of a text. */
  | "bad_edit"
  /** A save, a blob or a presence is over its limit. */
  | "too_large"
  /** The room's queue and drafts are at their limit. */
  | "queue_full"
  /** There is no such draft, archive or cell. */
  | "not_found"
  /** The key is outside the part of the room that this replica holds. */
  | "not_synced"
  /** What a draft edits is gone, or is made by another draft. */
  | "gone"
  /** A transaction was used after its end, or begun inside another of the same room. */
  | "transaction"
  /** The local store has failed. What is shown stays in memory, and is written once it works. */
  | "storage"
  /** Another process has the folder. */
  | "in_use"
  /** Newer code has upgraded the store. Reload the page. */
  | "outdated"
  /** The hub does not serve this room to this token. */
  | "room_unavailable"
  /** Sync is paused until the app reauthorizes. */
  | "unauthorized"
  /** The hub did not carry out an operation. */
  | "refused"
  /** The hub does not keep that part of a room's past. The message says what it does keep. */
  | "not_kept"
  /** The call needs the hub now, and that is out of reach. */
  | "offline"
  /** The call needs a hub, and the client was opened without one. */
  | "no_hub"
  /** The client is closed, or the room is released. */
  | "closed"
  /** The save has ended while this tab was asleep, and the store no longer says how. */
  | "outcome_unknown"
  /** A fault in Syncline has stopped the client. What was stored is safe. */
  | "internal";

/** What every call of this package throws, but for an `AbortSignal`'s reason. */
export class SynclineError extends Error {
  override readonly name = "SynclineError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function invalid(message: string): SynclineError {
  return new SynclineError("invalid_argument", message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Refuses an option that would otherwise do nothing. */
export function checkOptions(options: object, known: readonly string[]): void {
  for (const name in options) {
    if (!known.includes(name)) {
      throw invalid(`unknown option "${name}"; the options are ${known.join(", ")}`);
    }
  }
}

/** WebAssembly would wrap or round any other number. */
export function checkIndex(name: string, value: number): number {
  if (value >>> 0 !== value) {
    throw invalid(`${name} must be a whole number from 0, and is ${String(value)}`);
  }
  return value;
}

/** UTF-8 has no form for half of a surrogate pair. */
export function checkText(name: string, text: string): string {
  if (typeof text !== "string") throw invalid(`${name} must be a string, and is ${typeof text}`);
  if (!text.isWellFormed()) throw invalid(`${name} has a lone surrogate`);
  return text;
}
