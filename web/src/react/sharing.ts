// Each read of a room makes new objects. React compares by identity, so the old ones are put back.

import { ExactNumber } from "../json.js";

type Fields = { [name: string]: unknown };

function isPlain(value: unknown): value is Fields {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** `last` if it has the same items as `next`. */
export function sameList<T>(last: readonly T[], next: readonly T[]): readonly T[] {
  const isSame = last.length === next.length && next.every((it, at) => Object.is(it, last[at]));
  return isSame ? last : next;
}

/** An item's `id` or a presence's `peer`, by which it is known after its list has shifted. */
function idOf(item: unknown): unknown {
  return isPlain(item) ? (item.id ?? item.peer) : undefined;
}

function shareItems(last: unknown[], next: unknown[]): readonly unknown[] {
  const byId = new Map(last.map((item) => [idOf(item), item]));
  byId.delete(undefined);
  const items = next.map((item, at) => {
    // Its own place comes first, since ids may repeat.
    const isInPlace = idOf(item) === idOf(last[at]);
    return share(isInPlace ? last[at] : byId.get(idOf(item)), item);
  });
  return sameList(last, items);
}

function shareFields(last: Fields, next: Fields): Fields {
  const fields = Object.entries(next).map(([name, value]) => {
    const had = Object.hasOwn(last, name);
    const shared = had ? share(last[name], value) : value;
    return { name, shared, isSame: had && Object.is(shared, last[name]) };
  });
  const isSame = fields.length === Object.keys(last).length && fields.every((it) => it.isSame);
  return isSame ? last : Object.fromEntries(fields.map(({ name, shared }) => [name, shared]));
}

/** What equals `next`, made of as much of `last` as is unchanged. It changes neither. */
export function share<T>(last: unknown, next: T): T {
  if (last === next) return next;
  if (Array.isArray(last) && Array.isArray(next)) return shareItems(last, next) as T;
  if (isPlain(last) && isPlain(next)) return shareFields(last, next) as T;
  if (last instanceof Uint8Array && next instanceof Uint8Array) {
    const isSame = last.length === next.length && next.every((byte, at) => byte === last[at]);
    return isSame ? (last as T) : next;
  }
  if (last instanceof ExactNumber && next instanceof ExactNumber) {
    return last.digits === next.digits ? (last as T) : next;
  }
  if (last instanceof Date && next instanceof Date) {
    return last.getTime() === next.getTime() ? (last as T) : next;
  }
  return next;
}
