// What the core imports.

import { type ErrorCode, SynclineError } from "./errors.js";
import { Listeners } from "./listeners.js";

export { messageOf } from "./errors.js";
export { parse } from "./json.js";

export function newError(code: ErrorCode, message: string): SynclineError {
  return new SynclineError(code, message);
}

/** All clients share the core's memory, so a panic stops them all. */
export const onPanic = new Listeners<SynclineError>();

export function panicked(message: string): void {
  const error = new SynclineError("internal", `the client has stopped after a fault: ${message}`);
  queueMicrotask(() => onPanic.tell(error));
}
