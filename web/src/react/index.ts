"use client";

// React hooks. Each takes `undefined` for a client or a room that is not open yet, and then gives
// its empty value. So it does on a server and during hydration, where the two must agree.

import { useEffect, useMemo, useState, useSyncExternalStore } from "react";
import type { CellValue } from "../cells.js";
import type { Client } from "../client.js";
import type { ActivityQuery } from "../history/records.js";
import type { Json } from "../json.js";
import { type Joins, type Query, wired } from "../query.js";
import type { Draft, Presence, QueuedSaves, Status } from "../records.js";
import type { Room } from "../room.js";
import { type Activity, activitySources, NO_ACTIVITY } from "./activity.js";
import {
  cellSource,
  type Entry,
  entriesSource,
  keysSource,
  NO_ROWS,
  type QueryState,
  querySources,
  queueSource,
  type Readiness,
  readinessSource,
  type Source,
  selection,
} from "./sources.js";

export type { Activity, Entry, QueryState, Readiness };

const NONE: readonly never[] = Object.freeze([]);
const subscribeToNothing = () => () => {};
const whole = <T>(value: T) => value;

function useSource<T>(source: Source<T> | undefined, empty: T): T {
  const readEmpty = () => empty;
  const subscribe = source?.subscribe ?? subscribeToNothing;
  return useSyncExternalStore(subscribe, source?.read ?? readEmpty, readEmpty);
}

function useSelected<T, Selected>(
  source: Source<T> | undefined,
  empty: T,
  select: (value: T) => Selected,
): Selected {
  const [selected] = useState(selection<T, Selected>);
  return useSyncExternalStore(
    source?.subscribe ?? subscribeToNothing,
    () => selected(source ? source.read() : empty, select),
    () => selected(empty, select),
  );
}

type Opened = { client: Client; name: string } & ({ room: Room } | { error: unknown });

/**
 * Opens a room, and gives it once it is open. A failure goes to the nearest error boundary. The
 * room stays open after the component has gone, so that its saves still reach the hub.
 */
export function useRoom(client: Client | undefined, name: string | undefined): Room | undefined {
  const [opened, setOpened] = useState<Opened>();
  useEffect(() => {
    if (!client || name === undefined) return;
    let isWanted = true;
    client.room(name).then(
      (room) => isWanted && setOpened({ client, name, room }),
      (error: unknown) => isWanted && setOpened({ client, name, error }),
    );
    return () => {
      isWanted = false;
      // The app may release the room before it asks for it again.
      setOpened(undefined);
    };
  }, [client, name]);
  if (!opened || opened.client !== client || opened.name !== name) return undefined;
  if ("error" in opened) throw opened.error;
  return opened.room;
}

const LOADING: Readiness = Object.freeze({ isReady: false });

/** Whether a hub has ever said what the room holds. Until then, an empty room may only be loading. */
export function useReady(room: Room | undefined): Readiness {
  const source = useMemo(() => room && readinessSource(room, LOADING), [room]);
  return useSource(source, LOADING);
}

/** Whether the room has what the hub has under a key or a prefix. Elsewhere, a cell that the other hooks do not show may well exist. */
export function useSynced(room: Room | undefined, prefix: string): boolean {
  const source = useMemo(
    () =>
      room && {
        subscribe: (changed: () => void) => room.onSynced(prefix, changed),
        read: () => room.isSynced(prefix),
      },
    [room, prefix],
  );
  return useSource(source, false);
}

/** Whether the hub has all that is shown under a key or a prefix, since no queued save changes it. */
export function useConfirmed(room: Room | undefined, prefix: string): boolean {
  const source = useMemo(
    () =>
      room && {
        subscribe: (changed: () => void) => room.onConfirmed(prefix, changed),
        read: () => room.isConfirmed(prefix),
      },
    [room, prefix],
  );
  return useSource(source, true);
}

/** What a cell shows. The parts of it that have not changed keep their identity. */
export function useCell<T = CellValue>(room: Room | undefined, key: string): T | undefined {
  const source = useMemo(() => room && cellSource<T>(room, key), [room, key]);
  return useSource(source, undefined);
}

