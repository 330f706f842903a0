// An app's arguments in the forms of `wire/src/native/inquiry.rs`.

import { checkOptions, checkText, invalid } from "../errors.js";
import type { ActivityQuery, Keys, PageQuery, Point } from "./records.js";

/** Makes a request of one room's replica. */
export type Call = <T>(method: string, fields: object, signal?: AbortSignal) => Promise<T>;

/** Gives the content of the hub's finding. */
export async function find<T>(call: Call, inquiry: object, signal?: AbortSignal): Promise<T> {
  const { found } = await call<{ found: Record<string, T> }>("inquire", { inquiry }, signal);
  return Object.values(found)[0] as T;
}

export function pointOf(point: Point): object {
  if (typeof point === "string") return { version: checkText("a version's name", point) };
  if (typeof point === "number") return { epoch: whole("an epoch", point, 0) };
  // A `Date` stands for all of its millisecond, so that an entry's time includes that entry.
  if (point instanceof Date) return { time: microsOf("the point", point, 999n) };
  throw invalid("a point is an epoch, a Date or a version's name");
}

export function keysOf(keys: Keys): object {
  if (typeof keys === "string") return { prefix: checkText("prefix", keys) };
  if (typeof keys?.key !== "string")
    throw invalid("keys must be a prefix, or { key } for one cell");
  checkOptions(keys, ["key"]);
  return { key: checkText("key", keys.key) };
}

export function activityQueryOf(query: ActivityQuery): object {
  checkQuery(query, ["author", "since", "until", "after", "through", "oldestFirst"]);
  const { author, since, until, after, through, oldestFirst, limit } = query;
  return {
    keys: keysIn(query),
    author: author === undefined ? undefined : checkText("author", author),
    since: since === undefined ? undefined : microsOf("since", since),
    until: until === undefined ? undefined : microsOf("until", until),
    after: whole("after", after, 0),
    through: whole("through", through, 0),
    oldest_first: oldestFirst,
    limit: limitOf(limit),
  };
}

export function pageQueryOf(query: PageQuery): object {
  checkQuery(query, ["start"]);
  return { keys: keysIn(query), start: query.start, limit: limitOf(query.limit) };
}

/** The query for the first page of these. */
export function firstPageOf(keys: Keys): PageQuery {
  return { ...keysOf(keys), limit: 10_000 };
}

function checkQuery(query: object, own: string[]): void {
  if (typeof query !== "object" || query === null) throw invalid("a query must be an object");
  checkOptions(query, ["prefix", "key", ...own, "limit"]);
}

function keysIn({ prefix, key }: PageQuery): object {
  if (key === undefined) return keysOf(checkText("prefix", prefix ?? ""));
  if (prefix !== undefined) throw invalid("a query takes a prefix or a key, not both");
  return keysOf({ key });
}

/** The core's sizes have 32 bits, and the hub has a lower limit of its own. */
function limitOf(limit: number | undefined): number | undefined {
  return whole("limit", limit, 1) && Math.min(limit as number, 2 ** 32 - 1);
}

function whole(name: string, value: number | undefined, least: number): number | undefined {
  if (value === undefined || (Number.isSafeInteger(value) && value >= least)) return value;
  throw invalid(`${name} must be a whole number from ${least}, and is ${String(value)}`);
}

function microsOf(name: string, time: Date, more = 0n): bigint {
  if (!(time instanceof Date) || Number.isNaN(time.getTime())) {
    throw invalid(`${name} must be a valid Date`);
  }
  return BigInt(Math.max(time.getTime(), 0)) * 1000n + more;
}
