// What the hooks read. Making a source subscribes to nothing, so React may throw one away.

import type { CellValue, Update } from "../cells.js";
import type { SynclineError } from "../errors.js";
import type { Stop } from "../listeners.js";
import { type Joins, type LiveQuery, NO_RESULT, type QueryResult } from "../query.js";
import type { QueuedSaves } from "../records.js";
import type { Room } from "../room.js";
import { sameList, share } from "./sharing.js";

/** `read` gives the same value until it has changed. */
export interface Source<T> {
  subscribe(changed: () => void): Stop;
  read(): T;
}

export type Entry<T> = readonly [key: string, value: T];

/** Patches are asked for only since they are cheap: a cell is read when React wants it. */
const CHANGES_ONLY = { initial: false, patches: true };

/** `compute` gets the last value and the keys that have changed since, unless any may have. */
function watched<T>(
  watch: (listener: (updates: Update[]) => void) => Stop,
  empty: T,
  compute: (last: T, changed: ReadonlySet<string> | undefined) => T,
): Source<T> {
  let value = empty;
  let watches = 0;
  let changed: Set<string> | undefined;
  return {
    subscribe(notify) {
      const stop = watch((updates) => {
        for (const { key } of updates) changed?.add(key);
        notify();
      });
      watches++;
      return () => {
        stop();
        if (--watches === 0) changed = undefined;
      };
    },
    read() {
      if (changed?.size !== 0) value = compute(value, changed);
      changed = watches > 0 ? new Set() : undefined;
      return value;
    },
  };
}

export function cellSource<T>(room: Room, key: string): Source<T | undefined> {
  return watched<T | undefined>(
    (listener) => room.watchCell(key, listener, CHANGES_ONLY),
    undefined,
    (last) => share(last, room.peek<T>(key)),
  );
}

export function keysSource(room: Room, prefix: string, empty: readonly string[]) {
  let known = new Set<string>();
  return watched(
    (listener) => room.watch(prefix, listener, CHANGES_ONLY),
    empty,
    (last, changed) => {
      if (changed && [...changed].every((key) => known.has(key) === (room.kind(key) !== undefined)))
        return last;
      const keys = room.keys(prefix);
      known = new Set(keys);
      return sameList(last, keys);
    },
  );
}

export function entriesSource<T>(room: Room, prefix: string, empty: readonly Entry<T>[]) {
  let known = new Map<string, Entry<T>>();
  const entryOf = (key: string, value: T): Entry<T> => {
    const last = known.get(key);
    const shared = share(last?.[1], value);
    return last && Object.is(last[1], shared) ? last : [key, shared];
  };
  const readAll = () => {
    known = new Map(room.entries<T>(prefix).map(([key, value]) => [key, entryOf(key, value)]));
  };
  const readChanged = (changed: ReadonlySet<string>) => {
    let hasGrown = false;
    for (const key of changed) {
      const value = room.peek<T>(key);
      hasGrown ||= value !== undefined && !known.has(key);
      if (value === undefined) known.delete(key);
      else known.set(key, entryOf(key, value));
    }
    if (!hasGrown) return;
    // The order is the room's, which is not that of JavaScript's strings.
    const keys = room.keys(prefix);
    known = new Map(keys.map((key) => [key, known.get(key) ?? [key, room.peek<T>(key) as T]]));
  };
  return watched(
    (listener) => room.watch(prefix, listener, CHANGES_ONLY),
    empty,
    (last, changed) => {
      if (changed) readChanged(changed);
      else readAll();
      return sameList(last, [...known.values()]);
    },
  );
}

export function queueSource(room: Room, empty: readonly QueuedSaves[]): Source<typeof empty> {
  let queue = empty;
  return {
    subscribe: (notify) =>
      room.onQueue((next) => {
        queue = share(queue, next);
        notify();
      }),
    read: () => queue,
  };
}

export interface QueryState<T = CellValue, J = Joins> extends QueryResult<T, J> {
  /** Whether a query has run, on rooms that are loaded. Until then, no rows need not mean no matches. */
  readonly isComplete: boolean;
}

export const NO_ROWS: QueryState<never, never> = Object.freeze({ ...NO_RESULT, isComplete: false });

/**
 * Makes one component's sources, each of which starts from the last one's rows. A query runs only while
 * React is subscribed. The first starts at once. Each later one has a task of its own, so that a key which
 * changes several queries is drawn before they read their cells, and one that is outdated by then never does.
 */
export function querySources(): (start: () => LiveQuery) => Source<QueryState> {
  let state: QueryState = NO_ROWS;
  return (start) => {
    let failure: unknown;
    return {
      subscribe(notify) {
        let stop: Stop | undefined;
        const run = () => {
          try {
            const live = start();
            stop = live.close;
            state = share(state, { ...live.result(), isComplete: live.isComplete });
            live.onChange((next) => {
              state = { ...next, isComplete: live.isComplete };
              notify();
            });
          } catch (error) {
            if ((error as SynclineError).code !== "closed") failure = error;
          }
          notify();
        };
        const timer = state === NO_ROWS ? undefined : setTimeout(run);
        if (timer === undefined) run();
        return () => {
          clearTimeout(timer);
          stop?.();
        };
      },
      read() {
        if (failure) throw failure;
        return state;
      },
    };
  };
}

/** `error` says why the hub does not serve the room, as for a token that does not cover it. */
export interface Readiness {
  isReady: boolean;
  error?: SynclineError;
}

const READY: Readiness = Object.freeze({ isReady: true });

export function readinessSource(room: Room, loading: Readiness): Source<Readiness> {
  let unready = loading;
  return {
    subscribe(notify) {
      const stop = new AbortController();
      const { signal } = stop;
      room.onReady(notify, { signal });
      room.ready({ signal }).catch((error) => {
        if (signal.aborted) return;
        unready = { isReady: false, error };
        notify();
      });
      return () => stop.abort();
    },
    read: () => (room.isReady ? READY : unready),
  };
}

/** Remembers a selector's last result, so that an equal one is the same one. */
export function selection<T, Selected>(): (value: T, select: (value: T) => Selected) => Selected {
  let last: { value: T; select: unknown; selected: Selected } | undefined;
  return (value, select) => {
    if (!last || last.value !== value || last.select !== select) {
      last = { value, select, selected: share(last?.selected, select(value)) };
    }
    return last.selected;
  };
}
