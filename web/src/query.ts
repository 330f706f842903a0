// Live queries. The core keeps the results, and this keeps a copy of them by their steps.

import type { CellValue } from "./cells.js";
import { checkOptions, checkText, invalid } from "./errors.js";
import { type ExactNumber, type Json, stringify } from "./json.js";
import { Listeners, type Stop, signalOf, until, type WaitOptions } from "./listeners.js";
import type { Watches } from "./watches.js";

/** All that are given must hold. The four orderings hold only for a value of the same type. */
export interface Comparisons {
  eq?: Json;
  ne?: Json;
  lt?: Json;
  le?: Json;
  gt?: Json;
  ge?: Json;
  in?: readonly Json[];
  /** An array has it as an item, or a string has it as a part. */
  contains?: Json;
  /** A string has each of these words as a part, in any order and whatever their case. */
  search?: string;
}

/** A field is a member of a cell's JSON. Dots lead deeper, `""` is the whole, and a missing one is `null`. */
export interface Query {
  /** A pattern, in which `*` is any characters within a segment, and `**` any segments. */
  keys: string;
  /** By field, what it must equal, or how it must compare. Give an object to equal as `{ eq }`. */
  where?: { [field: string]: Exclude<Json, { [name: string]: Json }> | Comparisons };
  /** Fields to sort by, each with a `-` before it to descend. The room and the key settle the rest. */
  order?: string | readonly string[];
  /** Shows only the first rows. The count and the groups are still of all that match. */
  limit?: number;
  /** By field, the key of a cell, with `*` for the field's value. `owner.name` is then that cell's. */
  join?: { [field: string]: string | { room: string; key: string } };
  /** Counts the matches for each value of a field. */
  groupBy?: string;
  /** Adds up these fields, exactly: in each group, or else in one for all matches. */
  sum?: string | readonly string[];
}

/** By field, the type of a joined cell. Like that of a row, it is the caller's word. */
export type Joins = { [field: string]: CellValue };

export interface Row<T = CellValue, J = Joins> {
  room: string;
  key: string;
  value: T;
  /** By field, the joined cells that exist. */
  joined: Partial<J>;
}

export interface Group {
  value: Json;
  count: number;
  sums: { [field: string]: number | bigint | ExactNumber | null };
}

/** One step of a list. Its indexes count in the list as the steps before it have left that. */
export type ListChange<T> =
  | { change: "insert" | "update" | "remove"; index: number; item: T }
  | { change: "move"; from: number; index: number; item: T };

/** It is never changed. A row or a group that is as it was keeps its identity in the next one. */
export interface QueryResult<T = CellValue, J = Joins> {
  readonly rows: readonly Row<T, J>[];
  readonly groups: readonly Group[];
  /** How many cells match, whatever the limit. */
  readonly count: number;
  /** Why rooms are missing from it, if any are. */
  readonly problem?: string;
}

/** The steps from the last result to this one. */
export interface QueryChanges<T = CellValue, J = Joins> {
  rows: ListChange<Row<T, J>>[];
  groups: ListChange<Group>[];
}

/** `ShownResults` in the core. */
type Steps<T, J> = QueryChanges<T, J> & {
  count: number;
  bytes: [step: number, field: string | null][];
};

type Told<T, J> = [result: QueryResult<T, J>, changes: QueryChanges<T, J>, number: number];

/** @internal */
export interface Reach {
  reads(room: string): boolean;
  /** The prefixes that it reads there. */
  needs(room: string): string[];
  /** Those of its rooms that no hub has spoken of yet. */
  loading: Set<string>;
  /** The rooms that it names without a wildcard. */
  named: string[];
  /** Says why a room is missing, or that it no longer is. */
  report(room: string, problem: string | undefined): void;
  signal: AbortSignal;
}

export const NO_RESULT: QueryResult<never, never> = Object.freeze({
  rows: [],
  groups: [],
  count: 0,
});

/** A query's results, which follow each save and rollback, also offline, until it is closed. */
export class LiveQuery<T = CellValue, J = Joins> {
  #result: QueryResult<T, J> = NO_RESULT;
  readonly #listeners = new Listeners<Told<T, J>>();
  #taken = 0;
  readonly #isComplete: () => boolean;
  /** Ends it. The last result stays. */
  readonly close: Stop;

