// What the hub does once for each request id.

import { checkOptions, invalid } from "./errors.js";
import type { WaitOptions } from "./listeners.js";
import type { Session } from "./session.js";

export interface OperationOptions extends WaitOptions {
  /** Repeating an operation with its id does nothing more, even after a crash. Default: random. */
  requestId?: string;
}

/** @internal Gives the content of the hub's reply. */
export async function operate<T>(
  session: Session,
  operation: object,
  options: OperationOptions = {},
): Promise<T> {
  checkOptions(options, ["requestId", "signal"]);
  const { requestId = crypto.randomUUID(), signal } = options;
  const reply = await session.call<object>({ method: "operate", requestId, operation }, signal);
  return shown(Object.values(reply)[0]);
}

/** @internal A reply with this package's names, and its times in milliseconds. */
export function shown<T>(value: unknown): T {
  if (Array.isArray(value)) return value.map(shown) as T;
  if (typeof value !== "object" || value === null) return value as T;
  const members = Object.entries(value).map(([name, member]) => [
    name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
    name.endsWith("_at") ? Math.floor(Number(member) / 1000) : shown(member),
  ]);
  return Object.fromEntries(members);
}

/** @internal */
export function microsOf(expiresIn: number): number {
  if (!(expiresIn > 0)) throw invalid("expiresIn must be a number of milliseconds above 0");
  return Math.min(Math.ceil(expiresIn * 1000), Number.MAX_SAFE_INTEGER);
}
