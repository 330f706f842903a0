import type { Core, RoomCore } from "../wasm/core.js";
import type { Update } from "./cells.js";
import { checkOptions, checkText } from "./errors.js";
import { type Stop, tell, until, type WaitOptions } from "./listeners.js";

export interface WatchOptions extends WaitOptions {
  /** Whether the listener is first called, at once, with the cells as they are. Default: `true`. */
  initial?: boolean;
  /** Whether a CRDT's edits come as patches, which cost as much as the edit and not the cell. */
  patches?: boolean;
}

export type WatchListener = (updates: Update[]) => void;

/**
 * A client's watches. Each is told of a change before any other code of the app runs, so an editor
 * never holds positions that the cells have left behind.
 * @internal
 */
export class Watches {
  readonly #core: () => Core;
  readonly #listeners = new Map<number, WatchListener>();
  readonly #queries = new Map<number, (steps: unknown[]) => () => void>();
  readonly #due: (() => void)[] = [];
  #isTelling = false;

  constructor(core: () => Core) {
    this.#core = core;
  }

  add(
    room: RoomCore,
    [prefix, isExact]: [string, boolean],
    listener: WatchListener,
    options: WatchOptions,
  ): Stop {
    checkOptions(options, ["initial", "patches", "signal"]);
    const { initial = true, patches = false, signal } = options;
    const id = room.watch(checkText("prefix", prefix), isExact, patches, initial);
    this.#listeners.set(id, listener);
    const stop = until(signal, () => {
      if (this.#listeners.delete(id)) this.#core().unwatch(id);
    });
    this.deliver();
    return stop;
  }

  /**
   * The same for a query in the core's form. `take` gets its steps at once, even within a listener,
   * and returns what is to be called in its turn.
   */
  addQuery<Steps>(rooms: string, query: string, take: (steps: Steps[]) => () => void) {
    const id = this.#core().query(rooms, query);
    this.#queries.set(id, take as (steps: unknown[]) => () => void);
    this.deliver();
    return {
      reads: (room: string) => this.#core().reads(id, room),
      needs: (room: string) => this.#core().needs(id, room),
      isComplete: () => this.#core().isComplete(id),
      stop: () => {
        if (this.#queries.delete(id)) this.#core().unwatch(id);
      },
    };
  }

  /** `source` is what the app has given for the edit that it has just made. */
  deliver(source?: unknown): void {
    if (this.#listeners.size + this.#queries.size === 0) return;
    const all: [number, (Update & { bytes?: true })[]][] = this.#core().updates() ?? [];
    for (const [id, updates] of all) {
      const tellOfQuery = this.#queries.get(id)?.(updates);
      if (tellOfQuery) {
        this.#due.push(() => this.#queries.has(id) && tellOfQuery());
        continue;
      }
      for (const update of updates) {
        if (source !== undefined && update.origin === "local") update.source = source;
        if (update.type === "set" && update.bytes) {
          update.value = Uint8Array.from(update.value as number[]);
          delete update.bytes;
        }
      }
      this.#due.push(() => this.#listeners.get(id)?.(updates));
    }
    // A listener that edits must not have its change overtake the one that it was told of.
    if (this.#isTelling) return;
    this.#isTelling = true;
    for (const due of this.#due) tell(due, undefined);
    this.#due.length = 0;
    this.#isTelling = false;
  }
}