/** The cells under a prefix, in key order. An entry that has not changed keeps its identity. */
export function useEntries<T = CellValue>(
  room: Room | undefined,
  prefix = "",
): readonly Entry<T>[] {
  const source = useMemo(() => room && entriesSource<T>(room, prefix, NONE), [room, prefix]);
  return useSource(source, NONE);
}

/** The keys under a prefix, in order. It renders only when one comes or goes. */
export function useKeys(room: Room | undefined, prefix = ""): readonly string[] {
  const source = useMemo(() => room && keysSource(room, prefix, NONE), [room, prefix]);
  return useSource(source, NONE);
}

/**
 * The results of a query over a room, or over a client's rooms that match `rooms`. It is empty
 * until the component has mounted. The query may be a new object in each render. When it differs,
 * the last results stay until the new one has run in a task of its own.
 */
export function useQuery<T = CellValue, J = Joins>(
  room: Room | undefined,
  query: Query,
): QueryState<T, J>;
export function useQuery<T = CellValue, J = Joins>(
  client: Client | undefined,
  rooms: string,
  query: Query,
): QueryState<T, J>;
export function useQuery(
  owner: Room | Client | undefined,
  ...wanted: [Query] | [string, Query]
): QueryState {
  const text = wanted.map((it) => (typeof it === "string" ? it : wired(it))).join(" ");
  const sourceOf = useMemo(() => owner && querySources(), [owner]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: `text` stands for `wanted`.
  const source = useMemo(() => {
    const start = () =>
      wanted.length === 1 ? (owner as Room).query(...wanted) : (owner as Client).query(...wanted);
    return sourceOf?.(start);
  }, [sourceOf, text]);
  return useSource<QueryState>(source, NO_ROWS);
}

/** The client's status. With `select`, a part of it, and it renders only when that changes. */
export function useStatus(client: Client | undefined): Status | undefined;
export function useStatus<Selected>(
  client: Client | undefined,
  select: (status: Status) => Selected,
): Selected | undefined;
export function useStatus(
  client: Client | undefined,
  select: (status: Status) => unknown = whole,
): unknown {
  const source = useMemo<Source<Status | undefined> | undefined>(
    () =>
      client && { subscribe: (changed) => client.onStatus(changed), read: () => client.status() },
    [client],
  );
  return useSelected(source, undefined, (status) => status && select(status));
}

/** What the other peers show. With `select`, a part of it, and it renders only when that changes. */
export function usePresence<T = Json>(room: Room | undefined): readonly Presence<T>[];
export function usePresence<T, Selected>(
  room: Room | undefined,
  select: (others: readonly Presence<T>[]) => Selected,
): Selected;
export function usePresence(
  room: Room | undefined,
  select: (others: readonly Presence[]) => unknown = whole,
): unknown {
  const source = useMemo<Source<readonly Presence[]> | undefined>(
    () =>
      room && {
        subscribe: (changed) => room.presence.onChange(changed),
        read: () => room.presence.others(),
      },
    [room],
  );
  return useSelected(source, NONE, select);
}

/** The saves that wait for their outcome, and how far they have got. It is empty until the component has mounted. */
export function useQueue(room: Room | undefined): readonly QueuedSaves[] {
  const source = useMemo(() => room && queueSource(room, NONE), [room]);
  return useSource(source, NONE);
}

/** The room's drafts, oldest first. */
export function useDrafts(room: Room | undefined): readonly Draft[] {
  const source = useMemo<Source<readonly Draft[]> | undefined>(
    () => room && { subscribe: (changed) => room.onDrafts(changed), read: () => room.drafts() },
    [room],
  );
  return useSelected(source, NONE, whole);
}

/**
 * A page of who has changed what, which is fetched again as the room changes. To show more, raise
 * its `limit`. The query may be a new object in each render.
 */
export function useActivity(room: Room | undefined, query: ActivityQuery = {}): Activity {
  const text = JSON.stringify(query);
  const sourceOf = useMemo(() => room && activitySources(room), [room]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: `text` stands for `query`.
  const source = useMemo(() => sourceOf?.(query), [sourceOf, text]);
  return useSource(source, NO_ACTIVITY);
}