  /** @internal */
  constructor(
    watches: Watches,
    [rooms, query]: [string, Query],
    life: AbortSignal,
    options: WaitOptions | undefined,
    openRooms: (reach: Reach) => void,
  ) {
    life.throwIfAborted();
    const [signal, ending, problems] = [
      signalOf(options),
      new AbortController(),
      new Map<string, string>(),
    ];
    const watch = watches.addQuery(
      checkText("rooms", rooms),
      wired(query),
      (all: Steps<T, J>[]) => {
        const told = all.map((steps) => this.#take(steps));
        return () => {
          for (const each of told) this.#listeners.tell(each);
        };
      },
    );
    const stop = until(life, () => {
      watch.stop();
      ending.abort();
    });
    this.close = until(signal, stop);
    const loading = new Set<string>();
    this.#isComplete = () => !ending.signal.aborted && loading.size === 0 && watch.isComplete();
    if (ending.signal.aborted) return;
    const joined = Object.values(query.join ?? {}).flatMap((it) =>
      typeof it === "string" ? [] : it.room,
    );
    const report = (room: string, cause: string | undefined) => {
      if (cause === undefined) problems.delete(room);
      else problems.set(room, cause);
      const [problem] = problems.values();
      if (problem === this.#result.problem || ending.signal.aborted) return;
      const { problem: _, ...rest } = this.#result;
      this.#result = problem === undefined ? rest : { ...rest, problem };
      this.#listeners.tell([this.#result, { rows: [], groups: [] }, ++this.#taken]);
    };
    const named = rooms.includes("*") ? joined : [rooms, ...joined];
    openRooms({
      reads: watch.reads,
      needs: watch.needs,
      loading,
      named,
      report,
      signal: ending.signal,
    });
  }

  /** The results now, with every edit so far. It is the same object until they change. */
  result(): QueryResult<T, J> {
    return this.#result;
  }

  /**
   * Whether its open rooms are loaded with every cell that it needs and that this client may read. In a
   * room that is held in part it brings those in, and its listeners hear when this changes.
   */
  get isComplete(): boolean {
    return this.#result.problem === undefined && this.#isComplete();
  }

  onChange(
    listener: (result: QueryResult<T, J>, changes: QueryChanges<T, J>) => void,
    options?: WaitOptions,
  ): Stop {
    // In a listener, results that the caller has seen may not have been told yet.
    const seen = this.#taken;
    return this.#listeners.add(
      ([result, changes, number]) => number > seen && listener(result, changes),
      options,
    );
  }

  #take({ rows, groups, count, bytes }: Steps<T, J>): Told<T, J> {
    for (const { item } of rows) item.joined ??= {};
    for (const [step, field] of bytes) {
      const { item } = rows[step] as ListChange<Row<unknown, Record<string, unknown>>>;
      if (field === null) item.value = Uint8Array.from(item.value as number[]);
      else item.joined[field] = Uint8Array.from(item.joined[field] as number[]);
    }
    const last = this.#result;
    this.#result = {
      ...last,
      rows: applied(last.rows, rows),
      groups: applied(last.groups, groups),
      count,
    };
    return [this.#result, { rows, groups }, ++this.#taken];
  }
}

function applied<T>(last: readonly T[], changes: ListChange<T>[]): readonly T[] {
  if (changes.length === 0) return last;
  const list = [...last];
  for (const step of changes) {
    if (step.change !== "insert") list.splice(step.change === "move" ? step.from : step.index, 1);
    if (step.change !== "remove") list.splice(step.index, 0, step.item);
  }
  return list;
}

const COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge", "in", "contains", "search"];

function comparisons(field: string, wanted: unknown): [string, string, unknown][] {
  const isPlain = wanted instanceof Object && wanted.constructor === Object;
  if (isPlain) checkOptions(wanted, COMPARISONS);
  const all = Object.entries(isPlain ? wanted : { eq: wanted });
  // Leaving such a filter out would show rows that were not asked for.
  if (all.length === 0 || all.some(([, value]) => value === undefined)) {
    throw invalid(
      `the field ${JSON.stringify(field)} is compared with nothing; a missing one equals null`,
    );
  }
  return all.map(([comparison, value]) => [field, comparison, value]);
}

/** `WiredQuery` in the core. @internal */
export function wired(query: Query): string {
  checkOptions(query, ["keys", "where", "order", "limit", "join", "groupBy", "sum"]);
  const { keys, where = {}, order = [], limit, join = {}, groupBy, sum = [] } = query;
  if ([where, join].some((it) => typeof it !== "object" || it === null || Array.isArray(it))) {
    throw invalid("where and join are objects, with a member for each field");
  }
  if (limit !== undefined && !(Number.isInteger(limit) && limit >= 0 && limit < 2 ** 32)) {
    throw invalid(`limit must be a whole number of rows, not ${limit}`);
  }
  return stringify({
    keys: checkText("keys", keys),
    filters: Object.entries(where).flatMap(([field, wanted]) => comparisons(field, wanted)),
    order: [order]
      .flat()
      .map((it) => [checkText("order", it).replace(/^-/, ""), it.startsWith("-")]),
    limit,
    joins: Object.entries(join).map(([field, to]) =>
      typeof to === "string"
        ? [field, null, to]
        : [field, checkText("room", to.room), checkText("key", to.key)],
    ),
    group: groupBy,
    sums: [sum].flat(),
  });
}
