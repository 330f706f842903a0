// A page of activity that follows its room.

import type { SynclineError } from "../errors.js";
import type { ActivityEntry, ActivityPage, ActivityQuery } from "../history/records.js";
import type { Room } from "../room.js";
import { sameList, share } from "./sharing.js";
import type { Source } from "./sources.js";

/** While people type, the hub is asked no more often than this. */
const PAUSE_MILLISECONDS = 500;

export interface Activity extends Omit<ActivityPage, "entries"> {
  entries: readonly ActivityEntry[];
  /** Whether the query has yet to be answered. Meanwhile the entries are those of the last one. */
  isLoading: boolean;
  /** Why there are no entries, as when the hub is out of reach and the page has never been fetched. */
  error?: SynclineError;
}

export const NO_ACTIVITY: Activity = Object.freeze({
  entries: Object.freeze([]),
  isOffline: false,
  isLoading: true,
});

/** Makes one component's sources, each of which starts from the last one's entries. */
export function activitySources(room: Room): (query: ActivityQuery) => Source<Activity> {
  let { entries } = NO_ACTIVITY;
  return (query) => {
    let shown: Activity = entries.length > 0 ? { ...NO_ACTIVITY, entries } : NO_ACTIVITY;
    return {
      subscribe(notify) {
        const stop = new AbortController();
        const show = (next: Activity) => {
          const known = new Map(entries.map((entry) => [entry.epoch, entry]));
          const shared = next.entries.map((entry) => share(known.get(entry.epoch), entry));
          entries = sameList(entries, shared);
          const { entries: _, ...rest } = next;
          const { entries: last, ...lastRest } = shown;
          if (entries === last && share(lastRest, rest) === lastRest) return;
          shown = { ...rest, entries };
          notify();
        };
        // It ends with the subscription, or with the room.
        follow(room, query, show, stop.signal).catch(() => {});
        return () => stop.abort();
      },
      read: () => shown,
    };
  };
}

async function follow(
  room: Room,
  query: ActivityQuery,
  show: (activity: Activity) => void,
  signal: AbortSignal,
): Promise<never> {
  for (;;) {
    const { epoch } = room;
    const page = await room.history.activity(query, { signal }).catch((error: SynclineError) => ({
      entries: NO_ACTIVITY.entries,
      isOffline: error.code === "offline",
      error,
    }));
    signal.throwIfAborted();
    show({ ...page, isLoading: false });
    const changed = () => room.passes(epoch, signal);
    await (page.isOffline ? room.sync({ signal }).catch(changed) : changed());
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
  }
}
